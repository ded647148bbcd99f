import re
from dataclasses import replace
from typing import get_args

import pytest

from tests.data.stories.reading import answer_from, read_events, read_news, read_question
from timehc_trl.cli import main
from timehc_trl.data.loading import load_examples
from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.data.tracking.world import Action
from timehc_trl.errors import InputError

DEFAULT = StorySettings(with_reasoning=True)
TERSE = replace(
    DEFAULT,
    **{"terse": True, "hold_back": False, "people": 3, "rooms": 1, "objects": 1, "choices": 0, "max_depth": 2},
    **{"min_events": 6, "max_events": 7, "event_kinds": ["moves", "exits"]},
)

pytestmark = pytest.mark.filterwarnings("ignore:these settings could not be balanced")


def part_of(person, story, item):
    """What the story's last event is to `person`, worked out from the text alone."""
    events = read_events(story)
    last = events[-1]
    if last.get("item") == item and last["action"] in ("tell", "announce"):
        heard = person in read_news(story)[-1]["present"]
        return "speaking" if person == last["person"] else "hearing" if heard else "not hearing"
    if last.get("item") == item and last.get("other") == person:
        return "watching"
    home = next(each["room"] for each in events if each["action"] == "place" and each["item"] == item)
    moves = [each for each in events if each["action"] in ("enter", "leave") and each["person"] == person]
    where = (moves or events[:1])[-1]
    return "here" if where["action"] != "leave" and where["room"] == (home or events[0]["room"]) else "away"


@pytest.mark.parametrize("split", ["train", "test"])
def test_accounts_agree_with_a_reader_of_the_text_at_every_event(split):
    examples = list(generate_examples(150, replace(DEFAULT, objects=3), split=split))
    for example in examples:
        (item, minds), events = read_question(example.question), read_events(example.story)
        moves = [at for at, each in enumerate(events) if each.get("item") == item and "mov" in each["action"]]
        placed = next(at for at, each in enumerate(events) if each.get("item") == item)
        lines = []
        for end in range(placed + 1, len(events) + 1):
            told = example.story[:end]
            who = ", ".join(f"{person} {part_of(person, told, item)}" for person in minds) or "Now"
            lines.append(f"{told[-1]} {who}: {answer_from(read_news(told), item, minds) or 'unknown'}.")
        assert example.reasoning.splitlines() == lines
        assert lines[-1].endswith(f": {example.answer}.")

        last = [placed, *moves][-1]
        saw = {person: part_of(person, example.story[: last + 1], item) != "away" for person in minds}
        glance = [f"{person} {'saw' if seen else 'missed'} that." for person, seen in saw.items()]
        assert example.surface_reasoning == " ".join(
            [f"The {item} ended up in the {events[last]['container']}.", *glance]
        )
    assert {each["action"] for example in examples for each in read_events(example.story)} == set(get_args(Action))
    assert {example.depth for example in examples} == set(DEFAULT.depths)


@pytest.mark.parametrize("settings", [DEFAULT, TERSE], ids=["default", "terse"])
def test_accounts_change_no_story(settings):
    plain = generate_examples(40, replace(settings, with_reasoning=False), seed=3)
    assert [
        replace(each, reasoning="", surface_reasoning="") for each in generate_examples(40, settings, seed=3)
    ] == list(plain)


def test_terse_splits_share_their_words_and_no_story():
    splits = [list(generate_examples(300, TERSE, split=split)) for split in ("train", "validation", "test")]
    words = [{word for each in split for word in re.findall(r"\w+", " ".join(each.story))} for split in splits]
    stories = [{tuple(sorted(each.story)) for each in split} for split in splits]
    assert words[0] == words[1] == words[2]
    assert len(set.union(*stories)) == sum(map(len, stories))
    for example in splits[2]:
        story = [example.story[0].replace("Everyone", "Adam, Hana and Omar"), *example.story[1:]]
        assert answer_from(read_news(story), *read_question(example.question)) == example.answer


def test_terse_stories_that_run_out_say_so():
    few = replace(TERSE, people=1, containers=2, max_depth=0, min_events=3, max_events=3, order_pairs=0)
    with pytest.raises(InputError, match="ran out of new stories"):
        list(generate_examples(100, few))


def test_the_command_stores_both_accounts(tmp_path):
    main(["data", "generate", "--count", "10", "--with_reasoning", "--output_file", str(tmp_path / "a.jsonl")])
    assert load_examples(tmp_path / "a.jsonl") == list(generate_examples(10, DEFAULT))
