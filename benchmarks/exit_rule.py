"""What half of a belief tracker scores on the test bed: `python benchmarks/exit_rule.py test.jsonl`.

The rule answers with where the object was when someone in the question first left, and forgets that people come back.
"""

import sys
from collections import defaultdict
from statistics import fmean

from timehc_trl import Example, load_examples


def guess(example: Example) -> str:
    place = ""
    for sentence in example.story:
        first, verb, *_, last = sentence.rstrip(".").split()
        if verb == "left" and first in example.question.split():
            break
        place = last if last in example.candidates else place
    return place


if __name__ == "__main__":
    right = defaultdict(list)
    for example in load_examples(sys.argv[1]):
        right[example.depth].append(guess(example) == example.answer)
    for depth, outcomes in sorted(right.items()):
        print(f"depth {depth}: {fmean(outcomes):.1%} of {len(outcomes)}")
