import os
import random
import re
import subprocess
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import pytest

from tests.data.stories.reading import (
    EVERY_CONTAINER,
    EVERY_ITEM,
    EVERY_NAME,
    answer_from,
    read_events,
    read_news,
    read_question,
    words_in,
)
from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.data.stories.generator import StoryGenerator
from timehc_trl.data.stories.settings import EVENT_KINDS
from timehc_trl.data.stories.vocabulary import COMMON, HELD_BACK
from timehc_trl.errors import InputError
from timehc_trl.task.prompts import question_text

DEFAULT = StorySettings()
EASY = StorySettings(
    people=2, rooms=1, containers=3, choices=3, min_events=4, max_events=6, max_depth=0, event_kinds=["moves"]
)
EASY_BELIEFS = replace(EASY, max_depth=1, min_events=7, max_events=10, event_kinds=["moves", "exits"])
OPEN = replace(EASY, choices=0)
LARGE = StorySettings(people=8, rooms=3, objects=5, containers=5, min_events=40, max_events=50)
# So few stories exist that splits would collide by chance.
TINY = replace(EASY, people=1, objects=1, containers=2, choices=2, min_events=2, max_events=2, order_pairs=0)
PRESETS = {"default": DEFAULT, "easy": EASY, "easy beliefs": EASY_BELIEFS, "open": OPEN, "large": LARGE}

ignores_imbalance = pytest.mark.filterwarnings("ignore:these settings could not be balanced")


@cache
def generated(settings, split="train"):
    generator = StoryGenerator(settings, 0, split)
    return list(generator.examples(200 * len(settings.depths))), generator.shortcut_scores()


def options_of(example):
    return example.choices or example.candidates


def check(examples, settings):
    """What must hold of any generated set, judged from its text."""
    stories = defaultdict(list)
    for example in examples:
        item, minds = read_question(example.question)
        news = read_news(example.story)
        assert example.answer == answer_from(news, item, minds)
        assert example.depth == len(set(minds)) == len(minds)
        believed = "true_belief" if example.answer == answer_from(news, item, []) else "false_belief"
        assert example.question_type == (believed if minds else "fact")
        assert settings.min_events <= len(example.story) <= settings.max_events
        assert len(example.choices) == settings.choices
        assert bool(example.candidates) != bool(example.choices)
        options = options_of(example)
        assert example.answer in options
        assert len(set(options)) == len(options) > 1
        assert set(options) <= set(words_in(" ".join(example.story), EVERY_CONTAINER))
        held = [event for event in read_events(example.story) if event["action"] in ("place", "move", "watched_move")]
        assert set(options) <= {event["container"] for event in held if event["item"] == item}
        stories[example.story_id].append(example)
    assert len({example.id for example in examples}) == len(examples)
    for first, *others in stories.values():
        assert len(others) == first.order_pair
        for second in others:
            assert sorted(first.story) == sorted(second.story)
            assert first.answer != second.answer
            told_alike = replace(second, id=first.id, story=first.story, question_type=first.question_type)
            assert replace(told_alike, answer=first.answer) == first


@pytest.mark.parametrize("name", PRESETS)
def test_labels_and_order_pairs_follow_from_the_text(name):
    check(generated(PRESETS[name])[0], PRESETS[name])


def test_held_back_wordings_mean_the_same():
    check(generated(DEFAULT, "test")[0], DEFAULT)


