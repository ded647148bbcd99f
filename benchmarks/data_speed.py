"""Time `timehc data generate` at two sizes and, given the benchmarks' files, `timehc data prepare`.

python benchmarks/data_speed.py [--data_dir RAW]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# getrusage counts bytes on macOS and kibibytes elsewhere.
BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure(label: str, *arguments: str | Path) -> float:
    """Run one `timehc data` command in a process of its own, print its cost, and return its CPU seconds."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "timehc_trl", "data", *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{label} failed")
    print(f"{label:<20}{wall:>8.1f}{cpu:>8.1f}{usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e6:>9.0f}", flush=True)
    return cpu


def main() -> None:
    parser = argparse.ArgumentParser(description="Time `timehc data generate` and `timehc data prepare`.")
    parser.add_argument("--data_dir", help="the benchmarks' files; without it, prepare is not timed")
    parser.add_argument("--count", type=int, default=10_000, help="generate this many, then ten times as many")
    args = parser.parse_args()
    print(f"{'':<20}{'wall s':>8}{'CPU s':>8}{'peak MB':>9}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small, large = (
            measure(
                f"generate {count:,}", "generate", "--count", str(count), "--output_file", folder / f"{count}.jsonl"
            )
            for count in (args.count, 10 * args.count)
        )
        if args.data_dir:
            measure("prepare", "prepare", "--data_dir", args.data_dir, "--output_dir", folder / "prepared")
    print(f"Ten times the examples took {large / small:.1f} times the CPU time.")


if __name__ == "__main__":
    main()
