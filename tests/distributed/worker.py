"""What each launched process runs: `worker.py MODEL FOLDER SCENARIO...`. One launch serves many, as it is slow."""

import json
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import torch
from accelerate.utils import DeepSpeedPlugin, gather_object
from transformers import AutoModelForCausalLM, TrainerCallback
from transformers.integrations.deepspeed import unset_hf_deepspeed_config
from trl.generation.vllm_generation import VLLMGeneration

from tests.training.grpo.test_vllm_server import served_step
from tests.training.scripting import RIGHT, SLOPPY_RIGHT, WRONG, Script, config, steps_seen, story
from timehc_trl import InputError, TimeHCTrainer
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples
from timehc_trl.sampling.sampler import Request
from timehc_trl.task.modes import DELIBERATE, SURFACE
from timehc_trl.training.grpo.vllm_engine import VllmEngine
from timehc_trl.training.trl_adapter.trainer import DurableTrainer

USE_CPU = os.environ.get("WORKER_USE_CPU", "True") == "True"
MIXED = [RIGHT, SLOPPY_RIGHT, WRONG, "<think>Hm, the jar.</think>" + WRONG]
# Twelve rows a step, so the middle group straddles two processes. In the second step, the second process has no twin
# and `deferred` skips the only one. In the third, no process has any.
STEPS = [
    [(story("Ann"), MIXED, [RIGHT]), (story("Bo"), MIXED, [RIGHT, RIGHT, WRONG, WRONG]), (story("Cy"), MIXED, [WRONG])],
    [
        (story("Dee"), [RIGHT, WRONG], [WRONG]),
        *((story(name, kind="situation"), MIXED, None) for name in ("Ed", "Flo")),
    ],
    [(story(name, kind="situation"), MIXED, None) for name in ("Gus", "Hal", "Ivy")],
]


def engine_of(trainer):
    name = "fsdp2" if trainer.is_fsdp_enabled and trainer.accelerator.is_fsdp2 else type(trainer.model_wrapped).__name__
    if trainer.is_deepspeed_enabled:
        assert not any(getattr(each, "ds_persist", False) for each in trainer.model.parameters())
        offload = trainer.model_wrapped.zero_offload_optimizer()
        name = f"zero{trainer.model_wrapped.zero_optimization_stage()}" + "_offload" * (
            bool(offload) and offload.device == "cpu"
        )
    return [name, trainer.accelerator.num_processes]


def scripted(model, folder):
    """Rewards and updates of three scripted steps, for each way of computing them."""
    results = {}
    variants = {"shared": {}, "stock": {"share_prompt": False}, "deferred": {"twins": "deferred"}}
    for name, settings in variants.items():
        script = Script([case for step in STEPS for case in step])
        batch = {"prompts_per_step": 3, "num_generations": 4, "per_device_train_batch_size": 3, "max_steps": 3}
        # A wide epsilon makes Adam's step follow the gradient, where it would otherwise magnify rounding.
        update = {"learning_rate": 0.1, "adam_epsilon": 1.0, "beta": 0.5, "gradient_checkpointing": True}
        args = config(folder / name, use_cpu=USE_CPU, **batch, **update, **settings)
        trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples)
        with script.playing(), steps_seen() as steps:
            trainer.train()
        rewards = [{key: values.flatten().tolist() for key, values in step.rewards.items()} for step in steps]
        trainer.save_model()
        assert trainer.shares_prompt == (name != "stock")
        results[name] = {"rewards": rewards, "engine": engine_of(trainer), "log": trainer.state.log_history[:3]}
    return results


def options(model, folder):
    """Two steps under a trained choice of mode, and two that share one generation."""
    every_mode = [
        RIGHT,
        WRONG,
        SURFACE.write("jar", "So."),
        DELIBERATE.write("box", "So"),
        DELIBERATE.write("jar", "So"),
    ]
    varied = [(story(name), every_mode, every_mode[1:]) for name in ("Ann", "Bo", "Cy")]
    variants = {
        "choice": (varied, {"mode_choice": "trained", "temporal_mode": "disagree", "token_price": 0.05}),
        "reused": (varied, {"num_iterations": 2, "loss_type": "dapo"}),
    }
    results = {}
    for name, (cases, settings) in variants.items():
        batch = {"prompts_per_step": 3, "num_generations": 6, "per_device_train_batch_size": 3, "max_steps": 2}
        update = {"learning_rate": 0.1, "adam_epsilon": 1.0, "max_completion_length": 40}
        args = config(folder / name, use_cpu=USE_CPU, **batch, **update, **settings)
        with Script(cases).playing() as script:
            trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples)
            trainer.train()
        trainer.save_model()
        results[name] = trainer.state.log_history[:2]
    return results


