"""Draw the quickstart's plot from a finished run.

python benchmarks/quickstart_plot.py outputs/quickstart docs/quickstart.svg
"""

import argparse
import json
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

LINES = {"temporal/ordered_accuracy": "stories in order", "temporal/twin_accuracy": "shuffled twins"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("output_file", type=Path)
    args = parser.parse_args()
    history = json.loads((args.run / "trainer_state.json").read_bytes())["log_history"]
    logs = [log for log in history if LINES.keys() <= log.keys()]
    steps = [log["step"] for log in logs]
    figure = Figure((6, 2.8), layout="constrained")
    axes = figure.subplots()
    for name, label in LINES.items():
        axes.plot(steps, [log[name] for log in logs], marker="o", label=label)
    axes.set(xlabel="GRPO step", ylabel="sampled replies that are right", xticks=steps, ylim=(0, 1.05))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "timehc"}):
        figure.savefig(args.output_file, metadata={"Date": None})


if __name__ == "__main__":
    main()
