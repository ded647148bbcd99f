"""Each line of `timehc check` passes here, and fails once its fault is planted."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from transformers import Trainer
from trl.generation.vllm_generation import VLLMGeneration

from tests.check.test_verdicts import save_hollow_model
from timehc_trl import TimeHCTrainer
from timehc_trl.check import evaluating, probes, resuming, software, timing
from timehc_trl.check.evaluating import check_evaluation
from timehc_trl.check.results import Result
from timehc_trl.check.tiny_model import short_stories
from timehc_trl.cli import main
from timehc_trl.commands import check_run
from timehc_trl.data.writing import write_examples
from timehc_trl.training.grpo.batches import MicroBatches


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # It starts a process, which takes longer than all the rest.
    monkeypatch.setattr(evaluating, "check_evaluation", lambda *_: Result(evaluating.NAME, "skip", ""))


@pytest.fixture
def without_resuming(monkeypatch):
    """Saves two trainings where that line is not the subject."""
    monkeypatch.setattr(resuming, "check_resuming", lambda *_: Result(resuming.NAME, "skip", ""))


@pytest.fixture
def without_a_timed_step(monkeypatch):
    monkeypatch.setattr(check_run, "_train", lambda *_: None)


def check(*flags):
    """Each line by its name, and the exit status."""
    usual = ["--use_cpu", "--output_dir", "run", "--output_file", "check.json"]
    status = 0
    try:
        main(["check", *usual, *([] if "--config" in flags else ["--use_vllm", "false"]), *flags])
    except SystemExit as stop:
        status = stop.code
    record = json.loads(Path("check.json").read_bytes())
    assert (record["finished"], record["passed"]) == (True, status == 0)
    assert not list(Path().glob("timehc-check-*"))
    return {line["name"]: SimpleNamespace(**line) for line in record["checks"]}, status


def failed(lines):
    assert all(line.remedy for line in lines.values() if line.status == "fail")
    return [name for name, line in lines.items() if line.status == "fail"]


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--use_peft", "--bf16", "true"], marks=pytest.mark.slow)], ids=["fp32", "LoRA in bf16"]
)
def test_it_passes_with_no_recipe_and_leaves_nothing(flags, capsys):
    lines, status = check(*flags)
    assert (failed(lines), status) == ([], 0)
    ran = ("versions", "devices", "recipe", "memory", "disk", "save and resume", "timed step", "shared prompt")
    assert {lines[name].status for name in ran} == {"pass"}
    assert lines["vLLM"].detail == "use_vllm is off"
    assert lines["timed step"].figures["peak_bytes"] > 1e8
    assert [path.name for path in Path().iterdir()] == ["check.json"]
    assert len(capsys.readouterr().out.splitlines()) == len(lines) + 1


def test_an_sft_recipe_is_timed_on_its_own_model_even_without_its_data(tiny_model, without_resuming):
    lines, status = check("--config", "paper/long_thought_sft", "--model_name_or_path", tiny_model)
    assert (failed(lines), status) == (["data"], 1)
    assert (lines["timed step"].status, lines["shared prompt"].status) == ("pass", "skip")


@pytest.mark.parametrize(("recipe", "trainer"), [("testbed/start", "SFT"), ("testbed/rl", "GRPO")])
def test_a_recipe_is_checked_with_its_own_trainer_whatever_its_paradigm(recipe, trainer):
    small = ["--per_device_train_batch_size=2"]
    if trainer == "GRPO":
        small += ["--prompts_per_step=1", "--num_generations=2", "--max_completion_length=4"]
    lines, status = check("--config", recipe, *small)
    assert (failed(lines), status) == ([], 0)
    assert lines["recipe"].detail.startswith(trainer)
    assert (lines["save and resume"].status, lines["timed step"].status) == ("pass", "pass")


@pytest.mark.slow
@pytest.mark.parametrize("is_broken", [False, True])
def test_it_also_evaluates(tiny_model, tmp_path, monkeypatch, is_broken):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setenv("WORLD_SIZE", "8")
    line = check_evaluation(tmp_path / "nowhere" if is_broken else Path(tiny_model), tmp_path, with_vllm=False)
    assert (line.status, "nowhere" in line.detail) == ("fail" if is_broken else "pass", is_broken), line


def test_a_stranded_torchvision_is_named_as_the_cause(tmp_path, monkeypatch):
    """transformers hides it behind an error of its own."""
    code = compile("raise RuntimeError('operator torchvision::nms does not exist')", "torchvision.py", "exec")

    class Stranded:
        def __getattr__(self, name):
            try:
                exec(code, {"__name__": "torchvision._meta_registrations"})
            except RuntimeError as error:
                raise ModuleNotFoundError("Could not import module 'Trainer'.") from error

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "timehc_trl.commands.check_run", Stranded())
        lines, _ = check()
    assert "torchvision::nms" in lines["imports"].detail
    assert "pip uninstall torchvision" in lines["imports"].remedy


def test_the_papers_recipe_fails_on_a_cpu_before_any_weights_are_needed(monkeypatch, capsys):
    monkeypatch.setattr(software, "vllm_runs_here", lambda: False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=64e9))
    lines, status = check("--config", "paper/timehc", "--model_name_or_path", save_hollow_model("7b"))
    assert ({"devices", "memory"} <= set(failed(lines)), status) == (True, 1)
    assert {lines[name].status for name in ("save and resume", "timed step", *probes.NAMES)} == {"skip"}
    assert "Traceback" not in capsys.readouterr().err


def test_a_model_that_is_not_there():
    write_examples(short_stories(2), "data.jsonl")
    lines, _ = check("--model_name_or_path", "./nowhere", "--dataset_name", "data.jsonl")
    assert (failed(lines), lines["data"].status) == (["recipe"], "pass")


def test_a_package_of_another_version(monkeypatch):
    version = software.version
    monkeypatch.setattr(software, "version", lambda name: "0.29.0" if name == "trl" else version(name))
    lines, _ = check()
    assert failed(lines) == ["versions"]
    assert lines["versions"].detail.startswith("trl is 0.29.0, not ")


@pytest.mark.parametrize(
    ("script", "cuda", "status", "words"),
    [
        ("echo 580.65.06", "13.0", "pass", "580.65.06"),
        ("echo 550.54.15", "13.0", "fail", "driver to 580"),
        ("echo 580.65.06", None, "fail", "without CUDA"),
        ("echo Driver/library version mismatch; exit 18", "13.0", "fail", "version mismatch"),
    ],
)
def test_a_driver(tmp_path, monkeypatch, script, cuda, status, words):
    Path("nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    line = software.check_driver()
    assert (line.status, words in str(line)) == (status, True)


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
@pytest.mark.parametrize(("fault", "words"), [(None, "builds"), ("compiler", "no C compiler"), ("headers", "Python.h")])
def test_a_compiler(tmp_path, monkeypatch, fault, words):
    if fault != "headers":
        Path("Python.h").touch()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(software, "find_spec", lambda name: name == "triton")
    monkeypatch.setattr(software, "sysconfig", SimpleNamespace(get_path=lambda _: tmp_path))
    monkeypatch.setenv("CC", "no-such-compiler" if fault == "compiler" else "gcc")
    line = software.check_compiler()
    assert (line.status, words in line.detail) == ("fail" if fault else "pass", True)


def test_without_triton_a_gpu_needs_no_compiler(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.setenv("CC", "no-such-compiler")
    assert software.check_compiler().status == "skip"


def test_processes_that_do_not_add_up(monkeypatch):
    monkeypatch.setattr("accelerate.utils.reduce", lambda value, _: value * 0)
    assert failed(check()[0]) == ["devices"]


def test_a_disk_that_is_too_small(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    monkeypatch.setattr(check_run, "_try", lambda *_: None)
    assert failed(check()[0]) == ["disk"]


def test_a_resume_that_forgets_the_optimizer(monkeypatch, without_a_timed_step):
    monkeypatch.setattr(Trainer, "_load_optimizer_and_scheduler", lambda *_: None)
    assert failed(check()[0]) == ["save and resume"]


@pytest.mark.parametrize("forgets", [False, True])
def test_a_resume_among_steps_that_share_their_replies(monkeypatch, without_a_timed_step, forgets):
    if forgets:
        restart = MicroBatches.restart
        monkeypatch.setattr(MicroBatches, "restart", lambda self, _, step, examples: restart(self, None, 0, examples))
    assert failed(check("--num_iterations", "3")[0]) == (["save and resume"] if forgets else [])


def test_kernels_that_differ_from_run_to_run_are_not_laid_at_the_resume(tiny_model, monkeypatch, without_a_timed_step):
    noise, step = torch.Generator().manual_seed(0), torch.optim.AdamW.step

    def unsteady(optimizer, *arguments, **options):
        for parameter in (parameter for group in optimizer.param_groups for parameter in group["params"]):
            parameter.grad *= 1 + 0.2 * torch.randn(parameter.shape, generator=noise)
        return step(optimizer, *arguments, **options)

    monkeypatch.setattr(torch.optim.AdamW, "step", unsteady)
    line = check("--config", "paper/direct_sft", "--model_name_or_path", tiny_model)[0]["save and resume"]
    assert (line.status, line.figures["relative_error"] > 0.02) == ("pass", True)


def test_a_step_that_fills_the_memory(monkeypatch, without_resuming):
    monkeypatch.setattr(timing, "bytes_in_use", lambda _: 10**15)
    assert failed(check()[0]) == ["timed step"]


def test_neither_a_sleeping_vllm_nor_idle_blocks_count_as_in_use(monkeypatch):
    """Of 80 GB, torch counts 24 that vLLM has unmapped, 50 in use and 28 that it has only cached."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (1, 80))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 24 + 50 + 28)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 24 + 50)
    assert timing.bytes_in_use(torch.device("cuda")) == 51


