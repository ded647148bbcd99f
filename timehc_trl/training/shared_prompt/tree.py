"""Rows of tokens packed so that each distinct prefix is computed once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from timehc_trl.training.shared_prompt.attention import plain_attention

# cuDNN's kernel is left out: it compiles a plan for each new shape, and every branch has its own.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class PrefixTree:
    """One packed sequence in which a row adds only the tokens that follow what it shares with another.

    That covers a group's prompt, the system prompt across groups, and replies that start alike or are equal.
    """

    def __init__(self, rows: Sequence[list[int]], device: torch.device) -> None:
        self.paths: list[list[int]] = [[] for _ in rows]
        """For each row, where its tokens are in the packed sequence."""
        tokens: list[int] = []
        positions: list[int] = []
        visible: list[int] = []
        self._own_lengths: list[int] = []
        self._row_lengths: list[int] = []
        previous: list[int] = []
        path: list[int] = []
        # In sorted order, no earlier row shares more with a row than the one just before it.
        for index in sorted(range(len(rows)), key=rows.__getitem__):
            row = rows[index]
            pairs = enumerate(zip(previous, row, strict=False))
            shared = next((at for at, (theirs, ours) in pairs if theirs != ours), len(previous))
            own = len(row) - shared
            path = self.paths[index] = [*path[:shared], *range(len(tokens), len(tokens) + own)]
            if own:
                tokens += row[shared:]
                positions += range(shared, len(row))
                visible += path
                self._own_lengths.append(own)
                self._row_lengths.append(len(row))
            previous = row
        self.tokens, self.positions, self._visible = (
            torch.tensor(values, device=device) for values in (tokens, positions, visible)
        )
        self._masks = [_mask(*lengths, device) for lengths in zip(self._own_lengths, self._row_lengths, strict=True)]

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        """Each row's own tokens attend to that row alone, so the cost is never quadratic in the packed length."""
        queries = query.split(self._own_lengths, dim=2)
        keys, values = (each.index_select(2, self._visible).split(self._row_lengths, dim=2) for each in (key, value))
        outputs = []
        with sdpa_kernel(_KERNELS):
            for own, row_keys, row_values, mask in zip(queries, keys, values, self._masks, strict=True):
                padding = row_keys.size(2) - own.size(2) if mask is None else 0
                padded = torch.nn.functional.pad(own, (0, 0, padding, 0)) if padding else own
                output, _ = plain_attention(module, padded, row_keys, row_values, mask, **kwargs)
                outputs.append(output[:, padding:])
        return torch.cat(outputs, dim=1)


def _mask(own: int, length: int, device: torch.device) -> torch.Tensor | None:
    """None where most of a row is its own: padding the queries for the causal kernel is then the cheaper way."""
    if 2 * own >= length:
        return None
    return torch.ones((1, 1, own, length), dtype=torch.bool, device=device).tril(length - own)
