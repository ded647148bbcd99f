"""Controls: the same questions with the story's order, or the whole story, taken away."""

from dataclasses import replace

from timehc_trl.errors import InputError
from timehc_trl.task.example import Example
from timehc_trl.task.twins import shuffled_twin

CONTROLS = ("shuffled", "no_story")


def under_control(example: Example, control: str | None, seed: int) -> Example | None:
    """The example as the model is shown it, or None where the control would change nothing.

    Keeping those would dilute the gap: an unshuffled situation scores the same in both runs.
    """
    if control is None:
        return example
    if control == "shuffled":
        return shuffled_twin(example, seed)
    if control == "no_story":
        return replace(example, story=[]) if example.story else None
    raise InputError(f"control is {control!r}; it must be one of {', '.join(CONTROLS)}")
