import json
import random
from dataclasses import replace

import pytest

from tests.evaluation.made_runs import CUT_OFF, OTHER, RIGHT, THOUGHT, UNPARSED, WRONG, answered, question, scoring
from tests.scripted import ScriptedSampler
from timehc_trl import InputError, evaluate_model
from timehc_trl.evaluation.predictions import elect
from timehc_trl.evaluation.scores import Scorer, summarize


def test_outcomes_modes_and_tokens_are_counted_apart():
    replies = [RIGHT, THOUGHT, f"Well, {RIGHT}", WRONG, UNPARSED, CUT_OFF, CUT_OFF, WRONG]
    predictions = [answered(question(index), reply, tokens=index or None) for index, reply in enumerate(replies)]
    overall = summarize(predictions)["overall"]
    assert overall["outcomes"] == {"correct": 3, "wrong": 2, "unparsed": 1, "cut_off": 2}
    assert overall["modes"] == {"intuitive": 3 / 8, "surface": 0, "deliberate": 1 / 8, "malformed": 4 / 8}
    assert (overall["n"], overall["accuracy"], overall["mean_tokens"]) == (8, 3 / 8, 4)
    assert overall["chance"] == pytest.approx(1 / 3)
    assert overall["shortcut"] == {"rule": "majority label", "accuracy": 1}


def test_groups_by_source_depth_and_task():
    summary = summarize(
        scoring(1, 4, "a", depth=10, task="x")
        + scoring(2, 2, "a", "y", depth=2, task="y")
        + scoring(0, 3, "b", depth=0)
    )
    assert {name: each["accuracy"] for name, each in summary["by_source"].items()} == {"a": 0.5, "b": 0}
    assert [(depth, each["n"]) for depth, each in summary["by_depth"].items()] == [("0", 3), ("2", 2), ("10", 4)]
    assert {source: list(tasks) for source, tasks in summary["by_task"].items()} == {"a": ["x", "y"]}


def test_a_summary_is_strict_json_whatever_the_row_order():
    predictions = [answered(question(index, choices=[]), votes=[RIGHT, WRONG], tokens=None) for index in range(5)]
    summary = summarize(predictions)
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary == summarize(predictions[::-1])
    assert (summary["overall"]["chance"], summary["overall"]["mean_tokens"]) == (None, None)


def test_no_predictions_have_no_accuracy():
    assert summarize([])["overall"] == {"n": 0, "accuracy": None, "final": False}


def test_shared_stories_widen_the_interval_across_sources_too():
    apart = summarize(scoring(20, 20, "a") + scoring(0, 20, "b"))["overall"]
    shared = summarize(scoring(20, 20, "a", story_id="1") + scoring(0, 20, "b", story_id="2"))["overall"]
    assert (apart["stories"], shared["stories"]) == (40, 2)
    assert summarize(scoring(1, 2, "a", story_id="1") + scoring(1, 2, "b", story_id="1"))["overall"]["stories"] == 1
    assert apart["interval"] == pytest.approx([0.352, 0.648], abs=1e-3)
    assert shared["interval"] == pytest.approx([0.095, 0.905], abs=1e-3)


def test_a_pair_needs_both_orders_right_and_both_orders_present():
    halves = [("a", RIGHT), ("a", RIGHT), ("b", RIGHT), ("b", WRONG), ("c", WRONG), ("c", WRONG), ("d", RIGHT)]
    predictions = [
        answered(question(index, story_id=story, order_pair=True), reply) for index, (story, reply) in enumerate(halves)
    ]
    pairs = summarize([*predictions, answered(question("unpaired", story_id="d"))])["overall"]["pairs"]
    assert (pairs["n"], pairs["accuracy"]) == (3, 1 / 3)


def test_the_vote_curve_is_what_each_smaller_election_gives():
    generator = random.Random(0)
    ballots = [generator.choices([RIGHT, WRONG, OTHER, UNPARSED], k=5) for _ in range(200)]
    predictions = [answered(question(index), votes=votes) for index, votes in enumerate(ballots)]
    overall = summarize(predictions)["overall"]
    expected = [(k, sum(elect(each.votes[:k]).correct for each in predictions) / 200, 10 * k) for k in range(1, 6)]
    assert [(each["votes"], each["accuracy"], each["mean_tokens"]) for each in overall["vote_curve"]] == expected
    assert overall["accuracy"] == expected[-1][1]