def test_rounding_that_stock_trl_shows_too_is_no_fault_of_the_shared_prompt(monkeypatch, without_resuming):
    noise = torch.Generator().manual_seed(0)

    def rounded(score):
        def planted(*arguments, **options):
            values = score(*arguments, **options)
            return values + 0.002 * torch.randn(values.shape, generator=noise)

        return planted

    for name in ("completion_log_probs", "trl_log_probs"):
        monkeypatch.setattr(TimeHCTrainer, name, rounded(getattr(TimeHCTrainer, name)))
    line = check()[0]["shared prompt"]
    assert (line.status, line.figures["gap"] > 0.001) == ("pass", True)


@pytest.mark.parametrize("fault", ["log-probabilities", "gradients"])
def test_a_shared_prompt_that_is_not_exact(monkeypatch, without_resuming, fault):
    score = TimeHCTrainer.completion_log_probs

    def planted(*arguments, **options):
        values = score(*arguments, **options)
        return values + 0.01 * (1 if fault == "log-probabilities" else values - values.detach())

    monkeypatch.setattr(TimeHCTrainer, "completion_log_probs", planted)
    lines, _ = check("--bf16", "false")  # In bf16, a fault this small is within the rounding.
    assert failed(lines) == ["shared prompt"]
    figures = lines["shared prompt"].figures
    wanted = (0.01, 0) if fault == "log-probabilities" else (0, 0.01)
    assert (figures["gap"], figures["gradient_error"]) == pytest.approx(wanted, abs=1e-4)


