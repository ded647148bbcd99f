"""Mixtures, the validation share, and the test sets that are left out of training."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from tests.training.commands import record_of, refusal, tale, tales, train
from timehc_trl import InputError, TimeHCConfig
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.writing import write_examples
from timehc_trl.store.run_record import trained_stories
from timehc_trl.training.data_sets import Amounts, read_training_data
from timehc_trl.training.validation_split import hold_out

pytestmark = pytest.mark.usefixtures("workspace")


def stories_of(examples):
    return {story_fingerprint(example.story) for example in examples}


def linked_examples(draws):
    """Families of questions that are tied by an id, by one text in two spellings, or by a shared beginning."""
    examples = []
    for family in range(draws.randint(2, 30)):
        units, tie = [f"Line {line} of {family}." for line in range(6)], draws.choice(["id", "text", "beginning"])
        for member in range(draws.randint(1, 5)):
            story = {
                "id": draws.sample(units, 6),
                "text": [unit.upper() for unit in units] if member % 2 else units,
                "beginning": units[: member + 1],
            }[tie]
            story_id = f"story{family}" if tie == "id" else ""
            examples.append(tale(f"{family}:{member}", story=story, story_id=story_id, extra={"family": family}))
    return examples


@pytest.mark.parametrize("seed", range(30))
def test_a_share_splits_no_story_loses_no_row_and_ignores_the_order_of_rows(seed):
    draws = random.Random(seed)
    examples, share = linked_examples(draws), draws.uniform(0.05, 0.6)
    kept, held = hold_out(examples, share, limit=500)
    assert kept and held
    assert sorted(example.id for example in kept + held) == sorted(example.id for example in examples)
    assert not {example.extra["family"] for example in kept} & {example.extra["family"] for example in held}
    assert abs(len(held) - share * len(examples)) <= 5
    shuffled = draws.sample(examples, len(examples))
    assert {example.id for example in hold_out(shuffled, share, 500)[1]} == {example.id for example in held}


def test_a_share_stops_at_its_limit_and_needs_two_stories():
    assert len(hold_out(tales(100), 0.5, limit=7)[1]) == 7
    with pytest.raises(InputError, match="tell one story"):
        hold_out([replace(tale("Ann"), id=str(number), story_id="") for number in range(5)], 0.5, 500)


@pytest.mark.parametrize("trainer", ["sft", "grpo"])
def test_a_file_is_validated_on_a_share_that_is_not_trained_on(trainer):
    train(trainer, "--validation_share 0.3")
    assert (record_of()["data"]["rows"], record_of()["validation"]["rows"]) == (7, 3)
    assert trained_stories(record_of()) == stories_of(hold_out(tales(10), 0.3, 500)[0])
    assert '"eval_' in Path("run/timehc_metrics.jsonl").read_text()


def test_naming_validation_data_turns_validation_on_and_only_no_turns_it_off():
    write_examples(tales(2, "V"), "held.jsonl")
    train("sft", "--eval_dataset_name held.jsonl")
    assert '"eval_loss' in Path("run/timehc_metrics.jsonl").read_text()
    train("sft", "--validation_share 0.3 --load_best_model_at_end --eval_strategy no --output_dir whole")
    assert record_of("whole")["data"]["rows"] == 10


def test_a_run_without_validation_data_says_so_or_is_refused(capsys):
    train("grpo", "--dry_run")
    assert "so it is not validated" in capsys.readouterr().out
    assert "needs validation data" in refusal(capsys, train, "grpo", "--load_best_model_at_end")
    assert "needs validation data" in refusal(capsys, train, "sft", "--eval_strategy epoch")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("amounts", "wanted"),
    [
        (Amounts(), {"a": 12, "b": 4}),
        (Amounts(counts=[5, None]), {"a": 5, "b": 4}),
        (Amounts(counts=[None, 10]), {"a": 12, "b": 10}),
        (Amounts(weights=[1, 1]), {"a": 4, "b": 4}),
        (Amounts(weights=[0.8, 0.2]), {"a": 12, "b": 3}),
    ],
)
def test_a_mixture_takes_what_was_asked_of_each_data_set(amounts, wanted):
    # Both files number their rows from 0.
    for name, count in (("a", 12), ("b", 4)):
        write_examples(
            [replace(tale(f"{name}{row}"), id=str(row), story_id="") for row in range(count)], f"{name}.jsonl"
        )
    mixed = read_training_data(["a.jsonl", "b.jsonl"], TimeHCConfig("run", use_cpu=True), amounts=amounts).train
    assert Counter(example.source for example in mixed) == wanted
    assert len({example.id for example in mixed}) == len(mixed)
    repeats = Counter(example.story_id for example in mixed if example.source == "b").values()
    assert max(repeats) - min(repeats) <= 1


def test_a_mixture_is_recorded_and_validates_each_part_on_unseen_stories():
    write_examples(tales(6, "P"), "prepared/train.jsonl")
    write_examples([tale("N0")], "prepared/validation.jsonl")  # Its story is in data.jsonl too.
    train("sft", "--dataset_name prepared --dataset_name data.jsonl --dataset_counts all 4 --validation_share 0.2")
    record = record_of()
    assert [(part["name"], part["rows"]) for part in record["data"]["parts"]] == [("prepared", 6), ("data.jsonl", 4)]
    assert record["validation"]["sources"] == {"prepared": 1, "data": 2}
    assert not trained_stories(record) & stories_of([tale("N0"), *hold_out(tales(10), 0.2, 500)[1]])


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dataset_counts 1 2", "there are 2 for 1"),
        ("--dataset_counts 0", "from 1 to"),
        ("--dataset_counts 1.5", "whole number"),
        (f"--dataset_counts {10**12}", "from 1 to"),
        ("--dataset_weights nan", "above 0"),
        ("--dataset_counts 1 --dataset_weights 1", "keep one"),
        ("--dataset_name data.jsonl data.jsonl", "twice"),
        ("--validation_share 10", "below 1"),
    ],
)
def test_bad_amounts_are_refused(capsys, flags, cause):
    assert cause in refusal(capsys, train, "sft", flags)


def test_only_the_papers_recipes_train_on_tombench(capsys):
    write_examples([*tales(9, source="tomi"), *tales(3, "T", source="tombench")], "paper/train.jsonl")
    train("sft", "--dataset_name paper")
    assert record_of()["data"]["sources"] == {"tomi": 9}
    assert record_of()["data"]["dropped"] == {"tombench is for testing": 3}
    train("sft", "--dataset_name paper --config paper/direct_sft --output_dir as_printed")
    assert record_of("as_printed")["data"]["sources"] == {"tomi": 9, "tombench": 3}
    resumed = "--dataset_name paper --output_dir as_printed --resume_from_checkpoint true"
    assert "train_on_test_sets" in refusal(capsys, train, "sft", resumed)
    write_examples(tales(3, source="ToMBench"), "all.jsonl")
    assert "meant for testing" in refusal(capsys, train, "sft", "--dataset_name all.jsonl --output_dir other")


def test_repeated_columns_add_up(workspace):
    (workspace / "own.csv").write_text("prose,question,truth\nAnn left.,Who left?,Ann\n")
    train("sft", "--dataset_name own.csv --columns story=prose --columns answer=truth")
    assert record_of()["data"]["sources"] == {"custom": 1}
