import logging
from unittest.mock import patch

import pytest
import torch
from torch.nn.utils import parameters_to_vector

from tests.training.scripting import RIGHT, WRONG, Script, config, group, story, varied_reward
from timehc_trl import TimeHCTrainer
from timehc_trl.store.run_samples import read_samples
from timehc_trl.training.grpo.monitor import Monitor


def test_a_run_keeps_its_groups_and_its_validation_replies(tiny_model, tmp_path):
    script = Script([(story("Ann"), group(6), group(2)), (story("Val"), [WRONG], None)])
    args = config(tmp_path, prompts_per_step=1, max_steps=2, eval_steps=2)
    with script.playing():
        TimeHCTrainer(tiny_model, None, args, script.examples[:1], script.examples[1:]).train()
    samples = read_samples(tmp_path)
    assert [(sample.kind, sample.step) for sample in samples] == [("train", 1), ("train", 2), ("validation", 2)]
    (kept,), (validated,) = samples[0].groups, samples[2].groups
    assert [reply.text for reply in (*kept.replies, *kept.twin_replies)] == group(6) + group(2)
    assert sorted(kept.twin_story.splitlines()) == sorted(story("Ann").story)
    assert kept.replies[0].rewards == {"format_reward": 1, "accuracy_reward": 2, "temporal_reward": 0.4}
    assert kept.replies[0].advantage == pytest.approx(0.54, abs=1e-3)
    assert (validated.id, validated.replies[0].outcome) == ("Val", "wrong")


def train(model, folder, resume=None, **settings):
    args = config(folder, prompts_per_step=1, num_generations=2, learning_rate=1e-2, **settings)
    trainer = TimeHCTrainer(model, varied_reward, args, [story("Ann"), story("Bo")])
    trainer.train(resume_from_checkpoint=resume)
    return parameters_to_vector(trainer.model.parameters())


def test_keeping_them_changes_no_weight(tiny_model, tmp_path):
    kept = train(tiny_model, tmp_path / "kept", max_steps=3)
    with patch.object(Monitor, "on_train_begin", return_value=None):
        assert torch.equal(train(tiny_model, tmp_path / "not", max_steps=3), kept)
    assert (len(read_samples(tmp_path / "kept")), read_samples(tmp_path / "not")) == (3, [])


def test_they_follow_a_run_through_a_resume_and_an_overwrite(tiny_model, tmp_path):
    saving = {"save_strategy": "steps", "save_steps": 2}
    train(tiny_model, tmp_path, max_steps=2, **saving)
    train(tiny_model, tmp_path, True, max_steps=4, **saving)
    assert [sample.step for sample in read_samples(tmp_path)] == [1, 2, 3, 4]
    train(tiny_model, tmp_path, max_steps=3, overwrite_output_dir=True, **saving)
    assert [sample.step for sample in read_samples(tmp_path)] == [1, 2, 3]


@pytest.mark.parametrize("collapsed", [True, False])
def test_a_model_that_gives_one_answer_to_everything_is_called_collapsed_once(tiny_model, tmp_path, caplog, collapsed):
    examples = [story(f"N{number}", answer=["box", "jar"][number % 2]) for number in range(40)]
    replies = [[RIGHT] if collapsed or example.answer == "box" else [WRONG] for example in examples]
    script = Script(list(zip(examples, replies, replies, strict=True)))
    settings = {"paradigm": "hc", "beta": 0.0, "num_generations": 2, "max_steps": 20, "eval_steps": 10}
    with script.playing(), caplog.at_level(logging.WARNING):
        TimeHCTrainer(
            tiny_model, None, config(tmp_path, prompts_per_step=2, **settings), examples[:20], examples[20:]
        ).train()
    for where in ("in training", "on validation"):
        assert caplog.text.count(f"collapsed {where}: 100% of its answers are 'box'") == collapsed
