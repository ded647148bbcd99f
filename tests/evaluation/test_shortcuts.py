from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from timehc_trl import Example, StorySettings, generate_examples
from timehc_trl.data.benchmarks.reading import read_benchmark
from timehc_trl.evaluation.shortcuts import PER_SOURCE, Baselines

STORY = [
    "The plum is in the red_tin.",
    "The brass key is in the blue_jar.",
    "Noor moved the brass key to the old_blue_jar.",
    "Noor moved the brass key to the Tall Vase",
    "Ivo moved the plum to the basket.",
]
PLACES = ["basket", "tall_vase", "old_blue_jar", "blue_jar", "red_tin"]


def shortcut_scores(examples):
    return Baselines(examples).scores(np.arange(len(examples)))


def best_shortcut(examples):
    return Baselines(examples).best(np.arange(len(examples)))


def asked(answer, question="Where will Ivo look for the brass key?", **fields):
    return Example(**{"id": "q", "story": STORY, "question": question, "answer": answer} | fields)


@pytest.mark.parametrize("offered", ["choices", "candidates"])
def test_places_are_those_of_the_thing_asked_about(offered):
    first, last = (shortcut_scores([asked(answer, **{offered: PLACES})]) for answer in ("blue_jar", "tall_vase"))
    assert (first["first place"], first["last place"], last["first place"], last["last place"]) == (1, 0, 0, 1)


def test_a_place_is_not_found_inside_a_longer_word_or_name():
    story = ["The key is in the tinfoil.", "The key is in the jar.", "The key is in the old jar."]
    scores = shortcut_scores([asked("old jar", "Where is the key?", story=story, choices=["tin", "jar", "old jar"])])
    assert scores["last place"] == 1
    assert shortcut_scores([asked("jar", story=story, choices=["tin", "jar"])])["first place"] == 1


def test_mentions_are_counted_beside_the_thing_asked_about_and_by_whole_names():
    story = [f"The {thing} is in the {place}." for thing, place in [("key", "old jar"), ("plum", "jar")] * 2]
    story += ["The key is in the jar.", "The key is in the tin.", "The key is in the tin."]
    places = ["jar", "old jar", "tin", "box"]
    scores = [shortcut_scores([asked(place, "Where is the key?", story=story, choices=places)]) for place in places]
    assert [each["most mentioned place"] for each in scores] == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("share", [0, 1])
def test_the_cue_that_the_generator_plants_is_a_shortcut(share):
    facts = {"rooms": 1, "objects": 1, "choices": 0, "max_depth": 0, "event_kinds": ["moves", "distractors"]}
    examples = list(generate_examples(30, StorySettings(**facts, order_pairs=0, terse=True, planted_cue=share)))
    assert shortcut_scores(examples)["most mentioned place"] == share


def test_the_fixed_rules_read_the_question():
    examples = [
        asked("blue_jar", "Where was the brass key at the beginning?", candidates=PLACES),
        asked("tall_vase", candidates=PLACES),
        asked("yes", "Does Ivo know?", candidates=["no", "yes"]),
        asked("does not know about it", "And Noor?", candidates=["knows about it", "does not know about it"]),
    ]
    assert shortcut_scores(examples)["first or last place"] == (1 + 1 + 0.5 + 0.5) / 4
    assert best_shortcut(examples) == ("yes, unaware or place", 1)


def test_a_rule_about_people_does_not_guess_at_a_question_that_names_nobody():
    fact = asked("blue_jar", "Where was the brass key at the beginning?", candidates=PLACES)
    story = [*STORY[:3], "Ivo left the room.", *STORY[3:]]
    belief = asked("old_blue_jar", story=story, candidates=PLACES)
    assert best_shortcut([fact, belief]) == ("place when the first of them left", 1)


def test_ties_in_length_are_split_and_letters_are_counted():
    examples = [asked("ab", choices=["wxyz", "ab", "cd"]), asked("long", choices=["a", "long", "bc"])]
    assert shortcut_scores(examples) == {
        "majority label": 0.5,
        "always B": 1,
        "shortest option": 0.25,
        "longest option": 0.5,
    }


def test_open_questions_have_only_the_majority_label():
    assert shortcut_scores([asked("Yes"), asked("yes."), asked("+"), asked("-")]) == {"majority label": 0.5}


