"""A command checks before it works, and destroys last."""

import json
import os
import shutil
from contextlib import chdir
from pathlib import Path

import pytest

from tests.training.scripting import config, story
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples

EXAMPLES = [story("Ann"), story("Bo")]
QUICK = "--dataset_name data.jsonl --output_dir run --use_cpu --disable_tqdm true --system_prompt Pick. --max_steps 2"
QUICK_GRPO = "--prompts_per_step 1 --num_generations 4 --max_completion_length 2"
QUICK_GRPO += " --reward_funcs tests.training.scripting:varied_reward"
LOGGED = "--save_steps 1 --log_completions --num_completions_to_print 0 --logging_steps 1 --format_warmup_steps 2"


def command(model, flags="", trainer="grpo"):
    return [
        "train",
        trainer,
        "--model_name_or_path",
        model,
        *f"{QUICK} {QUICK_GRPO * (trainer == 'grpo')} {flags}".split(),
    ]


def refusal(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    return capsys.readouterr().err.rpartition("error: ")[2]


def contents(folder):
    """What is in view."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if not path.relative_to(folder).parts[0].startswith(".")}


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_examples(EXAMPLES, "data.jsonl")


@pytest.fixture(scope="module")
def finished(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    write_examples(EXAMPLES, folder / "data.jsonl")
    with chdir(folder):
        main(command(tiny_model, "--save_steps 1"))
    return folder / "run"


@pytest.fixture
def old_run(finished):
    return Path(shutil.copytree(finished, "run"))


def failing_reward(completions, trainer_state, **columns):
    if trainer_state.global_step:
        raise KeyboardInterrupt
    return [0.0] * len(completions)


def test_a_bad_setting_costs_no_old_run(tiny_model, old_run, capsys):
    before = contents(old_run)
    assert "top_k is -5" in refusal(command(tiny_model, "--overwrite_output_dir --top_k -5"), capsys)
    assert contents(old_run) == before


def test_an_old_run_stays_whole_until_the_new_one_has_saved(tiny_model):
    main(command(tiny_model, LOGGED))
    before = contents("run")
    again = f"{LOGGED} --overwrite_output_dir --seed 1"
    with pytest.raises(SystemExit, match="130"):
        main(
            command(tiny_model, f"{again} --save_steps 9 --reward_funcs tests.commands.test_check_first:failing_reward")
        )
    assert contents("run") == before
    main(command(tiny_model, f"{again} --max_steps 1 --save_strategy no"))
    after = contents("run")
    for name in ("model.safetensors", "warmup/model.safetensors", "trainer_state.json", "timehc_run.json"):
        assert after[Path("run", name)] != before[Path("run", name)]
    assert {path.name for path in Path("run").iterdir() if path.is_dir()} == {"warmup", "completions"}
    assert len(list(Path("run/completions").iterdir())) == 1


def test_the_first_checkpoint_takes_the_old_runs_place_and_can_be_the_best(tiny_model, old_run):
    flags = "--overwrite_output_dir --seed 1 --save_steps 1 --eval_steps 1 --eval_dataset_name data.jsonl"
    main(command(tiny_model, f"{flags} --max_steps 1 --load_best_model_at_end"))
    assert [path.name for path in old_run.iterdir() if path.is_dir()] == ["checkpoint-1"]
    state = json.loads((old_run / "checkpoint-1/trainer_state.json").read_bytes())
    assert state["best_model_checkpoint"] == "run/checkpoint-1"


@pytest.mark.parametrize("flag", ["dataset_name", "eval_dataset_name"])
def test_overwriting_never_deletes_the_data(tiny_model, old_run, capsys, flag):
    Path("link.jsonl").symlink_to(shutil.copy("data.jsonl", "run/checkpoint-1"))
    before = contents(old_run)
    assert "would destroy the input" in refusal(
        command(tiny_model, f"--overwrite_output_dir --{flag} link.jsonl"), capsys
    )
    assert contents(old_run) == before


def test_overwriting_never_deletes_the_base_of_an_adapter(old_run, capsys):
    main(command("run", "--use_peft --output_dir adapter --max_steps 1", "sft"))
    assert "would destroy the input" in refusal(command("adapter", "--overwrite_output_dir"), capsys)


@pytest.mark.parametrize(
    ("source", "output"), [("c.csv", "c.csv"), ("c.csv", "set/../c.csv"), ("set", "set/train.csv")]
)
def test_a_conversion_never_replaces_its_input(capsys, source, output):
    Path("set").mkdir()
    for name in ("c.csv", "set/train.csv"):
        Path(name).write_text(text := "story,question,answer\nAnn left.,Who?,Ann\n")
    assert "would destroy" in refusal(["data", "convert", source, "--output_file", output, "--overwrite"], capsys)
    assert Path(output).read_text() == text


@pytest.mark.parametrize(
    "flags",
    [
        *("max_steps 0", "max_steps -2", "top_p 0", "top_k -5", "min_p 2", "epsilon -0.1", "epsilon_high -1"),
        *("lora_alpha 0 --use_peft", "lora_r 0 --use_peft", "lora_dropout 1 --use_peft", "repetition_penalty 0"),
        *("num_train_epochs 0 --max_steps -1", "seed -1", "adam_beta1 1", "adam_epsilon 0", "weight_decay -1"),
        *("num_iterations 0", "steps_per_generation 0", "top_entropy_quantile 0", "max_grad_norm nan"),
        *("reward_weights 1 1 1 nan", "vllm_gpu_memory_utilization 30", "dataloader_num_workers -1"),
        "format_warmup_learning_rate inf --format_warmup_steps 1",
    ],
)
def test_a_dry_run_refuses_a_value_out_of_range(tiny_model, capsys, flags):
    assert refusal(command(tiny_model, f"--dry_run --{flags}"), capsys).startswith(f"{flags.split()[0]} is ")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--learning_rate inf", "learning_rate is inf"),
        ("--use_peft --lora_target_modules nowhere", "lora_target_modules"),
        ("--attn_implementation nonsense", "cannot load the model"),
        ("--learning_rate 1e30 --warmup_steps 0 --save_steps 1", "weights are not finite at step 1"),
    ],
)
def test_sft_saves_no_model_under_a_bad_setting(tiny_model, capsys, flags, cause):
    assert cause in refusal(command(tiny_model, flags, "sft"), capsys)
    assert not list(Path().rglob("*.safetensors"))


def test_a_loss_that_is_not_finite_stops_the_run_before_its_save(tiny_model):
    class Overflowing(TimeHCTrainer):
        def compute_loss(self, *args, **kwargs):
            return super().compute_loss(*args, **kwargs) + (float("nan") if self.state.global_step else 0)

    args = config("run", prompts_per_step=1, max_steps=3, save_strategy="steps", save_steps=1)
    with pytest.raises(InputError, match="loss is not finite at step 2"):
        Overflowing(tiny_model, args=args, train_dataset=EXAMPLES).train()
    assert [path.name for path in Path("run").glob("checkpoint-*")] == ["checkpoint-1"]


@pytest.mark.parametrize(
    ("name", "removed"),
    [
        *((name, False) for name in ("model.safetensors", "optimizer.pt", "trainer_state.json", "timehc_run.json")),
        *((name, True) for name in ("model.safetensors", "optimizer.pt", "scheduler.pt", "rng_state.pth")),
    ],
)
def test_a_damaged_checkpoint_is_named_with_the_last_whole_one(tiny_model, old_run, capsys, name, removed):
    file = old_run / "checkpoint-2" / name
    file.unlink() if removed else os.truncate(file, file.stat().st_size // 2)
    message = refusal(command(tiny_model, "--resume_from_checkpoint true --max_steps 3"), capsys)
    assert str(file) in message
    assert "last whole checkpoint is run/checkpoint-1" in message


def test_the_last_whole_checkpoint_resumes(tiny_model, old_run):
    before = (old_run / "model.safetensors").read_bytes()
    (old_run / "checkpoint-2/optimizer.pt").unlink()
    main(command(tiny_model, "--resume_from_checkpoint run/checkpoint-1"))
    assert (old_run / "model.safetensors").read_bytes() == before
    assert (old_run / "checkpoint-2/optimizer.pt").is_file()


def test_the_systems_own_errors_name_the_file(capsys, monkeypatch):
    def denied(path):
        raise PermissionError(13, "Permission denied", str(path))

    Path("study.yaml").touch()
    # The tests may run as root, to whom nothing is denied.
    monkeypatch.setattr(Path, "read_bytes", denied)
    assert refusal(["study", "study.yaml"], capsys) == "study.yaml: Permission denied\n"
