"""Controls: the same questions about a story's twin, or about no story."""

from collections.abc import Sequence
from dataclasses import replace

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.plug_ins import find_plug_in, plug_in_name
from timehc_trl.task.twins import TWINS, Twin, draw_twin

CONTROLS: dict[str, Twin] = TWINS | {"no_story": lambda each, _: replace(each, story=[]) if each.story else None}


def under_control(
    examples: Sequence[Example], control: str | Twin | None, seed: int
) -> tuple[str | None, dict[str, Example]]:
    """The control's name, and by id what the model is shown. An example with no twin would dilute the gap."""
    if control is None:
        return None, {example.id: example for example in examples}
    twin, shown = find_plug_in("control", control, CONTROLS), {}
    for example in examples:
        if made := draw_twin(twin, example, seed):
            if (made.answer, made.choices) != (example.answer, example.choices):
                raise InputError(f"the control changes the answer or choices of {example.id!r}, by which it is scored")
            shown[example.id] = replace(made, id=example.id)
    return plug_in_name(control, CONTROLS), shown
