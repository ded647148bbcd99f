import random

import pytest

from timehc_trl.sampling.voting import majority


@pytest.mark.parametrize(
    ("answers", "winner"),
    [
        (["a", "b", "b"], "b"),
        (["b", "a", "a", "b"], "b"),
        ([None, None, None, "a"], "a"),
        ([None, None], None),
        ([], None),
    ],
)
def test_majority(answers, winner):
    assert majority(answers) == winner


def test_no_answer_beats_the_winner_or_ties_with_it_earlier():
    generator = random.Random(0)
    for _ in range(300):
        answers = [*generator.choices(["a", "b", "c", None], k=generator.randrange(9)), "a"]
        standing = {answer: (answers.count(answer), -answers.index(answer)) for answer in answers if answer}
        assert standing[majority(answers)] == max(standing.values())
