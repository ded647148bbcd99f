"""The paper's six ways to train, as data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from timehc_trl.errors import InputError
from timehc_trl.ranges import one_of
from timehc_trl.task.modes import DELIBERATE, INTUITIVE, MODES, Mode, with_built_in

# The first sentence of one and the whole of the other are the paper's words (section 4.1.1).
INTUITIVE_PROMPT = "Please directly output the answer based on intuition. Put it in <answer> </answer> tags."
DELIBERATE_PROMPT = (
    "Please output the deliberate thinking process in <think> </think> and final answer in <answer> </answer> tags,"
    " respectively."
)
_COUNTS = ("two", "three", "four", "five", "six")


def hierarchical_prompt(modes: Sequence[Mode]) -> str:
    lead = (
        f"You are a helpful assistant with a problem to solve. Adaptively pick one of {_COUNTS[len(modes) - 2]} modes:"
    )
    return "\n".join([lead, *(f"{number}. {mode.prompt_line}" for number, mode in enumerate(modes, 1))])


@dataclass(frozen=True)
class Paradigm:
    """How a model is prompted, what it should write and what it is paid for."""

    name: str
    trainer: Literal["grpo", "sft"]
    system_prompt: str
    reply_modes: tuple[Mode, ...]
    """The reply formats that it asks for. With none, the whole reply is the answer."""
    rewards_format: bool = False
    rewards_order: bool = False

    @property
    def modes(self) -> tuple[str, ...]:
        return tuple(mode.name for mode in self.reply_modes)

    def choosing_among(self, modes: Sequence[Mode]) -> "Paradigm":
        """This paradigm with other modes, and the prompt that lists them."""
        if len(self.modes) < 2:
            raise InputError(f"{self.name} offers no choice of modes; modes applies to hc and timehc")
        if not 2 <= len(set(modes)) == len(modes) <= len(_COUNTS) + 1:
            raise InputError(
                f"modes must list two to {_COUNTS[-1]} modes, each once, as in intuitive deliberate mine:MODE"
            )
        with_built_in(modes)
        return replace(self, reply_modes=tuple(modes), system_prompt=hierarchical_prompt(modes))

    def target(self, answer: str, reasoning: str = "") -> str:
        """The reply that SFT teaches: the paradigm's first format."""
        return self.reply_modes[0].write(answer, reasoning) if self.modes else answer


_THREE = tuple(MODES.values())
PARADIGMS = {
    paradigm.name: paradigm
    for paradigm in (
        Paradigm("direct_sft", "sft", "", ()),
        Paradigm("long_thought_sft", "sft", DELIBERATE_PROMPT, (DELIBERATE,)),
        Paradigm("system1", "grpo", INTUITIVE_PROMPT, (INTUITIVE,)),
        Paradigm("system2", "grpo", DELIBERATE_PROMPT, (DELIBERATE,), rewards_format=True),
        Paradigm("hc", "grpo", hierarchical_prompt(_THREE), _THREE, rewards_format=True),
        Paradigm("timehc", "grpo", hierarchical_prompt(_THREE), _THREE, rewards_format=True, rewards_order=True),
    )
}


def get_paradigm(name: str, trainer: str | None = None, modes: Sequence[Mode] = ()) -> Paradigm:
    """Look a paradigm up by name, among those of `trainer` if one is given."""
    known = [paradigm.name for paradigm in PARADIGMS.values() if trainer in (None, paradigm.trainer)]
    found = PARADIGMS[one_of("paradigm", name, known)]
    return found.choosing_among(modes) if modes else found
