"""Controls: the same questions about a story's twin, or about no story."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

from timehc_trl.errors import InputError
from timehc_trl.store.code_fingerprint import code_fingerprint
from timehc_trl.task.answers import resolve_label
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in, plug_in_name
from timehc_trl.task.twins import TWINS, Twin, draw_twin


def no_story(example: Example, generator: random.Random) -> Example | None:
    return replace(example, story=[]) if example.story else None


CONTROLS: dict[str, Twin] = TWINS | {"no_story": no_story}


@dataclass(frozen=True)
class Control:
    name: str
    twin: Twin

    @classmethod
    def find(cls, control: str | Twin) -> "Control":
        twin = find_plug_in("control", control, CONTROLS)
        return cls(plug_in_name(control, CONTROLS), twin)

    @property
    def code(self) -> str | None:
        """The fingerprint of a plug-in's code."""
        return None if self.name in CONTROLS else code_fingerprint(self.twin)

    @property
    def needs(self) -> str:
        return "a story" if self.name == "no_story" else "a twin (as situations and single events do)"

    def apply(self, examples: Sequence[Example], seed: int) -> dict[str, Example]:
        """By id, what the model is shown. An example with no twin is left out, since it would dilute the gap."""
        shown = {}
        for example in examples:
            if twin := draw_twin(self.twin, example, seed):
                if example.answer != "" and resolve_label(twin.answer, twin.choices) is None:
                    raise InputError(
                        f"the control gives {example.id!r} a label that is empty or none of its choices:"
                        f" {twin.answer!r}"
                    )
                shown[example.id] = replace(twin, id=example.id)
        return shown