def test_any_settings_give_sound_examples_or_a_refusal(monkeypatch):
    monkeypatch.setattr("timehc_trl.data.stories.generator._MOST_PLOTS", 100)
    draw, sound = random.Random(0), 0
    for seed in range(400):
        events, depth = draw.randint(1, 16), draw.randint(0, 4)
        try:
            settings = StorySettings(
                people=draw.randint(1, 12),
                rooms=draw.choice([1, 1, 2, 4]),
                objects=draw.randint(1, 8),
                containers=draw.randint(2, 8),
                min_events=events,
                max_events=events + draw.randint(0, 8),
                min_depth=draw.randint(0, depth),
                max_depth=depth,
                event_kinds=[kind for kind in EVENT_KINDS if draw.random() < 0.6],
                choices=draw.choice([0, 2, 3, 4]),
                order_pairs=draw.choice([0, 0.5, 1]),
            )
            examples = list(generate_examples(7, settings, seed=seed, split=draw.choice(["train", "test"])))
        except InputError:
            continue
        assert len(examples) == 7
        check(examples, settings)
        sound += 1
    assert sound > 40


def scores_from_text(examples):
    right = Counter()
    for example in examples:
        options, (item, _) = options_of(example), read_question(example.question)
        named = words_in(" ".join(example.story), options)
        with_item = words_in(" ".join(unit for unit in example.story if words_in(unit, {item})), options)
        most = [option for option in options if named.count(option) == max(map(named.count, options))]
        picks = {
            "chance": options,
            "first place": named[:1],
            "last place": named[-1:],
            "most mentioned": most,
            "object's first place": with_item[:1],
            "object's last place": with_item[-1:],
            "any place of the object": set(with_item),
        }
        right.update({rule: (example.answer in each) / len(each) / len(examples) for rule, each in picks.items()})
    return right


@pytest.mark.parametrize(("name", "split"), [*((name, "train") for name in PRESETS), ("default", "test")])
def test_shortcuts_score_near_chance_at_every_depth_and_are_reported_truly(name, split):
    settings = PRESETS[name]
    examples, reported = generated(settings, split)
    for depth in settings.depths:
        at_depth = [example for example in examples if example.depth == depth]
        scores = scores_from_text(at_depth)
        assert {rule: reported[depth][rule] for rule in scores} == pytest.approx(scores)
        balanced = ["first place", "last place", "most mentioned", "object's first place"]
        for rule in balanced + ["object's last place"] * (name == "default"):
            assert scores[rule] == pytest.approx(scores["chance"], abs=0.05), (depth, rule)
        positions = Counter(options_of(example).index(example.answer) for example in at_depth)
        assert max(positions.values()) / len(at_depth) == pytest.approx(scores["chance"], abs=0.05)


def test_settings_that_cannot_be_balanced_warn():
    with pytest.warns(UserWarning) as caught:
        list(generate_examples(200, TINY))
    assert any('at depth 0, "last place" scores 100% where chance is 50%' in str(each.message) for each in caught)


@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_depths_and_the_share_of_pairs_are_as_asked(share):
    examples = list(generate_examples(120, StorySettings(min_depth=1, max_depth=3, order_pairs=share)))
    for depth in (1, 2, 3):
        paired = [example.order_pair for example in examples if example.depth == depth]
        assert len(paired) == pytest.approx(40, abs=2)
        assert sum(paired) / len(paired) == pytest.approx(share, abs=0.06)


@pytest.mark.parametrize("count", range(5))
def test_the_count_is_exact_and_leaves_no_half_pair(count):
    settings = StorySettings(order_pairs=1)
    examples = list(generate_examples(count, settings))
    assert len(examples) == count
    check(examples, settings)


def test_the_seed_alone_decides_the_examples():
    program = "from timehc_trl.data.stories import *; print(list(generate_examples(40, seed=3)))"
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    printed = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True).stdout
    assert printed.strip() == str(list(generate_examples(40, seed=3))) != str(list(generate_examples(40, seed=4)))


@ignores_imbalance
def test_splits_share_no_story_whatever_their_seeds(monkeypatch):
    few = replace(COMMON, people=COMMON.people[:2], items=COMMON.items[:4], containers=COMMON.containers[:6])
    monkeypatch.setattr("timehc_trl.data.stories.generator.COMMON", few)
    settings = replace(TINY, hold_back=False)
    train, validation, test = (
        {tuple(sorted(example.story)) for example in generate_examples(100, settings, seed=seed, split=split)}
        for seed, split in enumerate(["train", "validation", "test"])
    )
    assert len(train | validation | test) == 300
    with pytest.raises(InputError, match="ran out of new stories"):
        list(generate_examples(1000, settings))


