"""Training runs' folders with chosen curves, written as the trainers write them."""

import json
import random

from timehc_trl import Example
from timehc_trl.store.run_samples import SampleWriter, sampled_group
from timehc_trl.task.judging import judge

STORY = ["The key is in the jar.", "Ivo left.", "Noor moved the key to the tin."]
REASONING = "The key is in the jar. Ivo here: jar.\nIvo left. Ivo away: jar.\nNoor moved the key. Ivo away: jar."
ASTRAY = REASONING.replace("Ivo left. Ivo away", "Ivo left. Ivo here").removesuffix("away: jar.") + "here: tin."


def asked(number, story=STORY, answer="jar"):
    return Example(id=f"q{number}", story=story, question="Where will Ivo look?", answer=answer, reasoning=REASONING)


def replied(example, answer):
    text = f"<think>{REASONING if answer == 'jar' else ASTRAY}</think><answer>{answer}</answer>"
    return judge(text, example.answer, tokens=40)


def save_training(folder, steps=40, *, finished=True, best=20, collapses=False, story=STORY, seed=0, **settings):
    """A GRPO run with four validations, of which the one at step `best` is the best."""
    folder.mkdir(parents=True)
    record = {"format_version": 1, "trainer": "grpo", "settings": {"paradigm": "timehc", "max_steps": steps} | settings}
    (folder / "timehc_run.json").write_text(json.dumps(record))
    draw, samples, log = random.Random(seed), SampleWriter(folder), []
    validation = [asked(number, story, ("jar", "tin")[number % 2]) for number in range(20)]
    for step in range(1, steps + 1):
        accuracy = 0.3 + 0.5 * step / steps + draw.uniform(-0.1, 0.1)
        log.append({"step": step, "reward": 3 * accuracy - 1, "accuracy": accuracy, "kl": step / 1e3, "loss": 0.0})
        log[-1] |= {"temporal/twin_accuracy": draw.uniform(0.2, 0.4), "frac_reward_zero_std": accuracy / 2}
        log[-1] |= {"modes/deliberate/share": accuracy, "modes/intuitive/share": 1 - accuracy}
        log[-1] |= {"completions/mean_length": 40 * accuracy, "format_rate": 1.0, "grad_norm": float("nan")}
        samples.add_groups(step, (_group(asked(step, story)) for _ in range(2)), is_last=step == steps)
        if step % (steps // 4) == 0:
            answers = [example.answer for example in validation]
            answers[0] = "jar" if step == best else "tin"
            replies = [replied(*pair) for pair in zip(validation, ["jar"] * 20 if collapses else answers, strict=True)]
            samples.add_validation(step, validation, replies)
            log.append({"step": step, "eval_accuracy": sum(reply.correct for reply in replies) / 20})
    if finished:
        log.append({"step": steps, "train_runtime": 12.0})
    (folder / "timehc_metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in log))
    return folder


def _group(example):
    replies, twin = [replied(example, "jar"), replied(example, "tin")], asked(0, example.story[::-1])
    rewards = {"accuracy_reward": [2, -1.5], "format_reward": [1, 1]}
    return sampled_group(example, replies, rewards, [0.71, -0.71], twin, [replied(twin, "tin")] * 2)
