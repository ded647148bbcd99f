"""Train with GRPO: `accelerate launch recipes/timehc_grpo.py [--config recipes/paper/timehc.yaml] [--field value]`."""

import sys

from timehc_trl.cli import main

if __name__ == "__main__":
    main(["train", "grpo", *sys.argv[1:]])
