"""Audit every benchmark and the generator, and print the tables in docs/audit.md.

python benchmarks/audit_table.py --data_dir RAW
python benchmarks/audit_table.py --many_sources
"""

import argparse
import io
import time
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from timehc_trl.audit import audit, print_audit
from timehc_trl.data.benchmarks.reading import BENCHMARKS, read_benchmark
from timehc_trl.data.sources import display_name
from timehc_trl.data.stories import generate_examples

_READERS = "Options | + question | + story"


def data_sets(data_dir):
    for name in BENCHMARKS:
        rows, title = read_benchmark(name, data_dir).rows, display_name(name)
        if name in ("tomi", "socialiqa"):
            split = "test" if name == "tomi" else "train"
            yield f"{title}, {split}", rows.pools[split]
        elif name == "simpletom":
            yield f"{title}, behaviour", [each for each in rows.all() if each.task == "behavior"]
        elif name == "emobench":
            yield f"{title}, English", [each for each in rows.all() if not each.task.endswith("_zh")]
        else:
            yield title, rows.all()
    yield "Generated", list(generate_examples(10_000))


def cell(score):
    return "{:.1f} [{:.0f}, {:.0f}]".format(*(100 * share for share in (score["accuracy"], *score["interval"])))


def time_many_sources():
    """Each source has 20 questions of two types."""
    print("| Sources | Audit, CPU s | Page, CPU s |\n|--:|--:|--:|")
    for sources in (30, 300):
        examples = [
            replace(example, source=f"source {row // 20}", question_type=f"type {row % 2}")
            for row, example in enumerate(generate_examples(20 * sources))
        ]
        start = time.process_time()
        findings = audit(examples)
        audited = time.process_time()
        print_audit(findings, Console(file=io.StringIO(), width=120))
        print(f"| {sources} | {audited - start:.1f} | {time.process_time() - audited:.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data_dir", type=Path, help="the benchmarks' files (default: download)")
    parser.add_argument("--many_sources", action="store_true", help="time the audit and its page instead")
    flags = parser.parse_args()
    if flags.many_sources:
        time_many_sources()
        return
    print(f"| Data | Questions | Chance | Best fixed rule | {_READERS} | With a twin | Blind at most | CPU s |")
    print("|---|--:|--:|---|--:|--:|--:|--:|--:|--:|")
    for title, examples in data_sets(flags.data_dir):
        start = time.process_time()
        scores = audit(examples)["overall"]
        rule, order = max(scores["rules"], key=lambda rule: scores["rules"][rule]["accuracy"]), scores["order"]
        cells = [title, f"{scores['n']:,}", f"{100 * scores['chance']:.1f}", f"{cell(scores['rules'][rule])} {rule}"]
        cells += [*map(cell, scores["learned"].values()), f"{order['twins'] / scores['n']:.0%}"]
        cells += [f"{100 * order['blind_at_most']:.1f}" if order["twins"] else "", f"{time.process_time() - start:.0f}"]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
