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
