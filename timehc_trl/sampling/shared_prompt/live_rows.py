"""The keys and values of a batch that is being decoded: each prompt's once, and each unfinished row's own."""

from typing import Any

import torch

from timehc_trl.sampling.shared_prompt.attention import packed_inputs
from timehc_trl.sampling.shared_prompt.tree import PrefixTree


class LiveRows:
    """The layout of every pass of one `generate`. A row that ends gives its memory back, and so does its prompt."""

    def __init__(self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None) -> None:
        self._device = input_ids.device
        present = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        rows = [tuple(ids[mask].tolist()) for ids, mask in zip(input_ids.cpu(), present.bool().cpu(), strict=True)]
        numbers = {prompt: at for at, prompt in enumerate(dict.fromkeys(rows))}
        self._tree = PrefixTree(list(map(list, numbers)), self._device)
        self._prompt_of_row, self._lengths = [numbers[row] for row in rows], list(map(len, numbers))
        self._prompts: dict[Any, list[torch.Tensor]] = {}
        self._replies: dict[Any, torch.Tensor] = {}
        self._rows, self._groups = list(range(len(rows))), list(range(len(numbers)))
        """The rows and the prompts that those two stores hold."""
        self._written = 0
        self._prefix_of_row = list(self._prompt_of_row)
        """Equal for live rows whose text is equal so far."""
        self._arrange()

    @property
    def place_of_row(self) -> torch.Tensor:
        """Where each row's logits are in the last pass. A finished row gets another's."""
        return self._tensor(self._prefix_of_row)

    def inputs(self, last_tokens: torch.Tensor, live: list[int]) -> dict[str, Any]:
        """The model's arguments: the prompts at first, and then one token for each distinct live row."""
        if not self._prompts:
            paths, width = self._tree.paths, max(self._lengths)
            self._prompt_places = self._tensor([path + [0] * (width - len(path)) for path in paths])
            last_places = self._tensor([path[-1] for path in paths])
            return packed_inputs(self._tree.tokens, self._tree.positions, self) | {"logits_to_keep": last_places}
        self._keep(live or self._rows[:1])
        tokens, prefixes, self._prefix_of_row = last_tokens.tolist(), self._prefix_of_row, [0] * len(last_tokens)
        places: dict[tuple[int, int], int] = {}
        leaders: dict[int, int] = {}
        for at, row in enumerate(self._rows):
            place = self._prefix_of_row[row] = places.setdefault((prefixes[row], tokens[row]), len(places))
            leaders.setdefault(place, at)
        self._leaders = self._tensor(list(leaders.values()))
        self._places = self._tensor([self._prefix_of_row[row] for row in self._rows])
        rows = [self._rows[at] for at in leaders.values()]
        positions = self._tensor([self._lengths[self._prompt_of_row[row]] + self._written for row in rows])
        self._written += 1
        return packed_inputs(self._tensor([tokens[row] for row in rows]), positions, self)

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        if not self._written:
            self._prompts[module] = [
                each[0, :, self._prompt_places].transpose(0, 1).contiguous() for each in (key, value)
            ]
            return self._tree.attend(module, query, key, value, **kwargs)
        query, key, value = (each[0].transpose(0, 1).index_select(0, self._places) for each in (query, key, value))
        rows, key_heads, width = key.shape
        # Scores stay in fp32, as inside SDPA: Qwen's are too large for bf16.
        with torch.autocast(self._device.type, enabled=False):
            queries = query.view(rows, key_heads, -1, width).float() * kwargs["scaling"]
            output = self._attend_rows(queries, self._prompts[module], self._remember(module, key, value))
        return output.reshape(rows, -1, width).index_select(0, self._leaders)[None].to(value.dtype)

    def _attend_rows(self, queries: torch.Tensor, prompts: list[torch.Tensor], replies: torch.Tensor) -> torch.Tensor:
        (prompt_keys, prompt_values), (reply_keys, reply_values) = prompts, replies
        on_prompt = (self._by_group(queries) @ prompt_keys.float().mT).masked_fill_(self._padding, -torch.inf)
        weights = torch.cat([self._by_row(on_prompt), queries @ reply_keys.float().mT], dim=-1).softmax(dim=-1)
        on_prompt, on_reply = weights.split([prompt_keys.size(2), self._written], dim=-1)
        from_prompt = self._by_row(self._by_group(on_prompt).to(prompt_values.dtype) @ prompt_values)
        return from_prompt + on_reply.to(reply_values.dtype) @ reply_values

    def _remember(self, module: Any, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """Add this step to a layer's store, which grows in blocks so that it is seldom copied."""
        step = torch.stack([key, value])
        store = self._replies.get(module)
        if store is None or store.size(3) < self._written:
            block = step.new_empty((*step.shape[:3], 16 + self._written // 4, step.size(3)))
            store = self._replies[module] = block if store is None else torch.cat([store, block], dim=3)
        store[:, :, :, self._written - 1] = step
        return store[:, :, :, : self._written]

    def _keep(self, rows: list[int]) -> None:
        if rows == self._rows:
            return
        kept, self._rows = self._tensor([*map(self._rows.index, rows)]), rows
        for module, store in self._replies.items():
            self._replies[module] = store.index_select(1, kept)
        groups = sorted({self._prompt_of_row[row] for row in rows})
        if groups != self._groups:
            kept, self._groups = self._tensor([*map(self._groups.index, groups)]), groups
            width = max(self._lengths[group] for group in groups)
            for stores in self._prompts.values():
                stores[:] = [each[:, :, :width].index_select(0, kept) for each in stores]
        self._arrange()

    def _arrange(self) -> None:
        """Seat the rows by prompt, so that one product serves all that read it."""
        members: dict[int, list[int]] = {group: [] for group in self._groups}
        for at, row in enumerate(self._rows):
            members[self._prompt_of_row[row]].append(at)
        size = self._group_size = max(map(len, members.values()))
        seats = [at for own in members.values() for at in (own * size)[:size]]
        self._seats, self._seat_of_row = self._tensor(seats), self._tensor([*map(seats.index, range(len(self._rows)))])
        lengths = [self._lengths[group] for group in self._groups]
        self._padding = torch.arange(max(lengths), device=self._device) >= self._tensor(lengths)[:, None, None, None]

    def _by_group(self, by_row: torch.Tensor) -> torch.Tensor:
        """From (rows, key heads, queries, n) to (groups, key heads, a group's queries, n)."""
        return by_row.index_select(0, self._seats).unflatten(0, (-1, self._group_size)).transpose(1, 2).flatten(2, 3)

    def _by_row(self, by_group: torch.Tensor) -> torch.Tensor:
        seated = by_group.unflatten(2, (self._group_size, -1)).transpose(1, 2).flatten(0, 1)
        return seated.index_select(0, self._seat_of_row)

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)
