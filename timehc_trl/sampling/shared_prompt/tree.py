"""Rows of tokens packed so that each distinct prefix is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import pad, scaled_dot_product_attention

# cuDNN's kernel is left out: it compiles a plan for each new shape, and every block has its own.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_SPARE_PAIRS_ON_CPU = 4096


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
            shared = next((depth for depth, (theirs, ours) in pairs if theirs != ours), len(previous))
            own = len(row) - shared
            path = self.paths[index] = [*path[:shared], *range(len(tokens), len(tokens) + own)]
            if own:
                tokens += row[shared:]
                positions += range(shared, len(row))
                if not (blocks and blocks[-1].has_room_for(own, path, device)):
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
        keys, values = (states.index_select(2, self._visible).split(self._key_counts, dim=2) for states in (key, value))
        with sdpa_kernel(_KERNELS):
            blocks = zip(queries, keys, values, self._masks, strict=True)
            outputs = [_attend_block(*block, scale=kwargs["scaling"]) for block in blocks]
        return torch.cat(outputs, dim=1)


def _attend_block(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, mask: torch.Tensor | None, scale: float
) -> torch.Tensor:
    """Without a mask the queries are those of the last keys, and are padded in front for the causal kernel."""
    padding = key.size(2) - query.size(2) if mask is None else 0
    query = pad(query, (0, 0, padding, 0)) if padding else query
    if not kernel_groups_heads(value.device, value.dtype, has_mask=mask is not None):
        key, value = (states.repeat_interleave(query.size(1) // states.size(1), dim=1) for states in (key, value))
    grouped = query.size(1) != key.size(1)
    output = scaled_dot_product_attention(
        query, key, value, mask, is_causal=mask is None, scale=scale, enable_gqa=grouped
    )
    return output[:, :, padding:].transpose(1, 2)


def kernel_groups_heads(device: torch.device, dtype: torch.dtype, has_mask: bool) -> bool:
    """Whether a fast kernel lets several query heads read one key head. If none does, SDPA takes its slow one.

    On a GPU only flash attention does, which needs Ampere or newer (so not a T4), 16 bits and no mask.
    """
    if device.type != "cuda":
        return device.type == "cpu"
    return not has_mask and dtype != torch.float32 and torch.cuda.get_device_capability(device)[0] >= 8


@dataclass
class _Block:
    """Neighbouring branches that take one attention call, as a group's short replies do."""

    branches: list[tuple[int, list[int]]] = field(default_factory=list)
    """Each one's count of own tokens, and its whole path."""
    keys: list[int] = field(default_factory=list)
    queries: int = 0
    needed_pairs: int = 0

    def has_room_for(self, own: int, path: list[int], device: torch.device) -> bool:
        """A shared call also scores masked pairs. That pays on a GPU, where a call costs more than its arithmetic."""
        if _is_mostly_own(own, path) or _is_mostly_own(*self.branches[0]):
            return False
        needed, scored = self.needed_pairs + own * len(path), (self.queries + own) * (len(self.keys) + own)
        return scored - needed <= (_SPARE_PAIRS_ON_CPU if device.type == "cpu" else needed)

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
