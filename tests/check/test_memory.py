"""The estimate's terms, each against the bytes that a real run of a small model holds."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import Qwen2Config, Qwen2ForCausalLM, TrainerCallback

from timehc_trl.check import memory
from timehc_trl.check.fit import judge_fit
from timehc_trl.check.sizing import total_steps
from timehc_trl.check.tiny_model import save_tiny_model, short_stories, varied_reward
from timehc_trl.commands.train_flags import parse_flags
from timehc_trl.commands.train_plan import build_trainer, plan_run
from timehc_trl.sampling.precision import decoding_copy

GRPO = "grpo --prompts_per_step 1 --num_generations 2 --max_completion_length 2"
LORA = "--use_peft --lora_target_modules all-linear"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_tiny_model(folder)
    shape = {"hidden_size": 128, "intermediate_size": 512, "num_hidden_layers": 3, "num_attention_heads": 2}
    Qwen2ForCausalLM(Qwen2Config(vocab_size=512, num_key_value_heads=1, **shape)).save_pretrained(folder)
    return folder


@pytest.fixture
def plan(model, tmp_path):
    """A planned run, and its workload as the estimate sees it."""

    def make(command, examples=None):
        trainer, *flags = command.split()
        usual = [f"--model_name_or_path={model}", f"--output_dir={tmp_path}", "--dataset_name=unused", "--use_cpu"]
        usual += ["--system_prompt=", "--max_steps=1", "--bf16=false", "--eval_strategy=no", "--disable_tqdm=true"]
        run = plan_run(parse_flags(trainer, [*usual, *flags]), examples or short_stories(2))
        return run, judge_fit(run.plan, run.args, run.skeleton, quantization=run.quantization).run

    return make


def bytes_of(tensors):
    return sum({tensor.data_ptr(): tensor.untyped_storage().nbytes() for tensor in tensors}.values())


def scales(parameter):
    """What bitsandbytes keeps beside 4-bit weights, without its small fixed tables."""
    state = getattr(parameter, "quant_state", None)
    return [state.absmax, *([state.state2.absmax] if state.nested else [])] if state else []


class Gradients(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
        self.bytes = bytes_of(parameter.grad for parameter in model.parameters() if parameter.grad is not None)


@pytest.mark.parametrize(
    "command",
    [
        "sft",
        "sft --freeze_embeddings",
        "sft --optim sgd",
        f"sft {LORA} --dtype bfloat16",
        f"sft {LORA} --load_in_4bit",
        f"sft {LORA} --load_in_4bit --use_bnb_nested_quant",
        GRPO,
        f"{GRPO} {LORA}",
    ],
)
def test_the_weights_the_optimizer_and_the_files_take_what_was_estimated(plan, command):
    if "4bit" in command:
        pytest.importorskip("bitsandbytes")
    run, workload = plan(command)
    gradients = Gradients()
    trainer = build_trainer(run, rewards=[varied_reward], callbacks=[gradients])
    trainer.train()
    trainer.save_model()
    models = filter(None, [trainer.model, getattr(trainer, "ref_model", None)])
    weights = [tensor for model in models for weight in model.parameters() for tensor in (weight, *scales(weight))]
    moments = [value for state in trainer.optimizer.state.values() for value in state.values() if value is not None]
    assert memory.state_bytes(workload) == pytest.approx(bytes_of([*weights, *moments]) + gradients.bytes, rel=0.005)
    files = [file for file in Path(run.args.output_dir).rglob("*") if file.suffix in (".safetensors", ".pt")]
    assert sum(memory.disk_bytes(workload).values()) == pytest.approx(sum(f.stat().st_size for f in files), rel=0.05)


@pytest.mark.parametrize(
    ("flags", "most"),
    [
        ("--save_steps 2 --save_total_limit 1 --eval_strategy no", 2),
        ("--save_steps 2 --save_total_limit 1 --metric_for_best_model loss", 3),
        ("--load_best_model_at_end", 5),
        ("--load_best_model_at_end --save_steps 5", 6),
        ("--load_best_model_at_end --save_strategy best", 5),
        ("--load_best_model_at_end --save_total_limit 3", 4),
    ],
)
def test_the_checkpoints_of_best_validations_are_counted(plan, flags, most):
    _, workload = plan(f"sft --max_steps 10 --eval_strategy steps --eval_steps 2 {flags}")
    assert f"{most} checkpoints" in memory.disk_bytes(workload)


@pytest.mark.parametrize("flags", ["", LORA, f"{LORA} --dtype bfloat16", f"{LORA} --load_in_4bit"])
def test_the_copy_that_replies_are_decoded_from_is_counted(plan, flags):
    if "4bit" in flags:
        pytest.importorskip("bitsandbytes")
    run, workload = plan(f"{GRPO} --bf16 true {flags}")
    policy = build_trainer(run).model
    copy = decoding_copy(policy, torch.bfloat16)
    added = bytes_of([*policy.parameters(), *copy.parameters()]) - bytes_of(policy.parameters())
    assert memory.decoding_copy_bytes(workload) == pytest.approx(added, rel=0.01)


def test_a_pass_keeps_about_what_was_estimated_for_its_backward(plan, model):
    _, workload = plan("sft --gradient_checkpointing false --per_device_train_batch_size 2")
    policy, kept = Qwen2ForCausalLM.from_pretrained(model), []
    tokens = torch.zeros(workload.batch, workload.prompt_tokens, dtype=torch.long)
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: kept.append(tensor) or tensor, lambda tensor: tensor):
        policy(tokens, labels=tokens)
    storages = {tensor.untyped_storage().data_ptr(): tensor.untyped_storage().nbytes() for tensor in kept}
    measured = sum(storages.values()) - bytes_of(policy.parameters())
    assert memory.activation_bytes(workload) == pytest.approx(measured, rel=0.2)


@pytest.mark.parametrize("command", ["sft", "sft --batch_by_story", "sft --packing --max_length 900", GRPO])
def test_an_epoch_takes_the_steps_that_were_counted(plan, command):
    first, second, third = short_stories(3)
    examples = [first, replace(second, story=first.story), third]
    run, _ = plan(f"{command} --max_steps=-1 --num_train_epochs 1 --save_strategy no", examples)
    trainer = build_trainer(run, rewards=[varied_reward])
    trainer.train()
    assert total_steps(run.plan, run.args, 1)[0] == trainer.state.global_step
