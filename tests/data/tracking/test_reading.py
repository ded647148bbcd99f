"""The tracker on stories of our own in each benchmark's grammar, and against the labels that it had no part in."""

import json
import random
import re
from collections import Counter
from dataclasses import replace

import pytest

from timehc_trl import Example
from timehc_trl.cli import main
from timehc_trl.data.benchmarks.hitom_hard import read as read_hard
from timehc_trl.data.tracking.grammar import IMPOSSIBLE_EVENT, UNKNOWN_QUESTION, UNKNOWN_SENTENCE
from timehc_trl.data.tracking.reading import (
    AGAINST_LABEL,
    OWN_REASONING,
    WITH_REASONING,
    read_example,
    tracked,
    with_reasoning,
)
from timehc_trl.task.prompts import question_text

TOMI = [
    "Noor entered the loft.",
    "Ivo entered the loft.",
    "Noor hates the rain",
    "The kite is in the tin_case.",
    "Noor exited the loft.",
    "Ivo moved the kite to the sea_chest.",
]
HITOM = [
    "Noor, Ivo and Tam entered the loft.",
    "The kite is in the tin_case.",
    "Noor made no movements and stayed in the loft for 1 minute.",
    "Noor exited the loft.",
    "Ivo moved the kite to the sea_chest.",
    "Ivo exited the loft.",
    "Tam moved the kite to the hat_box.",
    "Tam exited the loft.",
    "Noor, Ivo and Tam entered the waiting_room.",
]
LIE = "Ivo publicly claimed that kite is in the oil_drum."
RETURN = ["Ivo and Noor entered the loft.", "The yarn is in the oil_drum."]
WATCHED = " While this action was happening, Tam witnessed this action in secret (and only this action)."
DISTRACTED = (
    " While this action was happening, Ivo got distracted and did not realize what happened, without anyone noticing"
    " the brief lack of attention, and going back to paying attention immediately after the action was finished."
)
EXPLORE = [
    "Noor entered the sail loft.",
    "Ivo entered the sail loft.",
    "Noor moved the small, red kite to the tin case, which is also located in the sail loft.",
]
MOVE = "Noor moved the small, red kite to the sea chest, which is also located in the sail loft."
TALK = "Noor told out loud about the tides."
SEARCH = "will search for the small, red kite?"
KNOWS = "belief on tides? (knows about it / does not know about it)"


def example(story, question, answer="?", **fields):
    return Example(id="a", story=story, question=question, answer=answer, **fields)


@pytest.mark.parametrize(
    ("story", "question", "answer"),
    [
        (TOMI, "Where was the kite at the beginning?", "tin_case"),
        (TOMI, "Where is the kite really?", "sea_chest"),
        (TOMI, "Where will Noor look for the kite?", "tin_case"),
        (TOMI, "Where does Ivo think that Noor searches for the kite?", "tin_case"),
        ([*TOMI, "Noor entered the loft."], "Where will Noor look for the kite?", "sea_chest"),
        ([*TOMI, "Noor entered the yard."], "Where will Noor look for the kite?", "tin_case"),
        (
            [*TOMI, "Ivo exited the loft.", "Noor entered the loft."],
            "Where does Noor think that Ivo searches for the kite?",
            "tin_case",
        ),
        (HITOM, "Where does Tam think Ivo thinks the kite is?", "sea_chest"),
        (HITOM, "Where did Tam, Ivo and Noor last see the kite together?", "tin_case"),
        ([*HITOM, LIE], "Where is the kite really?", "hat_box"),
        ([*HITOM, LIE], "Where does Noor really think the kite is?", "oil_drum"),
        ([*HITOM, LIE], "Where does Tam really think the kite is?", "hat_box"),
        ([*HITOM, LIE], "Where does Ivo really think the kite is?", "sea_chest"),
        ([*HITOM, LIE], "Where does Ivo think Tam thinks the kite is?", "oil_drum"),
        ([*HITOM, LIE], "Where does Tam think Ivo thinks the kite is?", "sea_chest"),
        ([*HITOM, LIE], "Where does Noor think Ivo thinks Tam thinks the kite is?", "tin_case"),
        ([*HITOM, *RETURN], "Where does Noor think Ivo thinks the kite is?", "hat_box"),
        ([*EXPLORE, MOVE + WATCHED], f"In which container does Tam think that Ivo {SEARCH}", "sea chest"),
        ([*EXPLORE, MOVE + DISTRACTED], "In which container will Ivo search for the small, red kite?", "tin case"),
        ([*EXPLORE, MOVE + DISTRACTED], f"In which container does Noor think that Ivo {SEARCH}", "sea chest"),
        ([*EXPLORE, "Tam entered the sail loft."], "In which room will Tam search for the tin case?", "sail loft"),
        (
            [*EXPLORE, MOVE],
            f"In which container was the small, red kite before {MOVE.split(', which')[0]}?",
            "tin case",
        ),
        ([*EXPLORE, TALK + WATCHED], "Does Tam know about tides? Answer yes or no.", "yes"),
        ([*EXPLORE, TALK + WATCHED], f"What does Noor think about Tam's {KNOWS}", "does not know about it"),
        ([*EXPLORE, TALK + DISTRACTED], "Does Ivo know about tides? Answer yes or no.", "no"),
        ([*EXPLORE, TALK + DISTRACTED], f"What does Noor think about Ivo's {KNOWS}", "knows about it"),
    ],
)
def test_each_rule(story, question, answer):
    result = tracked(example(story, question, answer))
    assert result.tracker_answer == answer
    assert result.reasoning and result.surface_reasoning


