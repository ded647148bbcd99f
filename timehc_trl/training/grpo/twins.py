"""When the twins of a step are sampled: beside their stories, or in a second call."""

from collections.abc import Sequence
from dataclasses import replace

from timehc_trl.task.example import Example
from timehc_trl.training.config import TimeHCConfig
from timehc_trl.training.grpo.options.deferred_twins import twins_that_matter
from timehc_trl.training.grpo.rollouts import Groups, Rollout, RolloutSampler
from timehc_trl.training.grpo.step import Step


class TwinSchedule:
    """One call for stories and twins waits only once for the slowest reply, so that is the default."""

    def __init__(self, sampler: RolloutSampler, args: TimeHCConfig) -> None:
        self._sampler, self._args = sampler, args
        self._is_deferred = args.twins == "deferred"
        # Only some stories have a twin, so twins among the rows would put a vLLM server's count out of step.
        self._in_one_call = not self._is_deferred and not sampler.engine.needs_whole_groups

    def sample(
        self, examples: Sequence[Example], twins: Sequence[Example | None]
    ) -> tuple[list[Rollout], Groups, Groups]:
        """This process's rollouts, all replies to the stories, and those to the twins that were sampled with them."""
        return self._sampler.sample_with_twins(examples, twins if self._in_one_call else [None] * len(twins))

    def complete(self, step: Step) -> Step:
        """The step with the twins' replies that `sample` left for later."""
        if self._in_one_call or not any(step.twins):
            return step
        wanted = twins_that_matter(step, self._args) if self._is_deferred else [True] * len(step.twins)
        due = {index: twin for index, twin in enumerate(step.twins) if twin and wanted[index]}
        if not due:
            return step
        replies = dict(zip(due, self._sampler.sample(list(due.values()))[1], strict=True))
        return replace(step, twin_replies=[replies.get(index, []) for index in range(len(step.twins))])