def test_each_source_gets_its_own_rule():
    firsts = [asked("blue_jar", candidates=PLACES), asked("red_tin", "Where is the plum?", candidates=PLACES)]
    others = [asked(answer, source="other") for answer in ("no", "no", "no", "yes")]
    assert best_shortcut(firsts + others) == (PER_SOURCE, 5 / 6)


@pytest.fixture(scope="module")
def pools(benchmark_files):
    return cache(lambda source: read_benchmark(source, benchmark_files).rows.pools)


# The scores were first worked out from the publishers' files by separate code, with a rule written for each benchmark.
@pytest.mark.parametrize(
    ("source", "pool", "subset", "rule", "points", "within"),
    [
        ("tomi", "test", {}, "first or last place", 84.1, 0.05),
        ("tomi", "test", {}, "last place", 67.4, 0.05),
        ("exploretom", "train", {}, "yes, unaware or place", 77.4, 0.5),
        ("hitom", "test", {"depth": 3}, "first place", 51.7, 0.05),
        ("hitom", "test", {"depth": 4}, "first place", 54.2, 0.05),
        ("hitom", "test", {"depth": 3}, "the story's depth-2 label", 69.2, 0.05),
        ("hitom", "test", {"depth": 4}, "the story's depth-2 label", 64.2, 0.05),
        ("hitom", "test", {"depth": 3}, "place when the first of them left", 95.8, 0.05),
        # All but the seven labels that the story contradicts.
        ("hitom", "test", {"depth": 4}, "place when the first of them left", 94.2, 0.05),
        ("hitom_fresh", "test", {"depth": 4}, "place when the first of them left", 100, 0.05),
        # Facts and beliefs together.
        ("hitom_fresh", "test", {}, "place when the first of them left", 86.8, 0.05),
        ("simpletom", "test", {"task": "behavior"}, "shortest option", 90.5, 0.05),
        ("opentom", "test", {"question_type": "location_coarse", "depth": 1}, "majority label", 71.2, 0.05),
        ("opentom", "test", {"question_type": "location_coarse", "depth": 2}, "majority label", 61.6, 0.05),
        ("opentom", "test", {"task": "attitude"}, "majority label", 35.4, 0.05),
        ("tombench", "train", {}, "always B", 33.8, 0.05),
        ("socialiqa", "test", {}, "longest option", 35.6, 0.05),
    ],
)
def test_known_scores_on_the_real_benchmarks(pools, source, pool, subset, rule, points, within):
    examples = [each for each in pools(source)[pool] if subset.items() <= vars(each).items()]
    assert 100 * shortcut_scores(examples)[rule] == pytest.approx(points, abs=within)


def test_on_bigtom_a_negation_gives_the_forward_tasks_away(pools):
    for task, points in {"forward_belief": 0.965, "forward_action": 0.7025, "backward_belief": 0.5025}.items():
        examples = [each for each in pools("bigtom")["test"] if each.task == task]
        assert best_shortcut(examples) == ("old state if negated", pytest.approx(points))


def test_on_tombench_the_first_option_that_the_story_names_beats_every_letter(pools):
    assert best_shortcut(pools("tombench")["train"]) == ("first place", pytest.approx(0.386, abs=0.0005))


@pytest.mark.parametrize("depth", [3, 4])
def test_every_rule_is_near_chance_on_the_hard_test(depth):
    examples = [example for example in read_benchmark("hitom_hard").rows.pools["test"] if example.depth == depth]
    scores = shortcut_scores(examples)
    for rule in ("first place", "last place", "place when the first of them left", "the story's depth-2 label"):
        assert scores[rule] == pytest.approx(1 / 5, abs=0.02), rule
    assert max(scores.values()) < 0.27


def test_a_guess_at_a_set_takes_or_leaves_each_option():
    example = Example(id="a", story=["Ann left."], question="Who?", choices=["Ann", "Bo", "Cy"], answer=["Ann", "Bo"])
    assert shortcut_scores([example, replace(example, id="b", answer=["Cy"])]) == {"majority label": 0.5}
    assert Baselines([example]).chance(np.arange(1)) == 1 / 8