def test_the_reasoning_repeats_every_event_with_the_answer_so_far():
    result = tracked(example([*HITOM, LIE], "Where does Noor really think the kite is?", "oil_drum"))
    assert result.reasoning.splitlines() == [
        "Named: Noor 1: Noor. Ivo no. Tam no. Follow 1: Noor. First: Noor. Object: kite.",
        "1 Noor, Ivo and Tam entered the loft. Noor here.",
        "2 The kite is in the tin_case. Really: tin_case in loft. Noor here. Now: tin_case.",
        "3 Noor made no movements and stayed in the loft for 1 minute.",
        "4 Noor exited the loft. Noor away.",
        "5 Ivo moved the kite to the sea_chest. Really: sea_chest in loft. Noor away. Still: tin_case.",
        "6 Ivo exited the loft. Ivo away, Noor away.",
        "7 Tam moved the kite to the hat_box. Really: hat_box in loft. Noor away. Still: tin_case.",
        "8 Tam exited the loft. Tam away, Noor away.",
        "9 Noor, Ivo and Tam entered the waiting_room.",
        f"10 {LIE} Noor hearing. First: Noor hearing. Earlier: Ivo away, Noor away. Noor trusts. Now: oil_drum.",
    ]
    assert result.surface_reasoning == result.reasoning.splitlines()[-1]


def test_the_people_of_a_deep_question_are_counted_off_in_the_storys_order():
    result = tracked(example([*HITOM, LIE], "Where does Tam think Noor thinks Ivo thinks the kite is?", "tin_case"))
    first, *_, last = result.reasoning.splitlines()
    assert first == (
        "Named: Noor 1: Noor. Ivo 2: Noor, Ivo. Tam 3: Noor, Ivo, Tam. Follow 3: Noor, Ivo, Tam. First: Tam."
        " Object: kite."
    )
    assert last == f"10 {LIE} Noor hearing, Ivo speaking, Tam also hearing. Still: tin_case."


@pytest.mark.parametrize("source", ["hitom", "hitom_hard"])
def test_each_step_of_hitoms_reasoning_follows_from_what_is_written_before_it(releases, source):
    rows = read_hard({}).all() if source == "hitom_hard" else releases[source].rows.all()
    for row in filter(lambda row: row.reasoning, with_reasoning(rows)[0]):
        lines = row.reasoning.splitlines()[1:] if row.depth else []
        for number, line in enumerate(lines):
            if re.search("(Now|Still): ", line):
                against = "also hearing|not hearing|doubts" if "First: " in line or "hearing" in line else " away"
                is_own_word = re.search(r"(?:^|\. )(\w+) speaking\. First: \1 ", line)
                assert ("Still: " in line) == bool(re.search(against, line) or is_own_word), line
            if back := re.search(r"entered the (\w+)\. (Really: \w+ in (\w+))\. (Same|Other) room", line):
                assert back[2] == re.findall(r"Really: \w+ in \w+", "\n".join(lines[:number]))[-1]
                assert (back[4] == "Same") == (back[1] == back[3])
            if earlier := re.search(r"Earlier: (\w+ away, \w+ (\w+))\.", line):
                speaker = earlier[1].split()[0]
                exits = [past for past in lines[:number] if f" {speaker} exited " in past]
                assert exits[-1].endswith(f"{earlier[1]}.") and ("trusts" in line) == (earlier[2] == "away")