def savings(model, folder, **settings):
    """A real decoding in which one process finishes first, and passes in which one or both have only idle rows."""
    slow = DELIBERATE.write("box", "So it moved, or not.")
    cases = [(story("Ann"), MIXED, [WRONG, WRONG, slow]), *((story(name), [RIGHT], [RIGHT]) for name in ("Bo", "Cy"))]
    batch = {"prompts_per_step": 3, "num_generations": 4, "per_device_train_batch_size": 2, "max_steps": 2}
    update = {"learning_rate": 0.1, "adam_epsilon": 1.0, "max_completion_length": 48, "beta": 0.0}
    args = config(folder, use_cpu=USE_CPU, **batch, **update, **settings)
    with Script(cases).decoding() as script:
        trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples)
        trainer.train()
    trainer.save_model()
    return trainer.state.log_history[:2]


def ungathered(model, folder):
    try:
        savings(model, folder, ds3_gather_for_generation=False)
    except InputError as error:
        return str(error)
    return "it trained"


def reused_and_resumed(model, folder):
    """A checkpoint between two uses of one generation."""
    grpo(model, folder / "unbroken", "--num_iterations", "2")
    if os.environ.get("RANK", "0") == "0":
        shutil.copytree(folder / "unbroken/checkpoint-1", folder / "resumed/checkpoint-1")
    gather_object([None])
    return grpo(model, folder / "resumed", "--num_iterations", "2", "--resume_from_checkpoint", "true")


def stops_with_vllm(model, folder):
    """The engine's first replies under further stops, and what it was seeded with."""
    found = {}

    def note(trainer):
        found["seed"] = trainer.vllm_generation.llm.llm_engine.model_config.seed

    stops = '{"stop_strings": ["e"], "eos_token_id": [100, 101]}'
    flags = ["--use_vllm", "true", "--max_prompt_length", "512", "--seed", "7", "--generation_kwargs", stops]
    with steps_seen() as steps:
        run_command("grpo", model, folder, *flags, "--max_completion_length", "64", before_training=note)
    return found | {"replies": [[reply.reply, reply.finish_reason] for group in steps[0].replies for reply in group]}


def choice_with_vllm(model, folder):
    return grpo(model, folder, "--config", "timehc_recommended", "--max_prompt_length", "256", "--num_generations", "6")


def served(model, folder):
    return served_step(model, folder)


def run_command(kind, model, folder, *flags, before_training=lambda trainer: None):
    data = folder.parent / f"data-{os.environ.get('RANK', 0)}"
    examples = [story("Ann"), story("Bo", kind="situation"), story("Cy"), story("Dee", kind="situation")]
    write_examples(examples, data / "train.jsonl", overwrite=True)
    write_examples(examples[:3], data / "validation.jsonl", overwrite=True)
    usual = ["--model_name_or_path", model, "--dataset_name", str(data), "--output_dir", str(folder)]
    usual += ["--max_steps", "2", "--save_steps", "1", "--logging_steps", "1", "--learning_rate", "1e-2"]
    usual += ["--system_prompt", "Answer.", "--use_cpu", str(USE_CPU), "--disable_tqdm", "true", "--warmup_steps", "0"]
    if kind == "grpo":
        usual += ["--prompts_per_step", "3", "--num_generations", "2", "--max_completion_length", "4"]
        usual += ["--eval_steps", "1", "--reward_funcs", "tests.training.scripting:varied_reward"]
    trainers, train = [], DurableTrainer.train

    def watched(trainer):
        trainers.append(trainer)
        before_training(trainer)
        return train(trainer)

    with patch.object(DurableTrainer, "train", watched):
        main(["train", kind, *usual, *flags])
    return {"engine": engine_of(trainers[0]), "log": trainers[0].state.log_history}


def grpo(model, folder, *flags):
    """It saves after the first step, and then generates again."""
    return run_command("grpo", model, folder, *flags)


def sft(model, folder):
    return run_command("sft", model, folder, "--eval_strategy", "steps", "--eval_steps", "1", "--batch_by_story")


def grpo_bf16(model, folder):
    return grpo(model, folder, "--bf16", "true")


