"""Trainers on tiny models whose replies are scripted where prompts are handed to the engine."""

from collections import Counter
from contextlib import contextmanager
from functools import cache
from unittest.mock import patch

import torch
from accelerate.utils import gather_object
from transformers import TrainerCallback
from trl import GRPOTrainer

from timehc_trl import Example, TimeHCConfig
from timehc_trl.training.grpo import engine
from timehc_trl.training.grpo.monitor import Monitor

RIGHT, WRONG = "<answer>box</answer>", "<answer>jar</answer>"
SLOPPY_RIGHT, SLOPPY_WRONG = "So <answer>box</answer>", "no idea"


def story(name, **fields):
    units = [f"{name} came in.", f"{name} hid a pear in the jar.", f"{name} moved it to the box.", f"{name} left."]
    known = {"story": units, "question": f"Where is the pear, {name}?", "choices": ["jar", "box"], "answer": "box"}
    return Example(id=name, **known | fields)


def group(right, size=8):
    return [RIGHT] * right + [WRONG] * (size - right)


def config(folder, config_class=TimeHCConfig, **settings):
    quiet = {"save_strategy": "no", "logging_steps": 1, "disable_tqdm": True, "use_cpu": True, "bf16": False}
    small = {"max_steps": 1, "max_completion_length": 8, "gradient_checkpointing": False, "shuffle_dataset": False}
    if config_class is TimeHCConfig:
        small["system_prompt"] = "Pick one of three modes."
    return config_class(output_dir=str(folder), **quiet | small | settings)


class Script:
    """For each example, the replies to its story in order and to any other order of it."""

    def __init__(self, cases):
        self.cases = {case[0].question: case for case in cases}
        self.examples = [example for example, _, _ in self.cases.values()]
        self.calls = []

    @contextmanager
    def playing(self):
        """For our trainer and for a stock one."""

        def ours(own_engine, prompts, group_size=1, greedy=False):
            return [engine.Generated(ids) for ids in self._replies_for(own_engine, prompts, greedy)]

        def stock(trainer, prompts, *_):
            return self._replies(trainer.processing_class, trainer.args.process_index, prompts), None, None

        with (
            patch.object(engine.TransformersEngine, "generate", ours),
            patch.object(GRPOTrainer, "_generate_single_turn", stock),
        ):
            yield self

    @contextmanager
    def decoding(self):
        """As `playing`, but token by token through the real decoder, which decides where a reply ends."""
        real_call, real_generate = engine.TransformersEngine.generate, engine.generate

        def forced(own_engine, prompts, group_size=1, greedy=False):
            replies, width = self._replies_for(own_engine, prompts, greedy), max(map(len, prompts))

            def force(ids, scores):
                tokens = [reply[min(ids.size(1) - width, len(reply) - 1)] for reply in replies]
                return torch.full_like(scores, -torch.inf).scatter(1, torch.tensor(tokens)[:, None], 0)

            with patch.object(engine, "generate", lambda *a, **k: real_generate(*a, **k, logits_processor=force)):
                return real_call(own_engine, prompts, group_size, greedy)

        with patch.object(engine.TransformersEngine, "generate", forced):
            yield self

    def _replies_for(self, own_engine, prompts, greedy):
        args = own_engine._args
        return self._replies(
            own_engine._tokenizer, args.process_index, prompts, args.mode_choice == "trained" and not greedy
        )

    def _replies(self, tokenizer, process, prompt_ids, has_openings=False):
        decode, encode = cache(lambda ids: tokenizer.decode(list(ids))), cache(tokenizer.encode)
        self.calls.append([decode(tuple(ids)) for ids in prompt_ids])
        # A group may start on the process before this one.
        seen = Counter(prompt for prompts in gather_object([self.calls[-1]])[:process] for prompt in prompts)
        replies = []
        for prompt in self.calls[-1]:
            example, ordered, twin = self.cases[prompt.partition("Question: ")[2].splitlines()[0]]
            texts = ordered if "\n".join(example.story) in prompt else twin
            opening = encode(prompt.rpartition("assistant\n")[2]) if has_openings else []
            fitting = [ids for ids in map(encode, texts) if ids[: len(opening)] == opening]
            replies.append([*fitting[seen[prompt] % len(fitting)][len(opening) :], tokenizer.eos_token_id])
            seen[prompt] += 1
        return replies


class Gradients(TrainerCallback):
    """The whole gradient at each optimizer step."""

    def __init__(self):
        self.steps = []

    def on_pre_optimizer_step(self, args, state, control, model, **kwargs):
        self.steps.append(torch.cat([each.grad.flatten() for each in model.parameters() if each.grad is not None]))


def relative_error(ours, theirs):
    assert theirs.norm() > 0
    return ((ours - theirs).norm() / theirs.norm()).item()


def trained_advantages(trainer):
    """Train, and return the advantages of the last generation as the loss got them, in the order of the replies."""
    with patch.object(trainer.micro_batches, "deal", wraps=trainer.micro_batches.deal) as deal:
        trainer.train()
    return deal.call_args.args[0]["advantages"].tolist()


@contextmanager
def steps_seen():
    """Each `Step` of the runs within this, with its bonus filled in."""
    steps, observe = [], Monitor.observe_step

    def noting(monitor, step, *others):
        steps.append(step)
        observe(monitor, step, *others)

    with patch.object(Monitor, "observe_step", noting):
        yield steps


def varied_reward(completion_ids, **columns):
    """Gives a random model, whose replies are all malformed, a gradient."""
    return [sum(ids) % 7 / 7 for ids in completion_ids]
