"""Collect a teacher's reasoning: `python recipes/generate_traces.py --dataset_name DATA --output_file traces.jsonl`."""

import sys

from timehc_trl.cli import main

if __name__ == "__main__":
    main(["traces", *sys.argv[1:]])
