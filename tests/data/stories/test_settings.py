import re

import pytest

from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.errors import InputError

FACTS = {"rooms": 1, "max_depth": 0}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_depth": 5}, "max_depth is 5; it must be a whole number from 0 to 4"),
        ({"people": "3"}, "people is '3'"),
        ({"objects": True}, "objects is True"),
        ({"max_events": 10**9}, "from 1 to 200"),
        ({"order_pairs": float("nan")}, "a share from 0 to 1"),
        ({"hold_back": "no"}, "true or false"),
        ({"event_kinds": "moves"}, "it must be a list"),
        ({"event_kinds": ["lies"]}, "event_kinds has 'lies'"),
        ({"max_events": 6}, "min_events (14) must not exceed max_events (6)"),
        ({"min_depth": 3, "max_depth": 2}, "min_depth (3) must not exceed max_depth (2)"),
        ({"people": 3}, "max_depth (4) must not exceed people (3)"),
        ({"choices": 5}, "choices (5) must not exceed containers (4)"),
        ({"choices": 1}, "0 for open questions"),
        ({"objects": 4, "containers": 9}, "limit of 16 containers"),
        ({"min_events": 2}, "it takes 3 events"),
        ({"min_events": 3, "max_events": 4}, "too few to mention 4 containers"),
        ({"event_kinds": ["moves"]}, "set rooms to 1"),
        ({"rooms": 1, "event_kinds": ["moves", "secret_watching"]}, "secret_watching needs exits"),
        ({"people": 1, "max_depth": 1}, "at least 2 people"),
        ({"rooms": 1, "event_kinds": ["moves"]}, "nobody can hold a false belief"),
        (FACTS | {"event_kinds": ["distractors"]}, "event_kinds needs moves"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        StorySettings(**settings)


def test_the_order_of_event_kinds_does_not_matter():
    assert StorySettings(event_kinds=["exits", "moves", "exits"]) == StorySettings(event_kinds=("moves", "exits"))


def test_the_largest_settings_fit_the_held_back_words():
    largest = StorySettings(people=12, rooms=4, objects=8, containers=4, min_events=200, max_events=200)
    assert [len(example.story) for example in generate_examples(10, largest, split="test")] == [200] * 10
