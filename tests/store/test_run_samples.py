import json
from itertools import pairwise
from pathlib import Path

import pytest

from timehc_trl.errors import InputError
from timehc_trl.store import run_samples
from timehc_trl.store.run_samples import SAMPLES_FILE, SampleWriter, read_samples, sampled_group
from timehc_trl.task.example import Example
from timehc_trl.task.judging import judge

RIGHT, WRONG = (judge(f"<answer>{answer}</answer>", "box", tokens=5) for answer in ("box", "bag"))


def example(number=0, story=("Ida puts the key in the box.", "Ida leaves.")):
    return Example(id=f"q{number}", story=list(story), question="Where is the key?", answer="box")


GROUP = sampled_group(example(), [RIGHT, WRONG], {"accuracy": [2, -1.5], "own": [float("nan"), 1]}, [1, -1])


def train(writer, steps, last=None):
    for step in steps:
        writer.add_groups(step, [GROUP] * 5, is_last=step == last)


def kept_steps(folder, kind="train"):
    return [sample.step for sample in read_samples(folder) if sample.kind == kind]


def test_a_group_comes_back_with_its_rewards_and_advantages(tmp_path):
    train(SampleWriter(tmp_path), [1])
    (sample,) = read_samples(tmp_path)
    assert sample.groups == [GROUP] * run_samples.GROUPS_PER_STEP
    assert [(reply.outcome, reply.rewards, reply.advantage) for reply in GROUP.replies] == [
        ("correct", {"accuracy": 2, "own": None}, 1),
        ("wrong", {"accuracy": -1.5, "own": 1}, -1),
    ]


@pytest.mark.parametrize("steps_per_generation", [1, 3])
def test_a_long_run_keeps_few_steps_spread_evenly_with_the_first_and_the_last(tmp_path, steps_per_generation):
    train(SampleWriter(tmp_path), range(1, 10_001, steps_per_generation), last=10_000)
    steps = kept_steps(tmp_path)
    assert (steps[0], steps[-1]) == (1, 10_000)
    assert 32 <= len(steps) <= run_samples.MOST_STEPS
    assert max(later - earlier for earlier, later in pairwise(steps)) < 10_000 / 30


def test_a_killed_and_resumed_run_keeps_what_an_unbroken_one_does(tmp_path):
    train(SampleWriter(tmp_path / "whole"), range(1, 101))
    train(SampleWriter(tmp_path / "killed"), range(1, 81))
    with (tmp_path / "killed" / SAMPLES_FILE).open("a") as file:
        file.write('{"id": "train:81", "form')
    assert kept_steps(tmp_path / "killed")[-1] == 79
    train(SampleWriter(tmp_path / "killed", resumed_step=50), range(51, 101))
    assert read_samples(tmp_path / "killed") == read_samples(tmp_path / "whole")


def test_a_new_run_does_not_show_an_old_runs_samples(tmp_path):
    train(SampleWriter(tmp_path), [1, 2])
    SampleWriter(tmp_path)
    assert read_samples(tmp_path) == []


def test_validations_are_thinned_but_the_best_and_the_latest_stay(tmp_path):
    writer = SampleWriter(tmp_path)
    for step in range(0, 1001, 10):
        writer.add_validation(step, [example()], [RIGHT if step == 330 else WRONG])
    steps = kept_steps(tmp_path, "validation")
    assert {0, 330, 1000} <= set(steps) and len(steps) <= run_samples.MOST_VALIDATIONS


def test_a_large_validation_keeps_the_same_questions_each_time_and_the_accuracy_of_all(tmp_path):
    writer, examples = SampleWriter(tmp_path), [example(number, ["word " * 2000]) for number in range(300)]
    writer.add_validation(1, examples, [RIGHT, WRONG, WRONG] * 100)
    writer.add_validation(2, examples[::-1], [RIGHT] * 300)
    first, second = read_samples(tmp_path)
    assert first.accuracy == 1 / 3 and len(first.groups) == run_samples.QUESTIONS_PER_VALIDATION
    assert {group.id for group in first.groups} == {group.id for group in second.groups}
    assert len(first.groups[0].story) < run_samples.LONGEST_TEXT + 50


@pytest.mark.parametrize(("change", "message"), [({"format_version": 2}, "newer"), ({"groups": 3}, "damaged")])
def test_a_file_that_cannot_be_read_says_why(tmp_path, change, message):
    train(SampleWriter(tmp_path), [1])
    file = tmp_path / SAMPLES_FILE
    file.write_text(json.dumps(json.loads(file.read_text()) | change) + "\n")
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path)


def test_version_1_opens():
    trained, validated = read_samples(Path(__file__).parents[1] / "stored" / "samples_v1")
    assert trained.groups[0].twin_story == "Ida leaves.\nIda puts the key in the box."
    assert [reply.advantage for reply in trained.groups[0].replies] == [1, -1]
    assert (validated.kind, validated.accuracy, validated.groups[1].replies[0].answer) == ("validation", 0.5, "bag")


def test_a_writer_follows_a_folder_that_moves(tmp_path):
    folders = [tmp_path / "waiting"]
    writer = SampleWriter(lambda: folders[-1])
    train(writer, [1])
    folders.append(folders[0].rename(tmp_path / "run"))
    train(writer, [2])
    assert kept_steps(tmp_path / "run") == [1, 2]
