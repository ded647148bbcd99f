"""`timehc eval` on the tiny model. Its engine starts otherwise than training's, and may fail where that one works."""

import os
import subprocess
import sys
from pathlib import Path

from timehc_trl.check.results import Result, judged
from timehc_trl.check.tiny_model import short_stories
from timehc_trl.data.writing import write_examples
from timehc_trl.evaluation.predictions import read_predictions, read_settings

NAME = "evaluation"
_QUESTIONS = 2
_MOST_SECONDS = 20 * 60
# A launcher sets these, and an evaluation that saw them would join the training's group of processes.
_OF_THE_LAUNCH = ("RANK", "LOCAL_", "GROUP_", "ROLE_", "WORLD_SIZE", "MASTER_", "TORCHELASTIC_", "ACCELERATE_", "FSDP_")


def check_evaluation(model: Path, folder: Path, with_vllm: bool) -> Result:
    """In a process of its own, as a user would start it, so that its engine holds no memory afterwards."""
    questions, output = folder / "questions.jsonl", folder / "evaluation"
    write_examples(short_stories(_QUESTIONS), questions)
    command = [sys.executable, "-m", "timehc_trl", "eval", f"--model_name_or_path={model}", f"--output_dir={output}"]
    command += [f"--dataset_name={questions}", "--paradigm=system1", "--max_new_tokens=8"]
    command.append("--gpu_memory_utilization=0.3")  # The training's processes have some of the GPU already.
    if with_vllm:
        command.append("--backend=vllm")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_OF_THE_LAUNCH)}
    ended = subprocess.run(
        command, env=environment, capture_output=True, text=True, errors="replace", timeout=_MOST_SECONDS, check=False
    )
    remedy = "Evaluate with --backend transformers, and report this with --output_file."
    if ended.returncode:
        lines = (ended.stdout + ended.stderr).strip().splitlines() or [f"it ended with status {ended.returncode}"]
        # vLLM's last error only points to the first, which its engine's own process has printed.
        cause = next((line for line in lines if "Error: " in line), lines[-1])
        return Result(NAME, "fail", f"`timehc eval` failed: {cause[-400:]}", remedy)
    answered, backend = len(read_predictions(output)), read_settings(output).backend
    detail = f"`timehc eval` got {answered} of {_QUESTIONS} replies from a tiny model, through {backend}"
    return judged(NAME, answered == _QUESTIONS, detail, remedy)
