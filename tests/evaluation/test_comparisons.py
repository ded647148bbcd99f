import pytest

from tests.evaluation.made_runs import scoring
from timehc_trl import InputError
from timehc_trl.evaluation.comparisons import paired_difference


def test_the_difference_is_the_first_minus_the_second_in_any_row_order():
    better, worse = scoring(60, 100), scoring(50, 100)
    forward, backward = paired_difference(better, worse[::-1]), paired_difference(worse, better)
    assert (forward.difference, forward.n, forward.gained, forward.lost) == (0.1, 100, 10, 0)
    assert backward.interval == pytest.approx((-forward.interval[1], -forward.interval[0]))
    assert 0 < forward.interval[0] < 0.1, "pairing finds a gain that the two overlapping intervals would hide"


def test_a_gain_on_one_story_proves_little():
    rest = scoring(45, 90, prefix="rest")
    low, _ = paired_difference(scoring(10, 10, story_id="s") + rest, scoring(0, 10, story_id="s") + rest).interval
    assert low < 0


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (scoring(1, 3), scoring(1, 2), "1 are only in the first and 0 only in the second, such as 'custom-0002'"),
        (scoring(1, 2), scoring(1, 2, story=["Another story."]), "different questions under the same ids"),
        (scoring(1, 2), scoring(1, 2, answer="tin"), "different questions under the same ids"),
        (scoring(1, 2) * 2, scoring(1, 2), "two predictions with one id"),
        ([], [], "no predictions"),
    ],
)
def test_other_questions_are_refused(a, b, message):
    with pytest.raises(InputError, match=message):
        paired_difference(a, b)
