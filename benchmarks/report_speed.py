"""How long `timehc report` takes to read 100,000 predictions and write every format. The target is 30 s of CPU.

    python benchmarks/report_speed.py [--runs 1] [--votes 8]

The stories are generated and the replies simulated. They carry the benchmarks' names, so every table is built.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.evaluation.predictions import PREDICTIONS_FILE, SETTINGS_FILE, Prediction, RunSettings, elect
from timehc_trl.report.paper_tables import LAYOUTS
from timehc_trl.store.journal import encode_row
from timehc_trl.task.example import Example
from timehc_trl.task.judging import JUDGE_VERSION, judge
from timehc_trl.task.modes import MODES

TARGET_SECONDS = 30
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
SENTENCE = "She left the room before it was moved, so she cannot know where it is now. "


def make_examples(count: int) -> list[Example]:
    columns = cycle(column for layout in LAYOUTS for column in layout.columns)
    return [
        replace(example, source=column.source, task=column.task or "", depth=column.depth or example.depth)
        for example, column in zip(generate_examples(count, StorySettings(choices=4)), columns, strict=False)
    ]


def write_run(folder: Path, examples: list[Example], votes: int) -> None:
    generator = random.Random(folder.name)
    folder.mkdir(parents=True)
    settings = RunSettings(
        model_name_or_path=folder.name, examples=len(examples), votes=votes, judge_version=JUDGE_VERSION
    )
    (folder / SETTINGS_FILE).write_text(json.dumps(settings.to_dict()))
    with (folder / PREDICTIONS_FILE).open("wb") as file:
        for example in examples:
            attempts = []
            for _ in range(votes):
                answer = example.answer if generator.random() < 0.6 else generator.choice(example.choices)
                reply = generator.choice(list(MODES.values())).write(answer, SENTENCE * generator.randint(1, 30))
                attempts.append(judge(reply, example.answer, example.choices, tokens=len(reply) // 4))
            prediction = Prediction(**vars(elect(attempts)), example=example, votes=attempts if votes > 1 else [])
            file.write(encode_row(prediction.to_dict()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--predictions", type=int, default=100_000, help="in all")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--votes", type=int, default=1)
    args = parser.parse_args()
    examples = make_examples(args.predictions // args.runs)
    with tempfile.TemporaryDirectory() as scratch:
        runs, output = Path(scratch, "runs"), Path(scratch, "report")
        for number in range(args.runs):
            write_run(runs / f"run{number}", examples, args.votes)
        megabytes = sum(file.stat().st_size for file in runs.rglob("*.jsonl")) / 1e6
        start = time.perf_counter()
        command = [sys.executable, "-m", "timehc_trl", "report", str(runs), "--published", f"--output_dir={output}"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - start
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(
        f"{len(examples) * args.runs:,} predictions in {args.runs} runs ({megabytes:.0f} MB): {seconds:.1f} s,"
        f" {cpu_seconds:.1f} s of CPU, {usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6:.0f} MB peak"
    )
    if cpu_seconds > TARGET_SECONDS:
        sys.exit(f"over the target of {TARGET_SECONDS} s")


if __name__ == "__main__":
    main()
