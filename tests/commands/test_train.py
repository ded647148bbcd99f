import json
from dataclasses import replace
from pathlib import Path

import psutil
import pytest
import torch

from tests.tiny import tiny_tokenizer
from tests.training.scripting import story
from timehc_trl import InputError
from timehc_trl.cli import main
from timehc_trl.commands import quickstart
from timehc_trl.commands.flags import Upcoming
from timehc_trl.commands.train_flags import parse_flags
from timehc_trl.commands.train_runs import check
from timehc_trl.data.writing import write_examples
from timehc_trl.store.recipes import read_recipe, recipe_names
from timehc_trl.store.run_record import RUN_FILE
from timehc_trl.training.runs.folder import holds_model

QUICK = ["--max_steps", "2", "--use_cpu", "--disable_tqdm", "true", "--system_prompt", "Answer."]
QUICK_GRPO = [*QUICK, "--max_completion_length", "2", "--num_generations", "2", "--use_vllm", "false"]


@pytest.fixture
def workspace(tmp_path, monkeypatch, tiny_model):
    """A working folder with prepared data, and a model whose file of weights is empty."""
    monkeypatch.chdir(tmp_path)
    examples = [story(f"N{at}", reasoning="It moved.") for at in range(8)]
    write_examples([*examples, replace(examples[0], id="long", story=["So it went."] * 400)], "data/train.jsonl")
    write_examples([story("Val")], "data/validation.jsonl")
    tiny_tokenizer().save_pretrained("hollow")
    Path("hollow/config.json").write_bytes(Path(tiny_model, "config.json").read_bytes())
    Path("hollow/model.safetensors").touch()
    Path("empty.jsonl").touch()
    return tmp_path


# The test bed's need its stories, and test_demo.py trains them.
@pytest.mark.parametrize(
    "name", [name for name in recipe_names() if not name.startswith(("quickstart", "testbed/", "benchmarks/"))]
)
def test_every_recipe_trains_a_tiny_model_for_two_steps(workspace, tiny_model, name):
    recipe = read_recipe(name)
    trainer, flags = ("sft", QUICK) if "sft" in recipe["paradigm"] else ("grpo", QUICK_GRPO)
    if recipe.get("format_warmup_steps"):
        flags = [*flags, "--format_warmup_steps", "1"]
    if recipe.get("load_in_4bit"):
        pytest.importorskip("bitsandbytes")
    if recipe.get("mode_choice"):
        flags = [*flags, "--num_generations", "6"]
    data = ["--dataset_name", "data", "--max_length", "500"] if trainer == "sft" else ["--dataset_name", "data"]
    main(["train", trainer, "--config", name, "--model_name_or_path", tiny_model, *data, *flags])
    folder = Path(recipe["output_dir"])
    assert holds_model(folder)
    assert json.loads((folder / "trainer_state.json").read_bytes())["global_step"] == 2
    assert json.loads((folder / RUN_FILE).read_bytes())["settings"]["learning_rate"] == recipe["learning_rate"]


def test_the_quickstart_says_what_it_is_and_ends_with_its_table(workspace, tiny_model, capsys, monkeypatch):
    monkeypatch.setattr(quickstart, "SIZES", {"train": 8, "test": 4})
    Path("outputs/quickstart").mkdir(parents=True)
    flags = ["--format_warmup_steps", "2", "--per_device_train_batch_size", "8", "--prompts_per_step", "4"]
    main(["train", "grpo", "--model_name_or_path", tiny_model, *flags, *QUICK_GRPO])
    said = capsys.readouterr().out
    assert "--config paper/timehc" in said
    assert all(row in said for row in ("Before RL", "After RL", "Chance", "Best shortcut"))
    assert "outputs/quickstart-2/report/report.html" in said.splitlines()[-1]
    assert Path("outputs/quickstart-2/report/report.html").is_file()
    assert holds_model(Path("outputs/quickstart-2"))


