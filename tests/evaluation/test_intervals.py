import numpy as np
import pytest
from scipy.stats import binomtest

from timehc_trl import Example
from timehc_trl.evaluation.intervals import (
    accuracy_interval,
    average_interval,
    codes_of,
    difference_interval,
    story_codes,
)


def wilson(right, n):
    return tuple(binomtest(right, n).proportion_ci(method="wilson"))


def draw(generator, sizes, accuracy, correlation):
    """Outcomes whose stories differ in difficulty, so that two questions of a story have this correlation."""
    stories = np.repeat(np.arange(len(sizes)), sizes)
    spread = 1 / correlation - 1
    difficulty = generator.beta(accuracy * spread, (1 - accuracy) * spread, len(sizes))
    return (generator.random(len(stories)) < difficulty[stories]).astype(int), stories


@pytest.mark.parametrize(("right", "n"), [(0, 1), (1, 1), (1, 2), (0, 25), (25, 25), (20, 25), (186, 200)])
def test_one_question_a_story_gives_wilsons_interval(right, n):
    assert accuracy_interval(np.arange(n) < right, np.arange(n)) == pytest.approx(wilson(right, n))


@pytest.mark.parametrize("right", [0, 1, 7, 20])
def test_asking_every_question_six_times_adds_no_evidence(right):
    repeated = accuracy_interval(np.repeat(np.arange(20) < right, 6), np.repeat(np.arange(20), 6))
    assert repeated == pytest.approx(wilson(right, 20))


def test_one_story_counts_as_one_question():
    assert accuracy_interval([1] * 50, codes_of(["story"] * 50)) == pytest.approx(wilson(1, 1))


def test_independent_questions_of_many_stories_lose_little():
    correct, stories = draw(np.random.default_rng(0), [6] * 500, 0.7, 1e-6)
    assert accuracy_interval(correct, stories) == pytest.approx(wilson(correct.sum(), 3000), abs=0.002)


def test_tangos_interval_solves_the_score_equation():
    """Checked against the likelihood itself, maximised on a grid, instead of against the closed form."""
    gained, lost, same = 1, 7, 13
    for delta in difference_interval([1] * gained + [-1] * lost + [0] * same, np.arange(21)):
        share = np.linspace(-delta, (1 - delta) / 2, 200_001)[1:-1]
        likelihood = gained * np.log(share + delta) + lost * np.log(share) + same * np.log(1 - 2 * share - delta)
        variance = 21 * (2 * share[likelihood.argmax()] + delta * (1 - delta))
        assert abs(gained - lost - 21 * delta) / variance**0.5 == pytest.approx(1.96, abs=1e-3)


def test_runs_that_never_disagree_still_have_a_margin():
    low, high = difference_interval([0] * 10, np.arange(10))
    assert (-low, high) == pytest.approx((wilson(0, 10)[1],) * 2)


@pytest.mark.parametrize(("accuracy", "correlation"), [(0.5, 0.05), (0.5, 0.8), (0.93, 0.3)])
def test_intervals_cover_the_truth_when_stories_differ(accuracy, correlation):
    generator = np.random.default_rng(1)
    covered = []
    for _ in range(400):
        sizes = generator.integers(1, 12, 40)
        (first, stories), (second, _) = (draw(generator, sizes, each, correlation) for each in (accuracy, 0.6))
        average = average_interval([(first, stories), (second, stories)])
        intervals = [accuracy_interval(first, stories), difference_interval(first - second, stories), average]
        truths = [accuracy, accuracy - 0.6, (accuracy + 0.6) / 2]
        covered.append([low <= truth <= high for (low, high), truth in zip(intervals, truths, strict=True)])
    assert np.mean(covered, axis=0).min() >= 0.93


@pytest.mark.parametrize("right", [15, 30])
def test_an_average_narrows_only_over_columns_with_stories_of_their_own(right):
    values, stories = np.arange(30) < right, np.arange(30)
    assert average_interval([(values, stories)] * 2) == pytest.approx(wilson(right, 30))
    assert average_interval([(values, stories), (values, stories + 30)]) == pytest.approx(wilson(2 * right, 60))


def test_an_average_of_one_column_of_differences_is_that_column():
    column = [1, 1, 1, 0, 0, -1, 0, 1], np.array([0, 0, 1, 2, 3, 3, 4, 5])
    assert average_interval([column], paired=True) == pytest.approx(difference_interval(*column))


@pytest.mark.parametrize("accuracies", [[0.93] * 5, [0.8, 0.8, 0.35, 0.6, 0.7], [0.5, 0.97, 0.97, 0.97, 0.97]])
def test_an_average_of_small_columns_covers_the_truth(accuracies):
    generator, sizes = np.random.default_rng(3), [25, 25, 120, 25, 60]
    stories = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    covered = 0
    for _ in range(400):
        columns = [(generator.random(len(each)) < share, each) for each, share in zip(stories, accuracies, strict=True)]
        low, high = average_interval(columns)
        covered += low <= np.mean(accuracies) <= high
    assert covered / 400 >= 0.93


def test_any_sample_gets_an_interval_around_its_mean():
    generator = np.random.default_rng(2)
    for _ in range(300):
        n = generator.integers(1, 12)
        stories, correct, differences = (generator.integers(*ends, n) for ends in ((0, 4), (0, 2), (-1, 2)))
        low, high = accuracy_interval(correct, stories)
        assert 0 <= low <= correct.mean() <= high <= 1 and low < high
        low, high = difference_interval(differences, stories)
        assert -1 <= low <= differences.mean() + 1e-12 and differences.mean() - 1e-12 <= high <= 1 and low < high


def told(name, text, **fields):
    return Example(id=name, story=[text], question="Where?", answer="box", **fields)


def test_a_story_is_one_story_under_any_source_id_or_wording():
    examples = [
        told("a", "Ida left.", source="tomi", story_id="1"),
        told("b", "IDA  left.", source="copy", story_id="2"),
        told("c", "Ida went out.", source="reworded", story_id="2"),
        told("d", "Bo left.", source="tomi"),
    ]
    assert story_codes(examples).tolist() == [0, 0, 0, 1]


def coverage(samples, truth):
    """Of an accuracy, and of the difference between two runs that are equally good."""
    covered = []
    for first, second, stories in samples:
        (low, high), (least, most) = accuracy_interval(first, stories), difference_interval(first - second, stories)
        covered.append([low <= truth <= high, least <= 0 <= most])
    return np.mean(covered, axis=0)


def test_intervals_cover_when_each_story_appears_under_several_sources():
    generator = np.random.default_rng(4)
    examples = [told(f"{source}{story}", f"Story {story}.", source=source) for source in "abc" for story in range(60)]
    runs = np.tile(generator.random((500, 2, 60)) < 0.6, 3).astype(int)
    stories = story_codes(examples)
    assert coverage(((*pair, stories) for pair in runs), 0.6).min() >= 0.93


@pytest.mark.parametrize("sizes", [[40] * 5 + [1] * 500, [100] * 2 + [1] * 1000, [50] * 10 + [2] * 100])
@pytest.mark.parametrize(("accuracy", "correlation"), [(0.5, 0.5), (0.7, 0.99)])
def test_intervals_cover_when_a_few_stories_hold_many_of_the_questions(sizes, accuracy, correlation):
    generator = np.random.default_rng(5)
    samples = (
        (draw(generator, sizes, accuracy, correlation)[0], *draw(generator, sizes, accuracy, correlation))
        for _ in range(400)
    )
    assert coverage(samples, accuracy).min() >= 0.93
