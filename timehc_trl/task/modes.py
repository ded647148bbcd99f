"""The ways to reply. A mode is one row, which the prompt, the parser, the warm-up, the log and the report follow."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.plug_ins import find_plug_in

MALFORMED = "malformed"
"""What logs and reports call a reply that is in no mode."""


@dataclass(frozen=True)
class Mode:
    """A block of reasoning in `tag`, then the answer block."""

    name: str
    tag: str
    """Without its brackets. Only the intuitive mode has none."""
    instruction: str
    """Its line of the prompt, before the tags are shown."""
    placeholder: str = "reasoning"
    """What the prompt shows between its tags."""
    filler: str = "I read the story."
    """The block's text in a format warm-up, which must say nothing about any story."""

    def __post_init__(self) -> None:
        if not all(isinstance(value, str) for value in vars(self).values()):
            raise InputError(f"every field of a mode is text, unlike one of {self}")
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name) or self.name == MALFORMED:
            raise InputError(f"a mode cannot be called {self.name!r}; use lower-case letters, digits and _")
        if self.name != "intuitive" and (not re.fullmatch(r"\w+(?:[ -]\w+)*", self.tag) or self.tag == "answer"):
            raise InputError(f"the mode {self.name} cannot have the tag {self.tag!r}; give words, without brackets")

    @property
    def prompt_line(self) -> str:
        block = f"<{self.tag}> {self.placeholder} </{self.tag}> " if self.tag else ""
        return f"{self.instruction}: {block}<answer> final answer </answer>"

    @property
    def opening(self) -> str:
        """How each of its replies starts."""
        return f"<{self.tag}>\n" if self.tag else "<answer>"

    def write(self, answer: str, reasoning: str = "") -> str:
        """The well-formed reply."""
        block = f"<{self.tag}>\n{reasoning}\n</{self.tag}>\n" if self.tag else ""
        return f"{block}<answer>{answer}</answer>"


INTUITIVE = Mode("intuitive", "", "Answer at once, by intuition")
SURFACE = Mode(
    "surface", "social context understanding", "Analyse the social context first", "analysis", "I note who is there."
)
DELIBERATE = Mode("deliberate", "think", "Think carefully first", "thought process", "I follow the events.")
MODES = {mode.name: mode for mode in (INTUITIVE, SURFACE, DELIBERATE)}


def find_modes(setting: Sequence[Any] | None) -> list[Mode]:
    """Each is a built-in's name, `module:name`, a `Mode`, or its fields as a record holds them."""
    return [
        Mode(**mode) if isinstance(mode, dict) else find_plug_in("modes", mode, MODES, Mode) for mode in setting or ()
    ]


def with_built_in(modes: Sequence[Mode]) -> list[Mode]:
    """The paper's modes, then the others. A reply in one of the paper's is recognised even where it is not wanted."""
    known = list(dict.fromkeys([*MODES.values(), *modes]))
    if len({mode.name for mode in known}) < len(known) or len({mode.tag for mode in known}) < len(known):
        listed = ", ".join(f"{mode.name} <{mode.tag or 'answer'}>" for mode in known)
        raise InputError(f"each mode needs a name and a tag of its own, unlike these: {listed}")
    return known