@pytest.mark.parametrize(
    ("threads_given", "cpu_flag", "threads_set"),
    [("1", "False", [6]), ("2", "False", []), ("1", "True", [])],
    ids=["accelerate expected a GPU", "a count was chosen", "accelerate launch --cpu"],
)
def test_a_cpu_run_is_not_left_on_accelerates_one_thread(workspace, monkeypatch, threads_given, cpu_flag, threads_set):
    calls = []
    monkeypatch.setattr(torch, "set_num_threads", calls.append)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical: 6)
    monkeypatch.setenv("OMP_NUM_THREADS", threads_given)
    monkeypatch.setenv("ACCELERATE_USE_CPU", cpu_flag)
    main(["train", "grpo", "--model_name_or_path", "hollow", "--dataset_name", "data", "--dry_run", "--use_cpu"])
    assert calls == threads_set


def test_a_warmed_up_run_resumes_without_another_warm_up(workspace, tiny_model, capsys):
    command = ["train", "grpo", "--model_name_or_path", tiny_model, "--dataset_name=data", "--output_dir", "run"]
    command += [*QUICK_GRPO, "--prompts_per_step", "1", "--resume_from_checkpoint", "True", "--use_peft"]
    command += ["--reward_funcs", "tests.training.scripting:varied_reward", "--format_warmup_steps"]
    main([*command, "1"])
    written = Path("run/warmup/adapter_model.safetensors").stat().st_mtime_ns
    main([*command, "1", "--max_steps", "3"])
    assert Path("run/checkpoint-3/adapter_model.safetensors").is_file()
    assert Path("run/warmup/adapter_model.safetensors").stat().st_mtime_ns == written
    with pytest.raises(SystemExit):
        main([*command, "2"])
    assert "format_warmup_steps: was 1, now 2" in capsys.readouterr().err


def test_a_dry_run_shows_prompt_twin_drops_and_batch_without_weights(workspace, capsys):
    main(
        [
            "train",
            "grpo",
            "--model_name_or_path",
            "hollow",
            "--dataset_name",
            "data",
            "--output_dir",
            "run",
            "--dry_run",
        ]
    )
    sections = dict(part.split(" ──\n", 1) for part in capsys.readouterr().out.split("── ")[1:])
    prompt, twin = sections["Prompt (label: box)"], sections["Its twin"]
    assert prompt != twin
    assert sorted(prompt.splitlines()) == sorted(twin.splitlines())
    assert "8 examples (custom 8); 1 dropped (custom over max_prompt_length: 1)" in sections["Data"]
    assert "Validation: 1 examples" in sections["Data"]
    assert "8 prompts × 8 replies = 64 replies a step = 1 processes × 8 per device × 8 accumulated" in sections["Batch"]
    assert "An estimate" in sections["Memory"]
    assert not Path("run").exists()