def lora(model, folder):
    return grpo(model, folder, "--bf16", "true", "--use_peft", "--lora_target_modules", "all-linear")


def terminated_and_resumed(model, folder):
    """Only the last process gets the signal."""

    class Signal(TrainerCallback):
        def on_step_begin(self, args, *_, **__):
            if args.process_index == args.world_size - 1:
                os.kill(os.getpid(), signal.SIGTERM)

    try:
        run_command(
            "grpo", model, folder, "--save_steps", "9", before_training=lambda each: each.add_callback(Signal())
        )
    except SystemExit as stop:
        codes, saved = gather_object([stop.code]), sorted(path.name for path in folder.glob("checkpoint-*"))
    return grpo(model, folder, "--resume_from_checkpoint", "true") | {"codes": codes, "saved": saved}


def with_vllm(model, folder, *flags):
    """How far vLLM's log-probabilities of each step's twin replies are from the current and the first weights'."""
    calls, generate, trainers = [], VllmEngine.generate, []

    def recording(engine, prompts, *others):
        replies, (trainer,) = generate(engine, prompts, *others), trainers
        requests = [Request.about(example, trainer.plan.prompter) for example in trainer.plan.train.examples]
        ordered = [list(prompt.ids) for prompt in trainer.plan.codec.prompts(requests)]
        rows = [(prompt, reply.ids, reply.log_probs) for prompt, reply in zip(prompts, replies, strict=True)]
        calls.extend((trainer.state.global_step, *row) for row in rows if row[0] not in ordered)
        return replies

    def distance(weights, step):
        reference, gaps = AutoModelForCausalLM.from_pretrained(weights, dtype=torch.float32), []
        for _, prompt, reply, sampled in (call for call in calls if call[0] == step):
            logits = reference(torch.tensor([[*prompt, *reply]])).logits[0, len(prompt) - 1 : -1]
            gaps += (logits.log_softmax(-1)[range(len(reply)), list(reply)] - torch.tensor(sampled)).abs().tolist()
        return max(gaps)

    settings = ["--config", "paper/timehc", "--max_prompt_length", "256", *flags]
    with patch.object(VllmEngine, "generate", recording):
        result = run_command("grpo", model, folder, *settings, before_training=trainers.append)
    engine = {"sequences": trainers[0].vllm_generation.llm.llm_engine.vllm_config.scheduler_config.max_num_seqs}
    calls[:] = gather_object(calls)
    unset_hf_deepspeed_config()  # Or the models to compare with would load sharded.
    return result | engine | {"from_updated": distance(folder / "checkpoint-1", 1), "from_first": distance(model, 1)}


def check(model, folder, *flags):
    file = folder.with_name("lines.json")
    usual = ["--output_dir", str(folder), "--output_file", str(file), "--use_cpu", str(USE_CPU), "--use_vllm", "false"]
    with suppress(SystemExit):
        main(["check", *usual, *flags])
    return json.loads(file.read_bytes())["checks"]


def check_vllm(model, folder, *flags):
    return check(model, folder, "--use_vllm", "true", *flags)


def check_vllm_lora(model, folder):
    return check_vllm(model, folder, "--bf16", "true", "--use_peft", "--lora_target_modules", "all-linear")


def check_stale_vllm(model, folder):
    with patch.object(VLLMGeneration, "sync_weights", lambda _: None):
        return check_vllm(model, folder)


def check_other_vllm(model, folder):
    weights = VLLMGeneration._iter_named_params
    with patch.object(VLLMGeneration, "_iter_named_params", lambda self: ((n, 1.2 * w) for n, w in weights(self))):
        return check_vllm(model, folder)


def releasing_every_tensor(plugin, set_up=DeepSpeedPlugin.__post_init__):
    """ZeRO-3 never releases a tensor as small as the tiny model's, which would hide a pass that fails to gather one."""
    set_up(plugin)
    plugin.deepspeed_config["zero_optimization"]["stage3_param_persistence_threshold"] = 0


if __name__ == "__main__":
    DeepSpeedPlugin.__post_init__ = releasing_every_tensor
    model_folder, output = sys.argv[1], Path(sys.argv[2])
    for scenario in sys.argv[3:]:
        found = globals()[scenario](model_folder, output / scenario)
        if os.environ.get("RANK", "0") == "0":
            (output / f"{scenario}.json").write_text(json.dumps(found))
    if torch.distributed.is_initialized():
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
