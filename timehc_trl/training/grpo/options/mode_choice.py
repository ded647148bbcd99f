"""`mode_choice: trained`: each group's replies are started in every mode, and the opening has a loss of its own."""

from collections.abc import Sequence
from itertools import count

import torch

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.task.modes import Mode
from timehc_trl.training.config import TimeHCConfig

WEIGHT, START = "timehc_choice_weight", "timehc_start"
"""Columns of a batch: a row's weight in the opening's loss, and the place of its mode among the paradigm's."""


def starts(args: TimeHCConfig) -> list[Mode]:
    """The mode of each reply of a group, as evenly as they go. Empty if the policy chooses."""
    modes, size = args.prompter.paradigm.reply_modes, args.num_generations
    if args.mode_choice != "trained":
        return []
    return [modes[(2 * at + 1) * len(modes) // (2 * size)] for at in range(size)]


def opening_tokens(modes: Sequence[Mode], codec: ChatCodec) -> list[list[int]]:
    """For each mode, the fewest tokens that tell it from the others. Tags may share their first token, and a whole
    tag may end inside a token, so the model is left to write the rest.
    """
    distinct = list(dict.fromkeys(modes))
    replies = dict(
        zip(distinct, codec.tokenize([mode.write("A", "So") for mode in distinct]) if modes else [], strict=True)
    )

    def opening(own: list[int]) -> list[int]:
        others = [reply for reply in replies.values() if reply is not own]
        if own in others:
            raise InputError("mode_choice is trained, but the tokenizer cannot tell two of the modes' tags apart")
        return next(own[:length] for length in count(1) if all(reply[:length] != own[:length] for reply in others))

    return [opening(replies[mode]) for mode in modes]


def opening_log_probs(log_probs: torch.Tensor, batch: dict[str, torch.Tensor]) -> torch.Tensor:
    """By row. `tool_mask` is how TRL leaves out of its loss the tokens that the policy did not sample."""
    return (log_probs * batch["completion_mask"] * (1 - batch["tool_mask"])).sum(dim=1)
