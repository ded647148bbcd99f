"""A resumed run ends in the weights of an unbroken one, or is refused."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForCausalLM, TrainerCallback

from tests.training.commands import contents, record_of, refusal, tales, train, weights_of
from timehc_trl import InputError, TimeHCSFTConfig, TimeHCSFTTrainer
from timehc_trl.cli import main
from timehc_trl.commands import train_flags
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.writing import write_examples
from timehc_trl.store.run_record import knows_all_stories, taught_reply_tokens, trained_stories
from timehc_trl.store.writing import locked_folder
from timehc_trl.task.judging import JUDGE_VERSION

pytestmark = pytest.mark.usefixtures("workspace")

RESUME = "--resume_from_checkpoint true --max_steps 3"
REWARD = "def reward(completion_ids, **columns):\n    {}return [sum(ids) % {} for ids in completion_ids]\n"


def change_weights(folder):
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.lm_head.weight.data *= 2
    model.save_pretrained(folder)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--dtype bfloat16", "dtype: was 'float32', now 'bfloat16'"),
        ("--bf16 true", "bf16: was False, now True"),
        ("--optim sgd", "optim: was"),
    ],
)
def test_another_precision_or_optimizer_is_refused(capsys, flags, cause):
    train("sft")
    before = contents("run")
    assert cause in refusal(capsys, train, "sft", f"{RESUME} {flags}")
    assert cause in refusal(capsys, train, "sft", f"{RESUME} {flags} --dry_run")
    assert contents("run") == before


@pytest.mark.parametrize(("flags", "reference"), [("", "model"), ("--format_warmup_steps 1", "run/warmup")])
def test_a_replaced_reference_is_refused(capsys, flags, reference):
    train("grpo", flags)
    change_weights(reference)
    assert "model: was" in refusal(capsys, train, "grpo", f"{RESUME} {flags}")


def test_a_model_that_has_only_moved_is_the_same_model():
    train("sft")
    shutil.move("model", "elsewhere")
    train("sft", f"{RESUME} --model_name_or_path elsewhere")
    assert record_of()["step"] == 3


def test_an_edited_reward_is_refused_and_a_comment_is_no_edit(capsys, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(comment, modulus, flags=""):
        Path("edited_reward.py").write_text(REWARD.format(comment, modulus))
        sys.modules.pop("edited_reward", None)
        train("grpo", f"--reward_funcs edited_reward:reward {flags}")

    run("", 7)
    assert "the code of reward_funcs: was" in refusal(capsys, run, "", 11, RESUME)
    run("# A note.\n    ", 7, RESUME)
    assert record_of()["step"] == 3


def test_another_judge_is_refused(capsys):
    train("grpo")
    record = record_of("run/checkpoint-2")
    assert record["judge"] == JUDGE_VERSION
    Path("run/checkpoint-2/timehc_run.json").write_text(json.dumps(record | {"judge": JUDGE_VERSION - 1}))
    assert "judge: was" in refusal(capsys, train, "grpo", RESUME)


def test_a_cpu_takes_bf16_only_where_it_is_native_and_a_resumed_run_keeps_its_own(monkeypatch):
    def bf16(*flags):
        return train_flags.parse_flags("sft", ["--use_cpu", "--output_dir", "run", *flags]).args.bf16

    train("sft")
    monkeypatch.setattr(train_flags, "has_native_bf16", lambda device: False)
    assert not bf16()
    monkeypatch.setattr(train_flags, "has_native_bf16", lambda device: True)
    assert (bf16(), bf16("--bf16", "false"), bf16("--resume_from_checkpoint", "true")) == (True, False, False)
    assert record_of()["effective"] == {"device": "cpu", "precision": "fp32", "dtype": "float32"}
    Path("run/timehc_run.json").unlink()
    assert not bf16("--resume_from_checkpoint", "true")
    assert not bf16("--resume_from_checkpoint", "run/checkpoint-2", "--output_dir", "other")


def test_sft_goes_on_counting_its_tokens():
    def counts(folder):
        log = json.loads(Path(folder, "trainer_state.json").read_text())["log_history"]
        return [row["num_tokens"] for row in log if "loss" in row]

    train("sft", "--logging_steps 1")
    train("sft", f"--logging_steps 1 {RESUME}")
    train("sft", "--logging_steps 1 --max_steps 3 --output_dir unbroken")
    assert counts("run") == counts("unbroken") and len(set(counts("run"))) == 3


def test_the_record_holds_the_stories_and_the_reply_length_of_every_run_behind_a_model():
    first, second = tales(3, "A", reasoning="It moved. " * 30), tales(3, "B")
    write_examples(first, "first.jsonl")
    write_examples(second, "second.jsonl")
    train("sft", "--dataset_name first.jsonl --paradigm long_thought_sft --output_dir start")
    train("grpo", "--dataset_name second.jsonl --model_name_or_path start")
    assert trained_stories(record_of("start")) == {story_fingerprint(example.story) for example in first}
    assert trained_stories(record_of()) == {story_fingerprint(example.story) for example in first + second}
    assert knows_all_stories(record_of())
    assert taught_reply_tokens(record_of()) == taught_reply_tokens(record_of("start")) > 90
    assert record_of()["hub_ids"] == {}


@pytest.mark.parametrize("flags", ["--overwrite_output_dir", "--resume_from_checkpoint true", "--dry_run"])
def test_a_folder_that_another_process_holds_is_refused(capsys, flags):
    with locked_folder(Path("run")):
        assert "another process is writing run" in refusal(capsys, train, "sft", flags)


def test_a_run_holds_its_folder_for_as_long_as_it_trains():
    def trainer(**options):
        args = TimeHCSFTConfig("run", max_steps=1, use_cpu=True, overwrite_output_dir=True)
        return TimeHCSFTTrainer("model", args, train_dataset=tales(2), **options)

    class Intruder(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            before = contents("run")
            with pytest.raises(InputError, match="another process is writing run"):
                second.train()
            intrusions.append(contents("run") == before)

    intrusions, second = [], trainer()
    trainer(callbacks=[Intruder()]).train()
    assert intrusions == [True]
    second.train()


def test_a_trainer_that_was_refused_cannot_save_over_the_run_in_its_folder():
    train("sft")
    before = contents("run")
    trainer = TimeHCSFTTrainer("model", TimeHCSFTConfig("run", use_cpu=True), train_dataset=tales(2))
    for action in (trainer.train, trainer.save_model):
        with pytest.raises(InputError, match="already holds a run"):
            action()
    assert contents("run") == before


def test_overwriting_leaves_nothing_of_the_old_run():
    train("grpo", "--use_peft --format_warmup_steps 1 --log_completions --num_completions_to_print 0")
    assert Path("run/ref/adapter_config.json").is_file()
    train("sft", "--output_dir fresh")
    train("sft", "--overwrite_output_dir")
    assert sorted(path.name for path in Path("run").iterdir()) == sorted(path.name for path in Path("fresh").iterdir())
    torch.testing.assert_close(weights_of(), weights_of("fresh"), rtol=0, atol=0)


def test_an_overwriting_run_keeps_its_own_log_of_replies():
    logged = "--log_completions --num_completions_to_print 0 --logging_steps 1"
    train("grpo", f"{logged} --max_steps 3")
    train("grpo", f"{logged} --overwrite_output_dir")
    assert [path.stem[-1] for path in sorted(Path("run/completions").iterdir())] == ["1", "2"]


def test_overwriting_spares_the_warmed_up_model_that_the_new_run_starts_from(capsys):
    train("grpo", "--format_warmup_steps 1")
    assert "would delete the model" in refusal(
        capsys, train, "sft", "--model_name_or_path run/warmup --overwrite_output_dir"
    )


def test_a_tilde_is_the_home_folder(monkeypatch, workspace):
    monkeypatch.setenv("HOME", str(workspace))
    train("sft", "--output_dir=~/x --model_name_or_path=~/model --dataset_name=~/data.jsonl")
    train("sft", "--output_dir=~/x --resume_from_checkpoint=~/x/checkpoint-1")
    assert record_of("x")["step"] == 2
    main(["init", "--output_dir=~/blank", "--dataset_name=~/data.jsonl", "--num_hidden_layers=1"])
    assert not Path("~").exists()
    assert Path("blank/config.json").is_file()
