"""QLoRA with real bitsandbytes, on the CPU."""

import shutil

import pytest
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from tests.training.commands import record_of, refusal, tales, train, weights_of
from timehc_trl import TimeHCSFTConfig, TimeHCSFTTrainer, evaluate_model
from timehc_trl.cli import main
from timehc_trl.sampling.checkpoint import Checkpoint

pytest.importorskip("bitsandbytes")
pytestmark = pytest.mark.usefixtures("workspace")

QLORA = "--use_peft --lora_r 2 --lora_target_modules all-linear --load_in_4bit"
TOKENS = torch.arange(10, 30)[None]


def logits(model):
    with torch.no_grad():
        return model.eval()(TOKENS).logits


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [("sft", "--bf16 true"), ("grpo", "--format_warmup_steps 1 --reward_funcs tests.training.scripting:varied_reward")],
)
def test_a_resumed_run_equals_an_unbroken_one(trainer, flags):
    train(trainer, f"{QLORA} {flags}")
    unbroken, first = weights_of(), weights_of("run/checkpoint-1")
    assert {tensor.dtype for tensor in unbroken.values()} == {torch.float32}
    assert any(not torch.equal(unbroken[name], first[name]) for name in first)
    shutil.rmtree("run/checkpoint-2")
    train(trainer, f"{QLORA} {flags} --resume_from_checkpoint true")
    torch.testing.assert_close(weights_of(), unbroken, rtol=0, atol=0)


def test_the_adapter_is_scored_merged_and_continued_on_its_quantized_base():
    args = TimeHCSFTConfig("run", max_steps=3, learning_rate=1e-2, use_cpu=True, save_strategy="no")
    options = {"peft_config": LoraConfig(r=2), "quantization_config": BitsAndBytesConfig(load_in_4bit=True)}
    trainer = TimeHCSFTTrainer("model", args, train_dataset=tales(3), **options)
    trainer.train()
    trainer.save_model()
    trained = logits(trainer.model)
    on_the_whole_base = logits(Checkpoint.find("run").load_model({"quantization_config": None}))
    assert (on_the_whole_base - trained).abs().max() > 0.02

    main(["merge", "--model_name_or_path", "run", "--output_dir", "merged"])
    merged = AutoModelForCausalLM.from_pretrained("merged")
    assert not hasattr(merged.config, "quantization_config")
    for model in (Checkpoint.find("run").load_for_sampling(), merged):
        torch.testing.assert_close(logits(model), trained, rtol=0, atol=2e-3)
    scored = [evaluate_model(name, tales(2), max_new_tokens=3, backend="transformers") for name in ("run", "merged")]
    assert [row.reply for row in scored[0].predictions] == [row.reply for row in scored[1].predictions]

    train("grpo", "--model_name_or_path run --output_dir next")
    assert record_of("next")["settings"]["quantization"] == record_of()["settings"]["quantization"]


def test_validation_leaves_the_base_as_it_is_on_a_cpu_with_bf16(monkeypatch):
    flags = f"{QLORA} --validation_share 0.2 --eval_strategy steps --eval_steps 1"
    for has_bf16 in (False, True):
        monkeypatch.setattr("bitsandbytes.nn.modules.has_avx512bf16", lambda answer=has_bf16: answer)
        train("sft", f"{flags} --output_dir {has_bf16}")
    torch.testing.assert_close(weights_of("True"), weights_of("False"), rtol=0, atol=0)


def test_what_cannot_be_trained_is_refused(capsys):
    assert "add use_peft" in refusal(capsys, train, "sft", "--load_in_4bit")
    train("sft", QLORA)
    resumed = f"{QLORA} --load_in_4bit false --resume_from_checkpoint true"
    assert "quantization: was" in refusal(capsys, train, "sft", resumed)
