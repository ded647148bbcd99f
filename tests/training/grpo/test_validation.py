import pytest
import torch
from transformers import EarlyStoppingCallback

from tests.sampling.lively import save_lively_model
from tests.training.scripting import RIGHT, WRONG, Script, config, group, story
from timehc_trl import InputError, TimeHCTrainer, evaluate_model
from timehc_trl.training.grpo.planning import plan_grpo

THOUGHT = "<think>It was moved.</think><answer>box</answer>"
HELD_OUT = [story("Val", source="a"), story("Vic", source="a"), story("Wes", source="b")]


def validated(model, folder, rewards=None, replies=(RIGHT, WRONG, THOUGHT), **settings):
    script = Script(
        [
            (story("Ann"), group(4), group(4)),
            *((row, [reply], None) for row, reply in zip(HELD_OUT, replies, strict=True)),
        ]
    )
    args = config(folder, prompts_per_step=1, eval_steps=1, per_device_eval_batch_size=2, **settings)
    trainer = TimeHCTrainer(model, rewards, args, script.examples[:1], HELD_OUT)
    with script.playing():
        trainer.train()
    return trainer, next(log for log in trainer.state.log_history if "eval_accuracy" in log)


def test_accuracy_is_reported_by_source_and_format_apart_from_it(tiny_model, tmp_path):
    _, log = validated(tiny_model, tmp_path, replies=("box", WRONG, THOUGHT))
    assert (log["eval_accuracy"], log["eval_accuracy/a"], log["eval_accuracy/b"]) == (2 / 3, 0.5, 1)
    assert log["eval_format_rate"] == 2 / 3


def test_the_best_checkpoint_can_be_chosen_by_reward(tiny_model, tmp_path):
    settings = {"metric_for_best_model": "reward", "load_best_model_at_end": True, "reward_weights": [1, 1, 1, 10]}
    trainer, log = validated(
        tiny_model, tmp_path, lambda prompts, **_: [1] * len(prompts), save_strategy="steps", save_steps=1, **settings
    )
    assert trainer.state.best_metric == log["eval_reward"] == pytest.approx((3 - 0.5 + 3) / 3 + 10)


def test_early_stopping_follows_the_validation_accuracy(tiny_model, tmp_path):
    script = Script([(story("Ann"), group(4), group(4)), (HELD_OUT[0], [RIGHT], None)])
    args = config(tmp_path, prompts_per_step=1, eval_steps=1, max_steps=9, load_best_model_at_end=True)
    trainer = TimeHCTrainer(
        tiny_model, None, args, script.examples[:1], HELD_OUT[:1], callbacks=[EarlyStoppingCallback(2)]
    )
    with script.playing():
        trainer.train()
    assert (trainer.state.global_step, trainer.state.best_global_step) == (3, 1)


def test_a_users_reward_sees_no_validation_reply_otherwise(tiny_model, tmp_path):
    seen = set()
    validated(tiny_model, tmp_path, lambda id, **_: seen.update(id) or [0] * len(id))
    assert seen == {"Ann"}


@pytest.mark.parametrize("metric", ["loss", "eval_kl", "accuracy/c"])
def test_a_best_metric_that_validation_lacks_is_refused_by_the_plan(tiny_model, tmp_path, metric):
    with pytest.raises(InputError, match=r"validation has accuracy, format_rate, reward.*accuracy/b"):
        plan_grpo(
            tiny_model, config(tmp_path, prompts_per_step=1, metric_for_best_model=metric), [story("Ann")], HELD_OUT
        )


@pytest.mark.parametrize(
    "settings",
    [{}, {"repetition_penalty": 5.0}, {"generation_kwargs": {"no_repeat_ngram_size": 1, "min_new_tokens": 3}}],
    ids=str,
)
def test_validation_writes_the_replies_of_timehc_eval_and_draws_no_random_number(tmp_path, settings):
    model = save_lively_model(tmp_path / "model")
    args = config(tmp_path / "run", prompts_per_step=1, max_completion_length=24, **settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=[story("Ann")])
    trainer.save_model()
    state = torch.get_rng_state()
    replies = trainer.sampler.answer_greedily(HELD_OUT)[1]
    assert torch.equal(state, torch.get_rng_state())
    evaluation = evaluate_model(args.output_dir, HELD_OUT, backend="transformers", max_new_tokens=24, progress=False)
    assert [reply.reply for reply in replies] == [prediction.reply for prediction in evaluation.predictions]
