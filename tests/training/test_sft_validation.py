from dataclasses import replace

import pytest
from peft import LoraConfig

from tests.training.scripting import story
from tests.training.test_sft import sft
from timehc_trl import InputError, evaluate_model
from timehc_trl.store.run_samples import read_samples

EXAMPLES = [story("Ann"), replace(story("Bo"), id="set", choices=[], answer=["Ann", "Bo"])]
VALIDATING = {"eval_strategy": "steps", "eval_steps": 20, "gradient_checkpointing": False, "learning_rate": 1e-2}


def test_validation_judges_replies_as_evaluation_does_and_picks_the_best_checkpoint(tiny_model, tmp_path):
    settings = {"max_steps": 60, "per_device_train_batch_size": 2, "eval_on_start": True, **VALIDATING}
    settings |= {"load_best_model_at_end": True, "save_strategy": "steps", "save_steps": 20}
    trainer = sft(tiny_model, tmp_path, EXAMPLES, {"eval_dataset": EXAMPLES}, **settings)
    trainer.train()
    trainer.save_model()
    curve = {row["step"]: row["eval_accuracy"] for row in trainer.state.log_history if "eval_accuracy" in row}
    assert (curve[0], curve[60]) == (0, 1)
    assert trainer.state.best_global_step == min(step for step, accuracy in curve.items() if accuracy == 1)
    assert {sample.step: sample.accuracy for sample in read_samples(tmp_path)} == curve
    evaluation = evaluate_model(str(tmp_path), EXAMPLES, backend="transformers", max_new_tokens=16, progress=False)
    assert [prediction.reply for prediction in evaluation.predictions] == ["box", "Ann, Bo"]
    wrong_label = [replace(EXAMPLES[0], choices=[], answer="shed")]
    assert trainer.evaluate(wrong_label, metric_key_prefix="test")["test_accuracy"] == 0


@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules=["v_proj"], lora_dropout=0.3)])
def test_generating_replies_changes_no_weight(tiny_model, tmp_path, adapter):
    weights = []
    for judges in (True, False):
        settings = VALIDATING | {"eval_steps": 1, "max_steps": 3, "gradient_checkpointing": True}
        options = {"eval_dataset": EXAMPLES, "peft_config": adapter}
        trainer = sft(tiny_model, tmp_path / str(judges), EXAMPLES, options, eval_accuracy=judges, **settings)
        trainer.train()
        assert any("eval_accuracy" in row for row in trainer.state.log_history) == judges
        weights.append(list(trainer.model.parameters()))
    assert all(ours.equal(theirs) for ours, theirs in zip(*weights, strict=True))


def test_a_metric_that_validation_does_not_report_is_refused_before_training(tiny_model, tmp_path):
    with pytest.raises(InputError, match="metric_for_best_model"):
        sft(tiny_model, tmp_path, EXAMPLES, {"eval_dataset": EXAMPLES}, metric_for_best_model="reward", **VALIDATING)
