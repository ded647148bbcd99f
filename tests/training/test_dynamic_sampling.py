import shutil

import pytest

from tests.training.scripting import RIGHT, WRONG, Script, config, group, story
from timehc_trl import TimeHCTrainer


def run(model, folder, mixed, **settings):
    """Of eight questions, the first `mixed` from the end get replies that differ."""
    cases = [(story(f"N{at}."), group(4) if at >= 8 - mixed else [RIGHT], [WRONG]) for at in range(8)]
    with Script(cases).playing() as script:
        args = config(folder, prompts_per_step=2, **settings)
        trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples)
        trainer.train()
    return trainer, trainer.state.log_history[0], script.calls


def test_a_step_is_filled_with_groups_that_have_a_signal(tiny_model, tmp_path):
    trainer, log, calls = run(tiny_model, tmp_path, 3, sampling_rounds=30)
    assert 1 < log["sampling_rounds"] < 30
    assert log["frac_reward_zero_std"] == 0
    assert min(map(abs, trainer._logs["advantages"])) > 0.9
    assert all(any(f"N{at}." in prompt[-1]["content"] for at in (5, 6, 7)) for prompt in trainer._logs["prompt"])
    # The accuracy is the policy's, and not that of the groups which were kept. Only those get twins.
    assert log["accuracy"] == 1
    assert [len(call) for call in calls] == [16] * (int(log["sampling_rounds"]) + 1)


@pytest.mark.parametrize(("mixed", "rounds", "equal"), [(0, 3, 1), (8, 1, 0)])
def test_drawing_stops_at_the_cap_or_at_once(tiny_model, tmp_path, mixed, rounds, equal):
    _, log, calls = run(tiny_model, tmp_path, mixed, sampling_rounds=3, paradigm="hc")
    assert (log["sampling_rounds"], len(calls), log["frac_reward_zero_std"]) == (rounds, rounds, equal)


def test_a_resumed_run_draws_the_same_further_questions(tiny_model, tmp_path):
    def sometimes(completion_ids, id, **columns):
        return [sum(ids) % 7 / 7 * (name in "ABC") for ids, name in zip(completion_ids, id, strict=True)]

    def train(folder, resume):
        settings = {"sampling_rounds": 3, "max_steps": 3, "save_strategy": "steps", "save_steps": 1}
        args = config(folder, prompts_per_step=2, num_generations=2, learning_rate=1e-3, **settings)
        trainer = TimeHCTrainer(tiny_model, sometimes, args, [story(name) for name in "ABCDEFGH"])
        trainer.train(resume_from_checkpoint=resume)
        return trainer

    whole = train(tmp_path / "whole", None)
    assert max(log["sampling_rounds"] for log in whole.state.log_history[1:3]) > 1
    shutil.copytree(tmp_path / "whole/checkpoint-1", tmp_path / "resumed/checkpoint-1")
    resumed = train(tmp_path / "resumed", True)
    assert all(map(lambda ours, theirs: ours.equal(theirs), whole.model.parameters(), resumed.model.parameters()))
