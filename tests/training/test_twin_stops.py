import random

import pytest

from tests.training.scripting import (
    RIGHT,
    SLOPPY_WRONG,
    WRONG,
    Script,
    config,
    story,
    trained_advantages,
    varied_reward,
)
from timehc_trl import TimeHCTrainer
from timehc_trl.task.judging import judge
from timehc_trl.task.modes import DELIBERATE, SURFACE
from timehc_trl.task.rewards import temporal_gate
from timehc_trl.training.grpo.twin_stops import TwinStops

SLOW_RIGHT, SLOW_WRONG = (DELIBERATE.write(answer, "So it moved, or not.") for answer in ("box", "jar"))
THREE_LEVELS = [RIGHT, RIGHT, WRONG, SLOPPY_WRONG]
CASES = {
    "none right": ([WRONG], [SLOW_RIGHT]),
    "all right": ([RIGHT], [SLOW_RIGHT]),
    "the bonus cancels": ([RIGHT, WRONG], [SLOW_WRONG]),
    "shut early": (THREE_LEVELS, [RIGHT, RIGHT, RIGHT, SLOW_WRONG]),
    "open before the story's own replies end": ([RIGHT, RIGHT, SLOPPY_WRONG, SLOW_WRONG], [WRONG, WRONG, SLOW_RIGHT]),
    "the last reply opens": (THREE_LEVELS, [RIGHT, RIGHT, WRONG, SLOW_WRONG]),
    "the last reply shuts": (THREE_LEVELS, [RIGHT, RIGHT, WRONG, SLOW_RIGHT]),
}


def run(model, folder, cases, rewards=None, **settings):
    """The advantages, how far each row of the one call got, and the trainer."""
    script = Script([(story(f"N{at}"), *case) for at, case in enumerate(cases)])
    usual = {"prompts_per_step": len(cases), "num_generations": 4, "max_completion_length": 48}
    trainer = TimeHCTrainer(model, rewards, config(folder, **usual | settings), script.examples)
    with script.decoding():
        advantages = trained_advantages(trainer)
    (lengths,) = script.lengths
    return advantages, lengths, trainer


def compare(model, folder, cases, **settings):
    """The names of the cases whose twin was stopped, once the rest is known to be as under `always`."""
    wanted, whole, _ = run(model, folder / "always", cases.values(), **settings)
    found, lengths, trainer = run(model, folder / "needed", cases.values(), twins="when_needed", **settings)
    assert found == pytest.approx(wanted, abs=5e-4)
    ordered, size = len(found), trainer.num_generations
    assert lengths[:ordered] == whole[:ordered]
    stopped = {[*cases][(row - ordered) // size] for row in range(ordered, len(whole)) if lengths[row] < whole[row]}
    assert trainer.state.log_history[0]["temporal/twins_skipped"] == pytest.approx(len(stopped) / len(cases))
    return stopped


@pytest.mark.parametrize(
    ("settings", "cancels"),
    [
        ({"log_completions": True, "num_completions_to_print": 0}, True),
        ({"temporal_mode": "advantage"}, False),
        ({"scale_rewards": "batch"}, False),
        ({"rewards": varied_reward}, False),
    ],
    ids=["paper", "advantage", "batch", "a user's reward"],
)
def test_a_twin_stops_once_it_cannot_matter_and_the_advantages_are_those_of_always(
    tiny_model, tmp_path, settings, cancels
):
    needed = {"the last reply opens", "the last reply shuts"} | (set() if cancels else {"the bonus cancels"})
    assert compare(tiny_model, tmp_path, CASES, **settings) == CASES.keys() - needed


def test_a_forced_opening_counts_as_part_of_the_reply(tiny_model, tmp_path):
    twin = [RIGHT, SURFACE.write("box", "So."), DELIBERATE.write("box", "So it moved, or not, or it did.")]
    cases = {"all right": ([RIGHT, SURFACE.write("box", "So"), DELIBERATE.write("box", "So")], twin)}
    settings = {"mode_choice": "trained", "num_generations": 6, "max_completion_length": 64}
    assert compare(tiny_model, tmp_path, cases, **settings) == {"all right"}


def test_where_rows_cannot_be_stopped_twins_run_as_under_always(tiny_model, tmp_path):
    assert compare(tiny_model, tmp_path, {"none right": CASES["none right"]}, share_prompt=False) == set()


@pytest.mark.parametrize("mu", [0.5, 0.9, 1.0, 1.5])
def test_the_replies_that_are_kept_give_the_gate_of_all_however_processes_split_a_group(tmp_path, mu):
    args, draw, stopped = config(tmp_path, temporal_mu=mu), random.Random(0), 0
    verdicts = {True: judge(RIGHT, "box"), False: judge(WRONG, "box")}
    for _ in range(300):
        ordered, twin = ([draw.random() < share for _ in range(8)] for share in (draw.random(), draw.random()))
        split, kept = draw.randint(1, 8), []
        for own in (slice(split), slice(split, 8)):
            rows = [(is_twin, right) for is_twin in (False, True) for right in (ordered, twin)[is_twin][own]]
            stops = TwinStops(args, [varied_reward], [story("Ann")], [(0, is_twin) for is_twin, _ in rows])
            for row in draw.sample(range(len(rows)), len(rows)):
                if row not in stops.stopped:
                    stops({row: verdicts[rows[row][1]]})
            assert all(rows[row][0] for row in stops.stopped)
            kept += [right for row, (is_twin, right) in enumerate(rows) if is_twin and row not in stops.stopped]
        assert temporal_gate(ordered, kept or [True], mu) == temporal_gate(ordered, twin, mu)
        stopped += len(kept) < 8
    assert stopped > 30
