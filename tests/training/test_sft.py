import json
from collections import Counter

import pytest
from peft import LoraConfig

from tests.tiny import CHATML_TEMPLATE, PREFILLING_TEMPLATE, tiny_tokenizer
from tests.training.scripting import config, story
from timehc_trl import InputError, TimeHCSFTConfig, TimeHCSFTTrainer, TimeHCTrainer, evaluate_model
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.example import Example
from timehc_trl.task.judging import judge
from timehc_trl.task.modes import INTUITIVE
from timehc_trl.task.replies import parse_reply
from timehc_trl.training.targets import taught_reply

TRACE = story("Ann", reasoning="She moved it last.")


def sft(model, folder, examples, trainer_options=None, **settings):
    args = TimeHCSFTConfig(
        str(folder), **{"use_cpu": True, "disable_tqdm": True, "save_strategy": "no", "max_steps": 1} | settings
    )
    return TimeHCSFTTrainer(model, args, train_dataset=examples, **trainer_options or {})


def split_by_mask(trainer, row=0):
    """The texts without and with loss, as the collator hands them to the model."""
    batch = trainer.data_collator([trainer.train_dataset[row]])
    ids, labelled = batch["input_ids"][0], batch["labels"][0] != -100
    return trainer.processing_class.decode(ids[~labelled]), trainer.processing_class.decode(
        batch["labels"][0][labelled]
    )


@pytest.mark.parametrize(
    ("paradigm", "template", "taught"),
    [
        ("long_thought_sft", CHATML_TEMPLATE, "<think>\nShe moved it last.\n</think>\n<answer> box</answer><|im_end|>"),
        ("long_thought_sft", PREFILLING_TEMPLATE, "She moved it last.\n</think>\n<answer> box</answer><|im_end|>"),
        ("direct_sft", CHATML_TEMPLATE, "box<|im_end|>"),
        ("direct_sft", PREFILLING_TEMPLATE, "</think>\nbox<|im_end|>"),
    ],
    ids=["thought", "thought, prefilled", "direct", "direct, prefilled"],
)
def test_labels_hold_the_reply_and_its_end_and_none_of_the_prompt(tiny_model, tmp_path, paradigm, template, taught):
    tokenizer = tiny_tokenizer(template)
    tokenizer.pad_token = tokenizer.eos_token
    trainer = sft(tiny_model, tmp_path, [TRACE], {"processing_class": tokenizer}, paradigm=paradigm)
    prompt, prefill = trainer.plan.codec.render(Request.about(TRACE, trainer.plan.prompter))
    assert split_by_mask(trainer) == (prompt, taught)
    reply = judge(prefill + taught.removesuffix("<|im_end|>"), "box", paradigm=trainer.plan.prompter.paradigm)
    assert (reply.answer, reply.problem) == ("box", None)


def test_a_long_trace_is_dropped_and_never_cut(tiny_model, tmp_path):
    examples = [TRACE, story("Bo", reasoning="And so on. " * 100)]
    trainer = sft(tiny_model, tmp_path, examples, paradigm="long_thought_sft", max_length=400)
    assert len(trainer.train_dataset) == 1
    assert trainer.plan.record["data"]["dropped"] == {"custom over max_length": 1}


@pytest.mark.parametrize(
    ("example", "cause"),
    [(story("Ann"), "no example has any"), (story("Ann", reasoning="a</think>b"), "holds a reply tag")],
)
def test_a_trace_that_would_teach_a_bad_format_is_refused(tiny_model, tmp_path, example, cause):
    with pytest.raises(InputError, match=cause):
        sft(tiny_model, tmp_path, [example], paradigm="long_thought_sft")


def test_an_example_without_reasoning_is_taught_to_answer_at_once_and_is_counted(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path, [TRACE, story("Bo")], paradigm="long_thought_sft")
    assert split_by_mask(trainer, 1)[1] == "<answer> box</answer><|im_end|>"
    counts = {"replies_by_mode": {"deliberate": 1, "intuitive": 1}, "without_reasoning": 1}
    assert trainer.plan.record["lessons"].items() >= counts.items()
    assert any("1 of 2 examples have no reasoning" in warning for warning in trainer.plan.warnings)


@pytest.mark.parametrize(
    ("line", "answer", "taught"),
    [("It is in the satchel.", "satchel", " satchel"), ("苹果在篮子里。", "篮子", "篮子"), ("Ann left.", "no", " no")],
)
def test_an_answer_is_taught_as_the_story_spells_it(line, answer, taught):
    example = Example(id="a", story=[line], question="?", answer=answer)
    assert taught_reply(example, INTUITIVE) == f"<answer>{taught}</answer>"


def test_a_run_that_began_with_unspaced_answers_is_resumed_with_them(tiny_model, tmp_path):
    settings = {"paradigm": "long_thought_sft", "save_strategy": "steps", "save_steps": 1, "max_steps": 3}
    sft(tiny_model, tmp_path, [TRACE], **settings).train()
    file = tmp_path / "checkpoint-1" / "timehc_run.json"
    record = json.loads(file.read_text())
    del record["lessons"]
    file.write_text(json.dumps(record))
    for checkpoint in ("checkpoint-1", "checkpoint-2"):
        trainer = sft(tiny_model, tmp_path, [TRACE], **settings)
        trainer.train(str(tmp_path / checkpoint))
        assert split_by_mask(trainer)[1].endswith("<answer>box</answer><|im_end|>")


def test_the_warm_up_teaches_each_mode_and_not_the_answer(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path, [story(f"N{at}") for at in range(120)], paradigm="hc", format_only=True)
    replies = [parse_reply(split_by_mask(trainer, row)[1].removesuffix("<|im_end|>")) for row in range(120)]
    assert Counter(reply.mode for reply in replies) == {"intuitive": 40, "surface": 40, "deliberate": 40}
    assert 45 < sum(reply.answer == "box" for reply in replies) < 75


def test_a_tuned_model_stops_by_itself_and_is_evaluated_as_it_was_trained(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path, [TRACE], max_steps=40, learning_rate=1e-2, gradient_checkpointing=False)
    trainer.train()
    trainer.save_model()
    evaluation = evaluate_model(str(tmp_path), [TRACE], backend="transformers", max_new_tokens=16, progress=False)
    (prediction,) = evaluation.predictions
    assert (evaluation.settings.paradigm, prediction.reply, prediction.finish_reason) == ("direct_sft", "box", "stop")


@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules=["v_proj"], task_type="CAUSAL_LM")])
def test_an_sft_checkpoint_starts_a_grpo_run(tiny_model, tmp_path, adapter):
    first = sft(tiny_model, tmp_path / "sft", [TRACE], {"peft_config": adapter}, warmup_steps=0, learning_rate=0.01)
    first.train()
    first.save_model()
    second = TimeHCTrainer(tmp_path / "sft", args=config(tmp_path / "grpo", prompts_per_step=1), train_dataset=[TRACE])
    tuned = {name: value for name, value in first.model.named_parameters() if value.requires_grad}
    assert all(second.model.get_parameter(name).equal(value) for name, value in tuned.items())
    second.train()
    assert second.state.log_history[0]["kl"] == pytest.approx(0, abs=1e-6)
    assert second.plan.record["base_model"] == tiny_model
    assert second.plan.record["earlier_data"] == [first.plan.record["data"]]
