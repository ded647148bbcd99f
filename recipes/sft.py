"""Train with SFT: `accelerate launch recipes/sft.py --config recipes/paper/direct_sft.yaml [--field value]`."""

import sys

from timehc_trl.cli import main

if __name__ == "__main__":
    main(["train", "sft", *sys.argv[1:]])
