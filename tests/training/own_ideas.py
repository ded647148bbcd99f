"""A user's plug-ins, sound and faulty."""

from dataclasses import replace

from timehc_trl import Mode, group_advantages

TIMELINE = Mode("timeline", "timeline", "List the events first")


def without_last_event(example, generator):
    return replace(example, story=example.story[:-1])


def shuffled_in_place(example, generator):
    example.story.reverse()
    return example


def discount(step, args):
    return group_advantages(step, args) * (1 - step.twin_accuracy.nan_to_num())


def forgets_missing_twins(step, args):
    return group_advantages(step, args) * (1 - step.twin_accuracy)


def gives_text(*_):
    return "text"


def raises(*_):
    raise KeyError("oops")
