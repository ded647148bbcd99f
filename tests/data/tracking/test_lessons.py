import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from tests.data.tracking.test_reading import HITOM, LOOK, TOMI, example
from timehc_trl.data import preparing
from timehc_trl.data.benchmarks.reading import read_benchmark
from timehc_trl.data.loading import load_examples
from timehc_trl.data.tracking.lessons import LESSON, LessonMaker
from timehc_trl.data.tracking.reading import with_reasoning
from timehc_trl.data.tracking.wordings import FOR_LESSONS, HELD_BACK

SOURCES = ["tomi", "hitom", "exploretom"]


def renamed(story):
    return [line.replace("Noor", "Edda").replace("loft", "barn").replace("hates", "likes") for line in story]


def test_a_held_out_story_feeds_no_lesson_under_any_names():
    other = replace(example([*TOMI, "Noor entered the loft."], LOOK), story_id="b")
    held_out = replace(example(renamed(TOMI), "Where is the kite really?"), story_id="c")
    maker = LessonMaker([example(TOMI, LOOK), other], [held_out], seed=0)
    assert (maker.stories_used, maker.stories_held_out) == (1, 1)
    assert {len(lesson.story) for lesson in maker.lessons(20)} == {len(other.story)}
    assert LessonMaker([example(TOMI, LOOK)], [held_out], seed=0).lessons(20) == []


def test_where_stories_are_shared_no_lesson_asks_about_a_tested_group():
    story = [line.replace("Ivo and Tam", "Ivo, Tam and Wren") for line in HITOM]
    training = example(story, "Where is the kite really?")
    tested = example(story, "Where does Tam think Noor thinks Ivo thinks the kite is?")
    groups = set()
    for lesson in LessonMaker([training], [tested], seed=0, shares_stories=True).lessons(60):
        people = re.findall("Noor|Ivo|Tam|Wren", lesson.story[0])
        groups.add(frozenset(place for place, person in enumerate(people) if person in lesson.question))
    assert {group for group in groups if len(group) == 3} == set(map(frozenset, [(0, 1, 3), (0, 2, 3), (1, 2, 3)]))


def test_the_seed_alone_decides_the_lessons():
    def lessons(seed):
        return LessonMaker([example(HITOM, "Where is the kite really?")], [], seed).lessons(5)

    assert lessons(1) == lessons(1) != lessons(2)


def test_no_held_back_wording_or_verb_is_in_a_lesson():
    def words(wordings):
        templates = [*wordings.events.values(), *wordings.questions.values()]
        return [set(re.findall(r"[a-z]+", template.lower())) for group in templates for template in group]

    taught = set().union(*words(FOR_LESSONS))
    assert all(held_back - taught for held_back in words(HELD_BACK))


@pytest.fixture(scope="module")
def prepared(releases, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lessons")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparing, "read_benchmark", lambda name, _: releases[name])
        manifest = preparing.prepare(folder, sources=SOURCES, with_reasoning=True, lessons=80, validation_rows=50)
    return manifest, load_examples(folder), load_examples(folder, split="validation")


def test_lessons_join_the_papers_rows(prepared):
    manifest, train, validation = prepared
    assert Counter(row.source for row in train if row.task != LESSON) == {"tomi": 800, "hitom": 360, "exploretom": 2000}
    assert Counter(row.source for row in validation) == {"tomi": 50, "exploretom": 50}
    lessons = Counter(row.source for row in train if row.task == LESSON)
    assert lessons == {source: manifest["sources"][source]["lessons"]["questions"] for source in SOURCES}
    assert manifest["sources"]["tomi"]["lessons"]["stories_like_a_held_out_one"] > 100
    assert max(row.depth for row in train) == 2
    assert len({row.id for row in train}) == len(train)


@pytest.mark.parametrize("source", SOURCES)
def test_a_lesson_in_the_published_wording_reads_back_to_its_label(prepared, source):
    lessons = [row for row in prepared[1] if row.task == LESSON and row.source == source]
    results, _ = with_reasoning(replace(row, reasoning="", surface_reasoning="", tracker_answer="") for row in lessons)
    read = [(lesson, result) for lesson, result in zip(lessons, results, strict=True) if result.tracker_answer]
    assert 0.3 < len(read) / len(lessons) < 0.7
    assert all(result.tracker_answer == lesson.answer for lesson, result in read)
    assert all(lesson.answer in lesson.choices for lesson in lessons if lesson.choices)


def test_the_reasoning_quotes_the_story_that_the_model_reads(prepared):
    for lesson in random.Random(0).sample([row for row in prepared[1] if row.task == LESSON], 300):
        sentences = tuple(line.partition(". While")[0].rstrip(".") for line in lesson.story)
        for number, line in enumerate(lesson.reasoning.splitlines()[1:], 1):
            assert line.startswith(f"{number} {sentences[number - 1]}")


@pytest.mark.parametrize(("source", "original"), [("tomi_reworded", "tomi"), ("hitom_reworded", "hitom_fresh")])
def test_a_reworded_test_keeps_the_sound_labels_and_none_of_the_wording(releases, source, original):
    originals = {row.id.partition("-")[2]: row for row in releases[original].rows.pools["test"]}
    rows = releases[source].rows.all()
    assert len(rows) == {"tomi": 5530, "hitom_fresh": 600}[original]
    for row in rows:
        first = originals[row.id.partition("-")[2]]
        assert (row.answer, row.story_id, len(row.story)) == (first.answer, first.story_id, len(first.story))
        assert not re.search("entered|exited|moved|really|think", " ".join([*row.story, row.question]))


def test_the_hard_test_reads_back_to_its_labels_and_validates_on_no_tested_depth():
    pools = read_benchmark("hitom_hard").rows.pools
    assert {pool: {row.depth for row in rows} for pool, rows in pools.items()} == {"test": {3, 4}, "validation": {1, 2}}
    assert with_reasoning([*pools["test"], *pools["validation"]])[1] == {"given reasoning": 480}
    assert len({row.story_id for rows in pools.values() for row in rows}) == 480


def test_no_story_of_the_other_hitom_tests_is_a_training_story_under_other_names(releases):
    others = [*releases["hitom_fresh"].rows.all(), *releases["hitom_hard"].rows.all()]
    maker = LessonMaker(releases["hitom"].rows.pools["train"], others, seed=0)
    assert (maker.stories_used, maker.stories_held_out) == (120, 0)