def test_the_test_split_alone_has_the_held_back_words():
    def seen(examples):
        units = [unit for example in examples for unit in [*example.story, example.question]]
        names = EVERY_NAME | EVERY_ITEM | EVERY_CONTAINER | set(COMMON.rooms + HELD_BACK.rooms)
        wordings = {re.sub(r"\w+", lambda word: "_" if word[0] in names else word[0], unit) for unit in units}
        return set(words_in(" ".join(units), names)) | wordings

    train = seen(generated(DEFAULT)[0])
    assert not train & seen(generated(DEFAULT, "test")[0])
    assert seen(generate_examples(20, split="validation")) <= train
    assert seen(generate_examples(20, StorySettings(hold_back=False), split="test")) <= train


@pytest.mark.parametrize("vocabulary", [COMMON, HELD_BACK])
def test_the_vocabulary_covers_the_limits_and_hides_no_container_in_another_word(vocabulary):
    parts = [vocabulary.people, vocabulary.rooms, vocabulary.items, vocabulary.containers]
    assert all(len(set(part)) == len(part) >= most for part, most in zip(parts, [12, 4, 8, 16], strict=True))
    everything = f"{vocabulary} {generated(DEFAULT)[0][4].rules}".lower()
    assert [container for container in vocabulary.containers if everything.count(container) > 1] == []


@pytest.mark.parametrize(
    ("kinds", "actions"),
    [
        (["moves"], {"place", "move"}),
        (["moves", "distractors"], {"place", "move", "distract"}),
        (["moves", "private_talk"], {"gather", "place", "move", "tell"}),
        (["moves", "public_talk"], {"gather", "place", "move", "announce"}),
        (["moves", "exits", "secret_watching"], {"gather", "place", "move", "enter", "leave", "watched_move"}),
    ],
)
def test_only_the_chosen_kinds_of_event_happen(kinds, actions):
    settings = replace(EASY, event_kinds=kinds, max_events=10, order_pairs=0)
    examples = generate_examples(40, settings)
    assert {event["action"] for example in examples for event in read_events(example.story)} == actions


def test_the_prompt_states_only_the_rules_in_play():
    def rules(settings):
        return {example.depth: example.rules for example in generated(settings)[0]}

    easy, default = rules(EASY_BELIEFS), rules(DEFAULT)
    assert easy[0] == ""
    assert "believe what they last saw." in easy[1]
    assert not re.search("talk|secret|another", easy[1], re.IGNORECASE)
    assert default[0] == "What people say may be false."
    assert all(word in default[1] for word in ["Private talk", "out loud", "secret watcher"])
    assert "another's belief" in default[2] and "another's belief" not in default[1]


def test_easy_stories_are_short():
    assert max(len(re.findall(r"\w+|[^\w ]", question_text(example))) for example in generated(EASY)[0]) < 90


def test_settings_that_no_story_meets_end_in_an_error():
    one_move = replace(TINY, order_pairs=1)
    with pytest.raises(InputError, match=r"order pair of depth 0.*set order_pairs to 0"):
        next(generate_examples(2, one_move))


@pytest.mark.parametrize("arguments", [{"count": -1}, {"count": 2.5}, {"count": 1, "split": "dev"}])
def test_bad_arguments_are_refused_at_the_call(arguments):
    with pytest.raises(InputError, match="it must be"):
        generate_examples(**arguments)


def test_a_seed_keeps_its_stories():
    """People publish scores on a seed's test set, so a change here must be announced."""
    assert [example.id for example in generate_examples(200, split="test")][-1] == "generated-1ffb7f7792284d09-0"
