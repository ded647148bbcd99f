"""A small study with one of every kind of input, and a way to run its stages in this process."""

import json
import shutil
import sys
from pathlib import Path

from timehc_trl.cli import main
from timehc_trl.studies import processes

STUDY = """
output_dir: out
seeds: [1]
shared:
  stories: &stories
    {command: data generate, terse: true, max_depth: 0, choices: 0, order_pairs: 0, event_kinds: moves, rooms: 1}
  scored: &scored {max_new_tokens: 2, backend: transformers}
data:
  train: {<<: *stories, count: 4}
  test: {<<: *stories, count: 2, split: test}
models:
  given: {model_name_or_path: given}
  blank: {command: init, dataset_name: $train, hidden_size: 16, num_hidden_layers: 1}
  warm: {command: train sft, config: warm.yaml, model_name_or_path: $blank, dataset_name: $train}
  rl:
    command: train grpo
    model_name_or_path: $warm
    dataset_name: $train
    paradigm: hc
    system_prompt: "--Don't; $(panic)"
    reward_funcs: own_reward:by_position
    learning_rate: 1e-3
    max_steps: 1
    prompts_per_step: 1
    num_generations: 2
    max_completion_length: 2
    save_strategy: no
    use_cpu: true
    disable_tqdm: true
evaluations:
  greedy: {<<: *scored, dataset_name: $test, models: [warm, rl]}
  own: {<<: *scored, dataset_name: own.csv, control: "own_control:backwards", models: given}
report: {tables: [runs, sources], replies: 0}
"""
FILES = {
    "study.yaml": STUDY,
    "base.yaml": "learning_rate: 1.0e-3\nuse_cpu: true\ndisable_tqdm: true\nwarmup_steps: 0\n",
    "warm.yaml": "base: base.yaml\nmax_steps: 2\nsave_steps: 1\n",
    "own.csv": "story,question,answer\nAnn came. Ann left.,Who left?,Ann\n",
    "own_reward.py": (
        "STEP = 1.0\ndef by_position(completions, **columns):\n"
        "    return [STEP * index for index in range(len(completions))]\n"
    ),
    "own_control.py": (
        "from dataclasses import replace\n"
        "def backwards(example, rng):\n    return replace(example, story=example.story[::-1])\n"
    ),
}


def write_study(folder, tiny_model):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    shutil.copytree(tiny_model, folder / "given")


def edit(name, old, new):
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new))


def run_study(*flags, report=False):
    """The outputs of the stages whose commands ran, apart from the report, which is skipped unless asked for."""
    ran = []

    class InThisProcess:
        def __init__(self, run_forked):
            self.finished = []

        def start(self, command_line, arguments, log):
            output = next(word for word in arguments if word.startswith(("--output_dir=", "--output_file=")))
            ran.append(output.partition("=")[2].partition("out/")[2])
            try:
                if report or arguments[0] != "report":
                    main(arguments)
                status = 0
            except SystemExit as exit:
                status = exit.code
            self.finished.append(processes.Ended(len(ran), status, 1.0, 2.0))
            return len(ran)

        def ended(self):
            finished, self.finished = self.finished, []
            return finished

        def stop(self):
            pass

    real, processes.Processes = processes.Processes, InThisProcess
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        main(["study", "study.yaml", *flags])
    finally:
        processes.Processes, sys.dont_write_bytecode = real, writes_bytecode
        for module in ("own_reward", "own_control"):
            sys.modules.pop(module, None)
    return [output for output in ran if output != "report"]


def read(name):
    return json.loads(Path(name).read_bytes())