def test_a_users_text_sends_no_escape_code_to_the_terminal(capsys):
    check("--model_name_or_path", "./\x1b[2J", "--dataset_name", "./\x1b[1m.csv")
    assert "\x1b" not in capsys.readouterr().out


def test_a_crash_is_a_line_and_the_file_holds_no_key_or_path(monkeypatch, without_resuming):
    monkeypatch.setenv("HOME", "/home/ada lovelace")
    monkeypatch.setenv("SERVICE_API_KEY", "made-up-secret")
    private = ["/home/ada lovelace", "/scratch/ada", "made-up-secret", "hf_" + "x" * 30, "http://node7:8000"]

    def crash(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory in {}/model.py, {}/run with {} {} at {}".format(*private))

    monkeypatch.setattr(TimeHCTrainer, "compute_loss", crash)
    lines, _ = check("--hub_token", "made-up-token", "--run_name", "ada")
    assert failed(lines) == ["timed step"]
    assert "per_device_train_batch_size" in lines["timed step"].remedy
    assert "model.py" in lines["timed step"].detail
    text = Path("check.json").read_text()
    assert [word for word in (*private, "lovelace", "made-up", str(Path.cwd())) if word in text] == []


def test_only_an_earlier_checks_file_is_replaced(capsys):
    Path("check.json").write_text("{}")
    with pytest.raises(SystemExit, match="2"):
        main(["check", "--output_file", "check.json"])
    assert "no check wrote it" in capsys.readouterr().err
    assert Path("check.json").read_text() == "{}"


@pytest.mark.vllm
def test_the_probes_keep_the_filters_that_vllm_was_built_for(monkeypatch, without_resuming):
    """An engine built for top_k raises without it. vLLM builds one only on a GPU, so a stand-in notes the calls."""
    filters = set()

    def generate(engine, prompts, **_):
        filters.add(engine.top_k)
        return prompts, [[5, 6, 7]] * len(prompts), [[[-1.0]] * 3] * len(prompts), None, None

    monkeypatch.setattr(software, "vllm_runs_here", lambda: True)
    monkeypatch.setattr(VLLMGeneration, "_init_vllm", lambda *_: None)
    monkeypatch.setattr(VLLMGeneration, "sync_weights", lambda *_: None)
    monkeypatch.setattr(VLLMGeneration, "generate", generate)
    lines, _ = check("--use_vllm=true", "--top_k=20")
    assert "gap" in lines["vLLM"].figures
    assert filters == {20}
