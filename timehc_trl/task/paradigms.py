"""The paper's six ways to train, as data."""

from dataclasses import dataclass
from typing import Literal

from timehc_trl.errors import InputError
from timehc_trl.task.replies import MODES, Mode, Reply, parse_reply, write_reply

# The first sentence of one and the whole of the other are the paper's words (section 4.1.1).
INTUITIVE_PROMPT = "Please directly output the answer based on intuition. Put it in <answer> </answer> tags."
DELIBERATE_PROMPT = (
    "Please output the deliberate thinking process in <think> </think> and final answer in <answer> </answer> tags,"
    " respectively."
)
HIERARCHICAL_PROMPT = """\
You are a helpful assistant with a problem to solve. Adaptively pick one of three modes:
1. Answer at once, by intuition: <answer> final answer </answer>
2. Analyse the social context first: <social context understanding> analysis </social context understanding> \
<answer> final answer </answer>
3. Think carefully first: <think> thought process </think> <answer> final answer </answer>"""


@dataclass(frozen=True)
class Paradigm:
    """How a model is prompted, what it should write and what it is paid for."""

    name: str
    trainer: Literal["grpo", "sft"]
    system_prompt: str
    modes: tuple[Mode, ...]
    """The reply formats that it asks for. With none, the whole reply is the answer."""
    rewards_format: bool = False
    rewards_order: bool = False

    def parse(self, text: str) -> Reply:
        """Read a reply the way this paradigm's model was taught to write it."""
        reply = parse_reply(text)
        # Under a template that opens `<think>` itself, the answer is what follows the block.
        bare = text.rpartition("</think>")[2].strip()
        if self.modes or reply.answer is not None or not bare:
            return reply
        return Reply("intuitive", "", bare, None)

    def target(self, answer: str, reasoning: str = "") -> str:
        """The reply that SFT teaches: the paradigm's first format."""
        return write_reply(self.modes[0], answer, reasoning) if self.modes else answer


PARADIGMS = {
    paradigm.name: paradigm
    for paradigm in (
        Paradigm("direct_sft", "sft", "", ()),
        Paradigm("long_thought_sft", "sft", DELIBERATE_PROMPT, ("deliberate",)),
        Paradigm("system1", "grpo", INTUITIVE_PROMPT, ("intuitive",)),
        Paradigm("system2", "grpo", DELIBERATE_PROMPT, ("deliberate",), rewards_format=True),
        Paradigm("hc", "grpo", HIERARCHICAL_PROMPT, MODES, rewards_format=True),
        Paradigm("timehc", "grpo", HIERARCHICAL_PROMPT, MODES, rewards_format=True, rewards_order=True),
    )
}


def get_paradigm(name: str, trainer: str | None = None) -> Paradigm:
    """Look a paradigm up by name, among those of `trainer` if one is given."""
    known = [each.name for each in PARADIGMS.values() if trainer in (None, each.trainer)]
    if str(name).lower() not in known:
        raise InputError(f"paradigm is {name!r}; it must be one of {', '.join(known)}")
    return PARADIGMS[name.lower()]
