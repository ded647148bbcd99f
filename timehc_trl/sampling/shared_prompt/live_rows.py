"""The keys and values of a batch that is being decoded: each story's once, and each distinct reply's own.

Rows whose text is equal so far form one *branch*, which is computed once. Prompts that mostly agree, as questions
about one story do, form one *group*, whose keys are stored once and read by all its branches in one product.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from timehc_trl.sampling.shared_prompt.attention import packed_inputs
from timehc_trl.sampling.shared_prompt.tree import PrefixTree

_MOST_KEYS_PER_TOKEN = 2
"""A prompt joins a group while the group holds at most this many keys for each token of the prompt."""

_Store = tuple[torch.Tensor, torch.Tensor]
"""Keys and values, each as (groups or branches, key heads, tokens, width)."""


class LiveRows:
    """The layout of every pass of one generation. What a finished row alone has used is given back."""

    def __init__(self, prompts: Sequence[Sequence[int]], device: torch.device) -> None:
        self._device = device
        distinct = sorted(set(map(tuple, prompts)))
        self._tree = PrefixTree([list(prompt) for prompt in distinct], device)
        self._group_places, self._group_of_prompt = _group(self._tree.paths)
        self._unseen = self._mask_of_prompts()
        numbers = {prompt: number for number, prompt in enumerate(distinct)}
        self.branch_of_row = {row: numbers[tuple(prompt)] for row, prompt in enumerate(prompts)}
        """For each live row, where its logits are in the last pass."""
        self._prompt_of_branch = list(range(len(distinct)))
        self._groups = list(range(len(self._group_places)))
        """Those that `_prompt_stores` still holds."""
        self._prompt_stores: dict[int, _Store] = {}
        self._reply_stores: dict[int, torch.Tensor] = {}
        self._written = 0
        self._seat_branches()

    def prompt_inputs(self) -> dict[str, Any]:
        """The model's arguments for the first pass."""
        width = self._unseen.size(1)
        self._padded_places = self._tensor([places + [0] * (width - len(places)) for places in self._group_places])
        last_places = self._tensor([path[-1] for path in self._tree.paths])
        return packed_inputs(self._tree.tokens, self._tree.positions, self) | {"logits_to_keep": last_places}

    def step_inputs(self, token_of_row: Mapping[int, int]) -> dict[str, Any]:
        """The arguments for a later pass, given the token that each unfinished row has just written."""
        step_of_row = {row: (self.branch_of_row[row], token) for row, token in token_of_row.items()}
        steps = _in_their_parents_places(list(dict.fromkeys(step_of_row.values())))
        branches = {step: branch for branch, step in enumerate(steps)}
        self.branch_of_row = {row: branches[step] for row, step in step_of_row.items()}
        self._continue_from([parent for parent, _ in steps])
        positions = [len(self._tree.paths[prompt]) + self._written for prompt in self._prompt_of_branch]
        self._written += 1
        return packed_inputs(self._tensor([token for _, token in steps]), self._tensor(positions), self)

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        layer = module.layer_idx
        is_fused = value.device.type == "cpu" and value.dtype == torch.bfloat16
        if is_fused:  # Under autocast, the positions' encoding has widened these two.
            query, key = query.to(value.dtype), key.to(value.dtype)
        if not self._written:
            keys, values = (states[0, :, self._padded_places].transpose(0, 1) for states in (key, value))
            # The kernel is fastest on keys in rows, and a plain product on keys in columns.
            keys = keys.contiguous() if is_fused else keys.mT.contiguous().mT
            self._prompt_stores[layer] = keys, values.contiguous()
            return self._tree.attend(module, query, key, value, **kwargs)
        query, key, value = (states[0].transpose(0, 1) for states in (query, key, value))
        branches, key_heads, width = key.shape
        attend = self._attend_fused if is_fused else self._attend_by_products
        # Scores stay in fp32, as inside SDPA: Qwen's are too large for bf16.
        with torch.autocast(self._device.type, enabled=False):
            queries, reply_store = query.reshape(branches, key_heads, -1, width), self._remember(layer, key, value)
            output = attend(queries, self._prompt_stores[layer], reply_store, kwargs["scaling"])
        return output.reshape(1, branches, -1, width).to(value.dtype)

    def _attend_by_products(self, queries: torch.Tensor, prompt: _Store, reply: _Store, scale: float) -> torch.Tensor:
        (prompt_keys, prompt_values), (reply_keys, reply_values) = prompt, reply
        queries = queries.float() * scale
        on_prompt = self._by_branch(self._by_group(queries) @ prompt_keys.float().mT).add_(self._bias)
        weights = torch.cat([on_prompt, queries @ reply_keys.float().mT], dim=-1).softmax(dim=-1)
        on_prompt, on_reply = weights.split([prompt_values.size(2), self._written], dim=-1)
        output = self._by_branch(self._by_group(on_prompt).to(prompt_values.dtype) @ prompt_values)
        return output.add_(on_reply.to(reply_values.dtype) @ reply_values)

    def _attend_fused(self, queries: torch.Tensor, prompt: _Store, reply: _Store, scale: float) -> torch.Tensor:
        """SDPA's own CPU kernel makes no fp32 copy of the keys. Each part counts by its softmax's denominator."""
        kernel = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu
        bias = self._by_group(self._bias.expand(-1, -1, queries.size(2), -1))
        from_prompt, prompt_log_sum = kernel(self._by_group(queries), *prompt, attn_mask=bias, scale=scale)
        from_reply, reply_log_sum = kernel(queries, *reply, scale=scale)
        share_of_prompt = (self._by_branch(prompt_log_sum) - reply_log_sum).sigmoid()
        return from_reply.float().lerp_(self._by_branch(from_prompt).float(), share_of_prompt[..., None])

    def _remember(self, layer: int, key: torch.Tensor, value: torch.Tensor) -> _Store:
        """Add this step to a layer's store, which grows in blocks so that it is seldom copied."""
        step, earlier = torch.stack([key, value]), self._written - 1
        store = self._reply_stores.get(layer)
        if store is None or store.size(3) == earlier:
            # Each live row may yet become a branch.
            shape = (2, len(self.branch_of_row), key.size(1), earlier + 16 + earlier // 4, key.size(2))
            grown = self._reply_stores[layer] = step.new_empty(shape)
            if store is not None:
                grown[:, : len(key), :, :earlier] = store[:, : len(key)]
            store = grown
        store[:, : len(key), :, earlier] = step
        keys, values = store[:, : len(key), :, : self._written]
        return keys, values

    def _continue_from(self, parents: list[int]) -> None:
        if parents == list(range(len(self._prompt_of_branch))):
            return
        if moved := [branch for branch, parent in enumerate(parents) if branch != parent]:
            targets, sources = self._tensor(moved), self._tensor([parents[branch] for branch in moved])
            for store in self._reply_stores.values():
                store[:, targets] = store[:, sources]
        self._prompt_of_branch = [self._prompt_of_branch[parent] for parent in parents]
        groups = sorted({self._group_of_prompt[prompt] for prompt in self._prompt_of_branch})
        if groups != self._groups:
            kept, self._groups = self._tensor([self._groups.index(group) for group in groups]), groups
            width = max(len(self._group_places[group]) for group in groups)
            for layer, (keys, values) in self._prompt_stores.items():
                self._prompt_stores[layer] = keys[kept, :, :width], values[kept, :, :width]
        self._seat_branches()

    def _seat_branches(self) -> None:
        """Give each group equally many seats, so that one product serves all. An empty seat repeats branch 0."""
        groups = [self._groups.index(self._group_of_prompt[prompt]) for prompt in self._prompt_of_branch]
        self._seats_per_group = max(Counter(groups).values())
        branch_of_seat, seat_of_branch = [0] * (len(self._groups) * self._seats_per_group), []
        taken: Counter[int] = Counter()
        for branch, group in enumerate(groups):
            seat_of_branch.append(group * self._seats_per_group + taken[group])
            branch_of_seat[seat_of_branch[-1]] = branch
            taken[group] += 1
        self._branch_of_seat, self._seat_of_branch = self._tensor(branch_of_seat), self._tensor(seat_of_branch)
        width = max(len(self._group_places[group]) for group in self._groups)
        self._bias = self._unseen[self._tensor(self._prompt_of_branch), None, None, :width]

    def _mask_of_prompts(self) -> torch.Tensor:
        """For each prompt and each key of its group: 0 if the key is the prompt's own, and else minus infinity."""
        mask = torch.full((len(self._tree.paths), max(map(len, self._group_places))), -torch.inf, dtype=torch.float32)
        for prompt, path in enumerate(self._tree.paths):
            places = torch.tensor(self._group_places[self._group_of_prompt[prompt]])
            mask[prompt, torch.searchsorted(places, torch.tensor(path))] = 0
        return mask.to(self._device)

    def _by_group(self, by_branch: torch.Tensor) -> torch.Tensor:
        """From (branches, key heads, queries, n) to (groups, key heads, a group's queries, n)."""
        seated = by_branch.index_select(0, self._branch_of_seat).unflatten(0, (-1, self._seats_per_group))
        return seated.transpose(1, 2).flatten(2, 3)

    def _by_branch(self, by_group: torch.Tensor) -> torch.Tensor:
        seated = by_group.unflatten(2, (self._seats_per_group, -1)).transpose(1, 2).flatten(0, 1)
        return seated.index_select(0, self._seat_of_branch)

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)


def _group(paths: list[list[int]]) -> tuple[list[list[int]], list[int]]:
    """Each group's places in the tree, and each prompt's group. The paths are those of sorted prompts."""
    groups: list[set[int]] = []
    group_of_prompt = []
    for path in paths:
        added = len(set(path) - groups[-1]) if groups else len(path)
        if 2 * added > len(path) or len(groups[-1]) + added > _MOST_KEYS_PER_TOKEN * len(path):
            groups.append(set())
        groups[-1].update(path)
        group_of_prompt.append(len(groups) - 1)
    return [sorted(places) for places in groups], group_of_prompt


def _in_their_parents_places(steps: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order (parent branch, token) pairs so that as few as possible must be moved in the stores."""
    staying: dict[int, tuple[int, int]] = {}
    for step in steps:
        if step[0] < len(steps):
            staying.setdefault(step[0], step)
    moving = (step for step in steps if staying.get(step[0]) != step)
    return [staying.get(place) or next(moving) for place in range(len(steps))]