def test_wait_flips_compare_the_last_stage_with_no_wait():
    stages = [[RIGHT, WRONG, RIGHT], [RIGHT, RIGHT, WRONG], [WRONG, WRONG, RIGHT], [UNPARSED, RIGHT, RIGHT]]
    overall = summarize([answered(question(index), waits=waits) for index, waits in enumerate(stages)])["overall"]
    assert overall["wait_flips"] == {"right_to_wrong": 1, "wrong_to_right": 2}
    assert [(each["waits"], each["accuracy"]) for each in overall["wait_curve"]] == [(0, 0.5), (1, 0.5), (2, 0.75)]


def test_runs_with_other_vote_counts_are_not_pooled():
    with pytest.raises(InputError, match="different numbers of votes"):
        summarize([answered(question(1), votes=[RIGHT] * 2), answered(question(2), votes=[RIGHT] * 3)])


def test_pairs_have_their_own_chance_and_shortcut():
    events = ["Ivo put the key in the jar.", "Noor put the key in the tin."]
    halves = [question(1, story=events, answer="tin"), question(2, story=events[::-1], answer="jar")]
    predictions = [answered(replace(half, story_id="s", order_pair=True)) for half in halves]
    pairs = summarize(predictions)["overall"]["pairs"]
    assert (pairs["accuracy"], pairs["chance"]) == (0, pytest.approx(1 / 9))
    assert pairs["shortcut"] == {"rule": "last place", "accuracy": 1}


def test_a_collapse_is_named_overall_and_in_the_source_that_has_it():
    stuck = [answered(question(f"a{n}", source="a", answer=["jar", "tin"][n % 2]), RIGHT) for n in range(20)]
    sound = [
        answered(question(f"b{n}", source="b", answer=["jar", "tin"][n % 2]), [RIGHT, WRONG][n % 2]) for n in range(20)
    ]
    assert summarize(stuck)["overall"]["collapse"] == {"kind": "answer", "value": "jar", "share": 1, "label_share": 0.5}
    by_source = summarize(stuck + sound)["by_source"]
    assert (bool(by_source["a"]["collapse"]), by_source["b"]["collapse"]) == (True, None)


def test_macro_f1_and_the_confusion_between_a_few_labels():
    replies = {"jar": [RIGHT] * 3 + [WRONG], "tin": [WRONG, RIGHT, OTHER, UNPARSED]}
    rows = [(label, reply) for label, said in replies.items() for reply in said]
    predictions = [answered(question(n, answer=label), reply) for n, (label, reply) in enumerate(rows)]
    assert summarize(predictions)["overall"]["labels"] == {
        "macro_f1": pytest.approx((6 / 8 + 2 / 6) / 2),
        "f1": {"jar": 6 / 8, "tin": 2 / 6},
        "confusion": {
            "jar": {"jar": 3, "tin": 1, "(other)": 0, "(none)": 0},
            "tin": {"jar": 1, "tin": 1, "(other)": 1, "(none)": 1},
        },
    }
    each_its_own = [answered(question(n, choices=[], answer=f"box {n}")) for n in range(8)]
    assert "labels" not in summarize(each_its_own)["overall"]


def test_sets_are_voted_on_in_any_order_and_have_an_f1_for_each_member():
    examples = [question(n, answer=["jar", "tin"] if n < 4 else ["tin"]) for n in range(6)]
    votes = ["<answer>bag</answer>", "<answer>jar, tin</answer>", "<answer>A and B</answer>"]
    overall = evaluate_model(ScriptedSampler(lambda request: votes), examples, votes=3).summary["overall"]
    assert overall["accuracy"] == 4 / 6
    assert overall["labels"] == {"macro_f1": 0.9, "f1": {"jar": 0.8, "tin": 1}}


def test_labels_that_the_tracker_contradicts_are_scored_both_ways():
    tracked = [("", RIGHT), ("jar", RIGHT), ("The Jar", RIGHT), ("tin", WRONG)]
    predictions = [answered(question(n, tracker_answer=answer), reply) for n, (answer, reply) in enumerate(tracked)]
    overall = summarize(predictions)["overall"]
    assert (overall["accuracy"], overall["sound"]["n"], overall["sound"]["accuracy"]) == (0.75, 3, 1)
    assert "sound" not in summarize(predictions[:3])["overall"]


def test_rows_by_a_column_of_the_users():
    values = [{"team": "a"}, {"team": 0}, {"team": "a "}, {"team": None}, {}]
    scorer = Scorer([answered(question(n, extra=extra)) for n, extra in enumerate(values)])
    assert {value: rows.tolist() for value, rows in scorer.by_column("team").items()} == {"0": [1], "a": [0, 2]}
