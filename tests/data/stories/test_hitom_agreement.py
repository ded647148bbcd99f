"""The tracker against labels that it had no part in."""

import json
import re
from collections import Counter, defaultdict
from itertools import count

import pytest

from timehc_trl.data.tracking.world import Event, World

ASIDE = re.compile(r"\w+ (?:made no movements|likes|dislikes|lost|saw) .*")

# By sample_id. docs/stories.md explains each group.
SEES_ON_RETURN = {127, 222, 236, 238}
LABEL_FROM_ANOTHER_OBJECT = {241, 261, 281, 285}
LABEL_FROM_A_MISSED_SCENE = {292, 296}


def tracked_answer(story, question):
    person, room, item, container = (defaultdict(count().__next__) for _ in range(4))
    world, here = World(people=5), room["before the story"]
    for line in re.findall(r"^\d+ (.*)\.$", story, re.MULTILINE):
        if found := re.fullmatch(r"(.*) entered the (\w+)", line):
            here = room[found[2]]
            for name in re.split(", | and ", found[1]):
                assert world.happen(Event("enter", person[name], room=here)), line
        elif found := re.fullmatch(r"(\w+) exited the (\w+)", line):
            assert world.happen(Event("leave", person[found[1]], room=room[found[2]])), line
        elif found := re.fullmatch(r"(?:The|\w+ moved the) (\w+) (?:is in|to) the (\w+)", line):
            # Not an Event: Hi-ToM says again where an object is, and "moves" it to where it lies. Our stories do not.
            world.show(item[found[1]], container[found[2]], here)
        else:
            assert ASIDE.fullmatch(line), line
    minds = tuple(person[name] for name in re.findall(r"(\w+) (?:really )?thinks?", question))
    believed = world.belief(item[re.search(r"the (\w+)", question)[1]], minds)
    return {number: name for name, number in container.items()}[believed]


@pytest.fixture(scope="module")
def rows(benchmark_files):
    every_row = json.loads((benchmark_files / "hitom" / "Hi-ToM_data.json").read_bytes())["data"]
    return [row for row in every_row if row["prompting_type"] == "CoTP" and not row["deception"]]


@pytest.fixture(scope="module")
def disagreements(rows):
    return [row for row in rows if tracked_answer(row["story"], row["question"]) != row["answer"]]


def test_agrees_with_nine_labels_in_ten_at_each_depth(rows, disagreements):
    asked = Counter(row["question_order"] for row in rows)
    missed = Counter(row["question_order"] for row in disagreements)
    assert asked == dict.fromkeys(range(5), 60)
    assert [asked[depth] - missed[depth] for depth in range(5)] == [60, 56, 59, 59, 56]


def test_disagrees_only_where_the_docs_say(disagreements):
    explained = SEES_ON_RETURN | LABEL_FROM_ANOTHER_OBJECT | LABEL_FROM_A_MISSED_SCENE
    assert {row["sample_id"] for row in disagreements} == explained


def test_four_labels_name_a_container_that_never_held_the_object(rows):
    def held(row):
        item = re.search(r"the (\w+)", row["question"])[1]
        return re.search(rf"\b{item} (?:is in|to) the {row['answer']}\.", row["story"])

    assert {row["sample_id"] for row in rows if not held(row)} == LABEL_FROM_ANOTHER_OBJECT
