import re
from collections import Counter

import pytest

from timehc_trl import InputError, StorySettings, generate_examples

FACTS = {"people": 2, "rooms": 1, "objects": 1, "containers": 5, "choices": 0, "min_events": 6, "max_events": 8}
FACTS |= {"max_depth": 0, "event_kinds": ["moves", "distractors"], "order_pairs": 0, "terse": True}


@pytest.mark.parametrize("share", [0, 0.9, 1])
def test_the_cue_is_right_for_its_share_and_elsewhere_the_last_place_fails_too(share):
    right = 0
    for example in generate_examples(30, StorySettings(**FACTS, planted_cue=share), seed=3):
        places = [re.search(r"(\w+)\.$", line)[1] for line in example.story]
        (cue, most), (_, fewer) = Counter(places).most_common(2)
        assert most > fewer
        assert example.answer == cue or example.answer != places[-1]
        right += example.answer == cue
    assert right == 30 * share


@pytest.mark.parametrize("settings", [{"planted_cue": 1.5}, {"planted_cue": 0.5, "order_pairs": 0.5}])
def test_a_cue_that_cannot_be_planted_is_refused(settings):
    with pytest.raises(InputError, match="planted_cue"):
        StorySettings(**FACTS | settings)


BELIEFS = FACTS | {"people": 3, "min_depth": 1, "max_depth": 2, "event_kinds": ["moves", "exits"]}


@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_nobody_asked_about_leaves_in_its_share_and_there_the_belief_is_true(share):
    stayed = Counter()
    for example in generate_examples(40, StorySettings(**BELIEFS, nobody_left=share), seed=3):
        if not any(f"{name} left" in line for name in example.question.split() for line in example.story):
            assert example.question_type == "true_belief"
            stayed[example.depth] += 1
    assert [stayed[1], stayed[2]] == [20 * share] * 2


@pytest.mark.parametrize(
    "settings", [BELIEFS | {"nobody_left": -1}, BELIEFS | {"order_pairs": 0.5}, FACTS], ids=["range", "pairs", "exits"]
)
def test_a_share_of_stayers_that_cannot_be_met_is_refused(settings):
    with pytest.raises(InputError, match="nobody_left"):
        StorySettings(**{"nobody_left": 0.5} | settings)
