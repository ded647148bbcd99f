"""However rows are grouped and shared, the gradient is that of stock TRL on the same rows, read one by one."""

import pytest
import torch
from datasets import Dataset
from peft import LoraConfig
from trl import SFTConfig, SFTTrainer

from tests.tiny import save_tiny_model
from tests.training.test_sft import sft
from timehc_trl.sampling.shared_prompt.attention import MODEL_TYPES
from timehc_trl.task.example import Example

BOTH_MODES = {"paradigm": "hc", "system_prompt": "", "taught_modes": ["deliberate", "intuitive"]}
EXAMPLES = [
    Example(
        id=f"{name}{number}",
        story=[f"{name} put the key in the box.", f"{name} left.", "Cy moved the key to the bag."],
        question=question,
        answer=answer,
        reasoning=reasoning,
    )
    for name in ("Ann", "Bo")
    for number, (question, answer, reasoning) in enumerate(
        [
            ("Where is the key?", "bag", "Cy moved it last."),
            (f"Where does {name} think the key is?", "box", f"{name} left before Cy moved it."),
            ("Where was the key?", "box", ""),
        ]
    )
]


def gradient(trainer, items=None):
    """Of one batch that holds the whole training set, with its loss and the widths of the passes."""
    batch = trainer.data_collator(list(trainer.train_dataset) if items is None else items)
    shapes = []
    trainer.model.get_input_embeddings().register_forward_pre_hook(lambda _, ids: shapes.append(ids[0].numel()))
    loss = trainer.compute_loss(trainer.model.train(), batch)
    loss.backward()
    grads = torch.cat([weight.grad.flatten() for weight in trainer.model.parameters() if weight.requires_grad])
    return grads, loss.item(), sum(shapes)


def stock_like(trainer, model, folder, **options):
    rows = [
        {"input_ids": [*lesson.prompt_ids, *reply], "labels": [-100] * len(lesson.prompt_ids) + reply}
        for lesson in trainer.plan.train.lessons
        for reply in lesson.reply_ids
    ]
    args = SFTConfig(str(folder), use_cpu=True, bf16=False, loss_type=trainer.args.loss_type)
    stock = SFTTrainer(model, args, train_dataset=Dataset.from_list(rows), **options)
    stock.model.load_state_dict(trainer.model.state_dict())
    return stock


def assert_same_gradient(ours, stock):
    (our_grads, our_loss, our_tokens), (stock_grads, stock_loss, stock_tokens) = gradient(ours), gradient(stock)
    assert our_loss == pytest.approx(stock_loss, rel=1e-5)
    assert (our_grads - stock_grads).norm() < 1e-5 * stock_grads.norm()
    return our_tokens / stock_tokens


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_a_story_is_read_once_with_the_gradient_of_reading_it_for_each_reply(tmp_path, model_type):
    model = save_tiny_model(tmp_path / "model", model_type, sliding_window=None, head_dim=32)
    ours = sft(model, tmp_path / "run", EXAMPLES, batch_by_story=True, **BOTH_MODES)
    assert [len(item["seq_lengths"]) for item in ours.train_dataset] == [5, 5]
    assert assert_same_gradient(ours, stock_like(ours, model, tmp_path)) < 0.5


def test_a_lora_under_the_dft_loss_gets_the_same_gradient_and_the_same_log(tiny_model, tmp_path):
    def options():
        return {"peft_config": LoraConfig(target_modules="all-linear", init_lora_weights=False, task_type="CAUSAL_LM")}

    ours = sft(tiny_model, tmp_path, EXAMPLES * 2, options(), loss_type="dft", **BOTH_MODES)
    stock = stock_like(ours, tiny_model, tmp_path, **options())
    assert assert_same_gradient(ours, stock) < 0.5
    logs = [{}, {}]
    for trainer, log in zip((ours, stock), logs, strict=True):
        trainer.log(log)
    assert {"num_tokens", "entropy", "mean_token_accuracy"} <= set(logs[0])
    assert logs[0] == pytest.approx(logs[1], rel=1e-5)


def test_frozen_embeddings_stay_while_the_layers_learn(tiny_model, tmp_path):
    settings = {"batch_by_story": True, "freeze_embeddings": True, "warmup_steps": 0, "max_steps": 2}
    trainer = sft(tiny_model, tmp_path, EXAMPLES, **settings, **BOTH_MODES)
    before = {name: weight.clone() for name, weight in trainer.model.named_parameters()}
    trainer.train()
    unchanged = {name for name, weight in trainer.model.named_parameters() if weight.equal(before[name])}
    assert unchanged == {"model.embed_tokens.weight", "lm_head.weight"}
    assert trainer.state.epoch == 1


def test_a_story_with_too_many_questions_is_split_and_loses_none(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path, EXAMPLES, batch_by_story=True, max_length=200, **BOTH_MODES)
    rows = [len(item["seq_lengths"]) for item in trainer.train_dataset]
    assert sum(rows) == 10
    assert len(rows) > 2
    assert all(gradient(trainer, [item])[2] <= 200 for item in trainer.train_dataset)