def test_an_sft_dry_run_shows_the_label_mask(workspace, capsys):
    main(["train", "sft", "--model_name_or_path", "hollow", "--dataset_name", "data", "--dry_run", "--use_peft"])
    assert "tokens with loss ──\nbox<|im_end|>\n" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "recipe", "cause"),
    [
        ("--learnin_rate 1", None, "unknown flag --learnin_rate; did you mean learning_rate?"),
        ("--max_steps many", None, "--max_steps"),
        ("--seed 1 paper/timehc", None, "a recipe follows --config"),
        ("--per_device_train_batch_size 7", None, "per_device_train_batch_size 7 does not divide"),
        ("--dataset_name data/trian.jsonl", None, "there is no file or folder data/trian.jsonl"),
        ("--dataset_name empty.jsonl", None, "empty.jsonl"),
        ("--config testbed/start", None, "only `timehc train sft` has"),
        ("--config paper/time", None, "the shipped recipes are"),
        ("--model_name_or_path ./no/such/model", None, "./no/such/model"),
        ("--output_dir empty.jsonl/run", None, "not a writable folder"),
        ("--reward_funcs nowhere:reward", None, "cannot be imported"),
        ("--dry_run --push_to_hub --hub_model_id a/b/c", None, "not a Hub repository id"),
        ("--lr_scheduler_type wavy", None, "wavy"),
        ("", "Learning-Rate: 1e-5", "unknown key Learning-Rate; did you mean learning_rate?"),
        ("", "max_steps: 2.5", "max_steps is 2.5; it must be a whole number"),
        ("", "learning_rate: 1,5e-5", "1,5e-5"),
        ("", "beta: 0.1\nbeta: 0.2", "sets beta twice"),
        ("", "seed:", "seed has no value"),
        ("", "dtype: half", "dtype is 'half'; it must be one of"),
        ("--format_warmup_steps 1 --format_warmup_modes fast", None, "timehc has no mode 'fast'"),
        ("", "paradigm: [hc", "is not YAML"),
        ("", "- hc", "field: value"),
    ],
)
def test_bad_input_gets_a_short_message_before_weights_load(workspace, capsys, flags, recipe, cause):
    if recipe:
        Path("mine.yaml").write_text(recipe)
        flags = "--config mine.yaml"
    with pytest.raises(SystemExit, match="2"):
        main(["train", "grpo", "--model_name_or_path", "hollow", "--dataset_name", "data", *flags.split()])
    message = capsys.readouterr().err
    assert cause in message
    assert len(message) < 500


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipe_reads_as_people_type_it(workspace, capsys, encoding):
    recipe = "\r\nparadigm: HC\r\ndtype: Float32\r\noutput_dir: 2026\r\nlearning_rate: 1e-5\r\neval_strategy: no\r\n"
    recipe += "system_prompt: Sé breve.\r\nmax_steps: '3'"
    Path("mine.yaml").write_bytes(recipe.encode(encoding))
    main(
        ["train", "grpo", "--config=mine.yaml", "--model_name_or_path", "hollow", "--dataset_name", "data", "--dry_run"]
    )
    said = capsys.readouterr().out
    assert all(part in said for part in ("Dry run: hc", "Sé breve.", "Validation: none", "3 steps"))


@pytest.mark.parametrize(("typed", "value"), [("", None), ("--number_lines", True), ("--number_lines false", False)])
def test_a_switch_that_is_unset_by_default_needs_no_value(typed, value):
    flags = parse_flags("sft", f"{typed} --model_name_or_path later --dataset_name later --use_cpu".split())
    assert flags.args.number_lines is value


def test_help_lists_our_flags_first_and_with_their_own_defaults(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", "grpo", "--help"])
    ours, _, theirs = " ".join(capsys.readouterr().out.split()).partition("TRL's and transformers' options")
    assert all(f"--{name} " in ours for name in ("config", "dataset_name", "temporal_mu", "system_prompt", "beta"))
    assert "--lora_r " in theirs
    assert "--temporal_mu " not in theirs
    assert "(default: 3e-07)" in ours
    assert "(default: quickstart)" not in ours


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--model_name_or_path later --dataset_name data/trian.jsonl", "no file or folder"),
        ("--model_name_or_path later --dataset_name empty.jsonl", "empty.jsonl"),
        ("--model_name_or_path ./no/such --dataset_name later/train.jsonl", "no/such"),
        ("--model_name_or_path hollow --dataset_name later --use_peft --lora_target_modules x", "does not fit"),
        ("--model_name_or_path later --dataset_name later --reward_funcs nowhere:reward", "cannot be imported"),
        ("--model_name_or_path later --dataset_name later --reward_weights 1", "one weight for each"),
        ("--model_name_or_path later --dataset_name later --dataset_counts 1 2", "one value for each"),
        ("--model_name_or_path later --dataset_name later --output_dir empty.jsonl/run", "not a writable folder"),
    ],
)
def test_a_check_finds_what_is_wrong_beside_an_input_that_is_yet_to_be_written(workspace, flags, cause):
    upcoming = Upcoming([Path("later")])
    check(parse_flags("grpo", ["--model_name_or_path", "later", "--dataset_name", "later"]), upcoming)
    with pytest.raises(InputError, match=cause):
        check(parse_flags("grpo", flags.split()), upcoming)


def test_a_dry_run_refuses_a_model_whose_weights_are_missing(workspace, capsys):
    Path("hollow/model.safetensors").unlink()
    with pytest.raises(SystemExit, match="2"):
        main(["train", "sft", "--model_name_or_path", "hollow", "--dataset_name", "data", "--dry_run"])
    assert "hollow holds no weights" in capsys.readouterr().err