LOOK = "Where will Noor look for the kite?"


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (example([*TOMI, "Noor peeked through the window."], LOOK, "tin_case"), UNKNOWN_SENTENCE),
        (example([*TOMI, "Noor entered the yard and spied."], LOOK, "tin_case"), UNKNOWN_SENTENCE),
        (example([*EXPLORE, "Ivo hid the small, red kite."], "In which room is the tin case now?"), UNKNOWN_SENTENCE),
        (example(TOMI, "Why did Noor leave?", "rain"), UNKNOWN_QUESTION),
        (example([*HITOM, "Ivo moved the kite to the oil_drum."], "Where is the kite really?"), IMPOSSIBLE_EVENT),
        (example(TOMI, "Where will Edda look for the kite?", "tin_case"), "the story does not settle the answer"),
        (example(TOMI, LOOK, "sea_chest"), AGAINST_LABEL),
        (example(TOMI, LOOK, ["tin_case", "sea_chest"]), AGAINST_LABEL),
        (example(TOMI, LOOK, "tin_case", reasoning="Mine."), OWN_REASONING),
    ],
)
def test_it_never_guesses_and_counts_what_it_leaves(row, reason):
    (result,), counts = with_reasoning([row])
    assert counts == {reason: 1}
    assert replace(result, tracker_answer="") == row


def test_convert_reads_a_users_stories_as_they_are_typed(tmp_path, capsys):
    numbered = "\n".join(f"{number} {line}".replace("_", " ") for number, line in enumerate(TOMI, 1))
    rows = [(numbered, LOOK, "The tin case"), ("It rained.", "Why?", "clouds")]
    file = tmp_path / "mine.json"
    file.write_text(json.dumps([dict(zip(("story", "question", "answer"), row, strict=True)) for row in rows]))
    main(["data", "convert", str(file), "--with_reasoning"])
    printed, notes = capsys.readouterr()
    first, second = map(json.loads, printed.splitlines())
    assert first["reasoning"].endswith("Noor away. Still: tin case.") and first["tracker_answer"] == "The tin case"
    assert "reasoning" not in second
    assert "1 of 2 rows got the tracker's reasoning" in notes


@pytest.mark.parametrize(
    ("source", "pool", "agrees", "disagrees"),
    [
        ("tomi", "test", 5530, 464),
        ("hitom", None, 583, 17),
        ("hitom_fresh", None, 600, 0),
        # Two more rows ask one question, "before" an event that happens twice, and have a label for each time.
        ("exploretom", None, 11960, 4),
    ],
)
def test_agreement_with_the_published_labels(releases, source, pool, agrees, disagrees):
    rows = releases[source].rows
    results, counts = with_reasoning(rows.pools[pool] if pool else rows.all())
    assert (counts[WITH_REASONING], counts.get(AGAINST_LABEL, 0)) == (agrees, disagrees)
    assert counts.keys() <= {WITH_REASONING, AGAINST_LABEL, UNKNOWN_QUESTION}
    assert all(bool(row.reasoning) == (row.tracker_answer == row.answer) for row in results)


@pytest.mark.parametrize("source", ["tomi", "hitom", "exploretom"])
def test_the_reasoning_skips_no_sentence_and_its_answer_changes_only_where_it_says_so(releases, source):
    rows, _ = with_reasoning(random.Random(1).sample(releases[source].rows.all(), 300))
    for row in filter(lambda row: row.reasoning, rows):
        lines = row.reasoning.splitlines()[1:]
        assert len(lines) == len(row.story) or re.search("beginning|before", row.question)
        shown = question_text(row, number_lines=True).splitlines()[1:]
        assert all(line.startswith(sentence) for line, sentence in zip(lines, shown, strict=False))
        believed = "does not know" if "Topic:" in row.reasoning else "unknown"
        for word, stated in re.findall(r"(Now|Still): (.*)\.$", row.reasoning, re.MULTILINE):
            assert word == "Now" or stated == believed
            believed = stated
        assert "Topic:" in row.reasoning or believed == row.answer


def test_hitoms_disagreements_are_all_deep(releases):
    results, _ = with_reasoning(releases["hitom"].rows.all())
    assert Counter(row.depth for row in results if not row.reasoning) == {2: 5, 3: 5, 4: 7}


@pytest.mark.parametrize("source", ["tomi", "hitom", "exploretom"])
def test_what_is_read_is_written_back_as_published(releases, source):
    rows, _ = with_reasoning(random.Random(0).sample(releases[source].rows.all(), 400))
    for row in filter(lambda row: row.reasoning, rows):
        grammar, events, question = read_example(row)
        written = [grammar.write_event(event) for event in events]
        assert [line.replace(".", "") for line in written] == [line.replace(".", "") for line in row.story]
        assert grammar.write_question(question, events) == row.question
