"""Rows of tokens packed so that each distinct prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from timehc_trl.sampling.shared_prompt.attention import plain_attention

# cuDNN's kernel is left out: it compiles a plan for each new shape, and every block has its own.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_MOST_WASTE = 2
"""Branches share an attention call while it scores at most this many times the pairs that they need."""


class PrefixTree:
    """One packed sequence in which a row adds only the tokens that follow what it shares with another.

    That covers a group's prompt, the system prompt across groups, and replies that start alike or are equal.
    """

    def __init__(self, rows: Sequence[list[int]], device: torch.device) -> None:
        self.paths: list[list[int]] = [[] for _ in rows]
        """For each row, where its tokens are in the packed sequence."""
        tokens: list[int] = []
        positions: list[int] = []
        blocks: list[_Block] = []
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
                if not (blocks and blocks[-1].has_room_for(own, path)):
                    blocks.append(_Block())
                blocks[-1].add(own, path)
            previous = row
        visible = [place for block in blocks for place in block.keys]
        self.tokens, self.positions, self._visible = (
            torch.tensor(values, device=device) for values in (tokens, positions, visible)
        )
        self._query_counts = [block.queries for block in blocks]
        self._key_counts = [len(block.keys) for block in blocks]
        self._masks = [block.mask(device) for block in blocks]

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        """Each row's own tokens attend to that row alone, so the cost is never quadratic in the packed length."""
        queries = query.split(self._query_counts, dim=2)
        keys, values = (each.index_select(2, self._visible).split(self._key_counts, dim=2) for each in (key, value))
        outputs = []
        with sdpa_kernel(_KERNELS):
            for own, block_keys, block_values, mask in zip(queries, keys, values, self._masks, strict=True):
                padding = block_keys.size(2) - own.size(2) if mask is None else 0
                padded = torch.nn.functional.pad(own, (0, 0, padding, 0)) if padding else own
                output, _ = plain_attention(module, padded, block_keys, block_values, mask, **kwargs)
                outputs.append(output[:, padding:])
        return torch.cat(outputs, dim=1)


@dataclass
class _Block:
    """Neighbouring branches that take one attention call, as a group's short replies do."""

    branches: list[tuple[int, list[int]]] = field(default_factory=list)
    """Each one's count of own tokens, and its whole path."""
    keys: list[int] = field(default_factory=list)
    queries: int = 0
    needed_pairs: int = 0

    def has_room_for(self, own: int, path: list[int]) -> bool:
        if _is_mostly_own(own, path) or _is_mostly_own(*self.branches[0]):
            return False
        return (self.queries + own) * (len(self.keys) + own) <= _MOST_WASTE * (self.needed_pairs + own * len(path))

    def add(self, own: int, path: list[int]) -> None:
        # What a later branch shares lies on the path of the one before, so those keys are here already.
        self.keys += path[-own:] if self.branches else path
        self.branches.append((own, path))
        self.queries += own
        self.needed_pairs += own * len(path)

    def mask(self, device: torch.device) -> torch.Tensor | None:
        """None where padding the queries for the causal kernel is the cheaper way."""
        if _is_mostly_own(*self.branches[0]):
            return None
        keys = torch.tensor(self.keys, device=device)
        paths = [(own, torch.tensor(path, device=device)) for own, path in self.branches]
        return torch.cat([torch.isin(keys, path) & (keys <= path[-own:, None]) for own, path in paths])[None, None]


def _is_mostly_own(own: int, path: list[int]) -> bool:
    return 2 * own >= len(path)
