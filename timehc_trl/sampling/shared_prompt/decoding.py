"""Makes transformers' `generate` read, store and continue each distinct prefix once."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import groupby
from math import gcd
from typing import Any

import torch

from timehc_trl.sampling.shared_prompt.attention import packed_inputs
from timehc_trl.sampling.shared_prompt.tree import PrefixTree

# These act on logits or on stopping. Others (beams, drafts, chunked prefill, other caches) change the forward calls.
GENERATION_KWARGS = frozenset(
    {"do_sample", "temperature", "top_k", "top_p", "min_p", "typical_p", "repetition_penalty", "suppress_tokens"}
    | {"bad_words_ids", "no_repeat_ngram_size", "min_new_tokens", "max_new_tokens", "eos_token_id", "pad_token_id"}
)


@contextmanager
def shared_decoding(model: Any, end_tokens: Collection[int]) -> Iterator[None]:
    """Within this, `model.generate` gives the same logits for less work. The model must be on our `ATTENTION`.

    Each forward call is replaced by one packed call, so sampling, stopping and sharded ranks go on as before.
    What a row gets after one of `end_tokens` is meaningless.
    """
    cache: Any = None
    batch: _Batch

    def pack(_module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]] | None:
        nonlocal cache, batch
        previous, cache = cache, kwargs.get("past_key_values")
        if cache is None:
            return None
        # Every `generate` makes a new cache. It stays empty, and serves here only to tell the calls apart.
        if cache is previous:
            return args, batch.next_inputs(kwargs["input_ids"])
        batch = _Batch(kwargs["input_ids"], kwargs.get("attention_mask"), end_tokens)
        return args, batch.first_inputs()

    def unpack(_module: Any, _args: Any, output: Any) -> Any:
        if cache is not None:
            output.logits = output.logits[0, batch.place_of_row, None]
        return output

    with model.register_forward_pre_hook(pack, with_kwargs=True), model.register_forward_hook(unpack):
        yield


class _Batch:
    """One call of `generate`: its prompts' keys and values, held once per group, and each row's own."""

    def __init__(self, input_ids: torch.Tensor, attention_mask: torch.Tensor | None, end_tokens: Collection[int]):
        self._device, self._end_tokens = input_ids.device, end_tokens
        present = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        rows = [ids[mask].tolist() for ids, mask in zip(input_ids.cpu(), present.bool().cpu(), strict=True)]
        self._group_size = gcd(*(len(list(run)) for _, run in groupby(rows)))
        self._tree = PrefixTree(rows[:: self._group_size], self._device)
        width = max(map(len, rows))
        paths = self._tensor([path + [-1] * (width - len(path)) for path in self._tree.paths])
        self._prompt_places, self._prompt_padding = paths.clamp(min=0), (paths < 0)[:, None, None]
        self._prompt_lengths = self._tensor([len(row) for row in rows])
        self._prompts: dict[Any, tuple[torch.Tensor, torch.Tensor]] = {}
        self._replies: dict[Any, torch.Tensor] = {}
        self._written = 0
        self._prefix_of_row: list[int | None] = [row // self._group_size for row in range(len(rows))]
        """Equal for rows whose text is equal so far, and None for a row that has ended."""
        self.place_of_row = self._tensor(self._prefix_of_row)

    def first_inputs(self) -> dict[str, Any]:
        last_places = self._tensor([path[-1] for path in self._tree.paths])
        return packed_inputs(self._tree.tokens, self._tree.positions, self) | {"logits_to_keep": last_places}

    def next_inputs(self, input_ids: torch.Tensor) -> dict[str, Any]:
        """One token for each distinct unfinished row."""
        tokens = input_ids.view(len(self._prefix_of_row))
        places: dict[tuple[int, int], int] = {}
        leaders: dict[int, int] = {}
        for row, (prefix, token) in enumerate(zip(self._prefix_of_row, tokens.tolist(), strict=True)):
            if prefix is None or token in self._end_tokens:
                self._prefix_of_row[row] = None
            else:
                place = self._prefix_of_row[row] = places.setdefault((prefix, token), len(places))
                leaders.setdefault(place, row)
        self._leaders = self._tensor(list(leaders.values()) or [0])
        self.place_of_row = self._tensor([prefix or 0 for prefix in self._prefix_of_row])
        positions = self._prompt_lengths[self._leaders] + self._written
        self._written += 1
        return packed_inputs(tokens[self._leaders], positions, self)

    def attend(
        self, module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, **kwargs: Any
    ) -> torch.Tensor:
        if not self._written:
            keys, values = (each[0, :, self._prompt_places].transpose(0, 1).contiguous() for each in (key, value))
            self._prompts[module] = keys, values
            return self._tree.attend(module, query, key, value, **kwargs)
        query, key, value = (each[0].transpose(0, 1)[self.place_of_row] for each in (query, key, value))
        rows, key_heads, width = key.shape
        # Scores stay in fp32, as inside SDPA: Qwen's are too large for bf16.
        with torch.autocast(self._device.type, enabled=False):
            queries = query.view(rows, key_heads, -1, width).float() * kwargs["scaling"]
            output = self._attend_rows(queries, *self._prompts[module], *self._remember(module, key, value))
        return output.reshape(rows, -1, width)[self._leaders][None].to(value.dtype)

    def _attend_rows(
        self,
        queries: torch.Tensor,
        prompt_keys: torch.Tensor,
        prompt_values: torch.Tensor,
        reply_keys: torch.Tensor,
        reply_values: torch.Tensor,
    ) -> torch.Tensor:
        on_prompt = (self._by_group(queries) @ prompt_keys.float().mT).masked_fill_(self._prompt_padding, -torch.inf)
        weights = torch.cat([self._by_row(on_prompt), queries @ reply_keys.float().mT], dim=-1).softmax(dim=-1)
        on_prompt, on_reply = weights.split([prompt_keys.size(2), self._written], dim=-1)
        from_prompt = self._by_row(self._by_group(on_prompt).to(prompt_values.dtype) @ prompt_values)
        return from_prompt + on_reply.to(reply_values.dtype) @ reply_values

    def _remember(self, module: Any, key: torch.Tensor, value: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Add this step to a layer's store, which grows in blocks so that it is seldom copied."""
        step = torch.stack([key, value])
        store = self._replies.get(module)
        if store is None or store.size(3) < self._written:
            block = step.new_empty((*step.shape[:3], 16 + self._written // 4, step.size(3)))
            store = self._replies[module] = block if store is None else torch.cat([store, block], dim=3)
        store[:, :, :, self._written - 1] = step
        return store[:, :, :, : self._written].unbind()

    def _by_group(self, by_row: torch.Tensor) -> torch.Tensor:
        """From (rows, key heads, queries, n) to (groups, key heads, a group's queries, n)."""
        return by_row.unflatten(0, (-1, self._group_size)).transpose(1, 2).flatten(2, 3)

    def _by_row(self, by_group: torch.Tensor) -> torch.Tensor:
        return by_group.unflatten(2, (self._group_size, -1)).transpose(1, 2).flatten(0, 1)

    def _tensor(self, values: list[Any]) -> torch.Tensor:
        return torch.tensor(values, device=self._device)
