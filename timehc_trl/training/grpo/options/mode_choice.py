"""`mode_choice: trained`: each group's replies are started in every mode, and the opening has a loss of its own."""

from collections.abc import Sequence
from itertools import count

import torch
from accelerate.utils import gather_object

from timehc_trl.errors import InputError
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.chat_frame import Frame
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.modes import Mode
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.advantages import total_rewards
from timehc_trl.training.grpo.step import Step
from timehc_trl.training.plan import Plan
from timehc_trl.training.trl_adapter.grpo import Batch

# Columns of a batch: a row's weight in the opening's loss, and its place in its group.
_WEIGHT, _PLACE = "timehc_choice_weight", "timehc_place_in_group"


class SampledChoice:
    """The paper's way: the policy writes every token, its choice of mode included."""

    forced_modes: Sequence[str] = ()

    def __init__(self, args: TimeHCConfig) -> None:
        self.openings: list[list[int]] = [[] for _ in range(args.num_generations)]

    def columns(self, step: Step) -> Batch:
        """What `loss` needs in its batch, for the replies of all processes."""
        return {}

    def loss(self, log_probs: torch.Tensor, batch: Batch) -> tuple[torch.Tensor | float, list[tuple[str, float]]]:
        """What the choice adds to a micro-batch's loss, and figures for the log."""
        return 0.0, []


class TrainedChoice(SampledChoice):
    def __init__(self, args: TimeHCConfig, codec: ChatCodec, frame: Frame) -> None:
        modes, size = args.prompter.paradigm.reply_modes, args.num_generations
        as_evenly_as_they_go = [modes[(2 * place + 1) * len(modes) // (2 * size)] for place in range(size)]
        self._args = args
        self.forced_modes = [mode.name for mode in as_evenly_as_they_go]
        # Some templates have the model name a channel before its reply.
        channel = codec.tokenizer.encode(frame.opening, add_special_tokens=False) if frame.opening.strip() else []
        self.openings = [[*channel, *opening] for opening in opening_tokens(as_evenly_as_they_go, codec)]

    def columns(self, step: Step) -> Batch:
        places = torch.arange(len(self.forced_modes)).repeat(len(step.examples))
        return {_WEIGHT: choice_weights(step, self._args).flatten(), _PLACE: places}

    def loss(self, log_probs: torch.Tensor, batch: Batch) -> tuple[torch.Tensor, list[tuple[str, float]]]:
        # `tool_mask` is how TRL leaves out of its loss the tokens that the policy did not sample.
        openings = (log_probs * batch["completion_mask"] * (1 - batch["tool_mask"])).sum(dim=1)
        scored = torch.stack([batch[_PLACE], openings.detach().exp()], dim=1)[batch["completion_mask"].any(dim=1)]
        shares = [
            (f"modes/{self.forced_modes[int(place)]}/share", probability)
            for place, probability in gather_object(scored.tolist())
        ]
        return -self._args.choice_weight * (batch[_WEIGHT] * openings).mean(), shares


def mode_choice(args: TimeHCConfig, plan: Plan) -> SampledChoice:
    if args.mode_choice != "trained":
        return SampledChoice(args)
    frame = plan.codec.frame(Request.about(plan.train.examples[0], plan.prompter))
    return TrainedChoice(args, plan.codec, frame)


def opening_tokens(modes: Sequence[Mode], codec: ChatCodec) -> list[list[int]]:
    """For each mode, the fewest tokens that tell it from the others. Tags may share their first token, and a whole
    tag may end inside a token, so the model is left to write the rest.
    """
    distinct = list(dict.fromkeys(modes))
    replies = dict(zip(distinct, codec.tokenize([mode.write("A", "So") for mode in distinct]), strict=True))

    def opening(reply: list[int]) -> list[int]:
        others = [other for other in replies.values() if other is not reply]
        if reply in others:
            raise InputError("mode_choice is trained, but the tokenizer cannot tell two of the modes' tags apart")
        return next(reply[:length] for length in count(1) if all(other[:length] != reply[:length] for other in others))

    return [opening(replies[mode]) for mode in modes]


def choice_weights(step: Step, args: TimeHCConfig) -> torch.Tensor:
    """How hard each forced opening is trained: by how far its mode's mean reward, less its tokens' price, is above
    the worst mode's. The likeliest opening then becomes the one with the best expected value, and none is pushed to 0.
    """
    tokens = torch.tensor([[reply.tokens for reply in group] for group in step.replies])
    values = total_rewards(step, args) - args.token_price * tokens
    shares = torch.empty_like(values[0])
    for places in step.comparable_places():
        values[:, places] = values[:, places].mean(dim=1, keepdim=True)
        # A mode counts the same however many of the group's replies it has.
        shares[places] = len(shares) / (len(places) * len(set(step.forced_modes)))
    return (values - values.amin(dim=1, keepdim=True)) * shares
