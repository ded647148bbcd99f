"""From an example to chat messages, and the record of how a checkpoint was prompted."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.task.example import LETTERS, Example
from timehc_trl.task.line_numbers import without_line_numbers
from timehc_trl.task.paradigms import Paradigm, get_paradigm

Messages = list[dict[str, str]]

PROMPT_FILE = "timehc_prompt.json"
PROMPT_FORMAT_VERSION = 1


def question_text(example: Example) -> str:
    """The user's turn: story, rules, question and lettered choices."""
    parts = []
    if example.story:
        heading = "Conversation" if example.kind == "conversation" else "Story"
        parts.append("\n".join([f"{heading}:", *without_line_numbers(example.story)]))
    if example.rules:
        parts.append(f"Rules: {example.rules}")
    choices = [f"{letter}. {choice}" for letter, choice in zip(LETTERS, example.choices, strict=False)]
    parts.append("\n".join([f"Question: {example.question}", *choices]))
    return "\n\n".join(parts)


@dataclass(frozen=True)
class Prompter:
    """A paradigm with its system prompt. Training saves it beside the weights, and evaluation reads it back."""

    paradigm: Paradigm
    system_prompt: str
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    """A template's own switches, such as Qwen3's `enable_thinking`."""

    @classmethod
    def named(cls, paradigm: str, system_prompt: str | None = None) -> "Prompter":
        """None takes the paradigm's own system prompt; "" sends none."""
        found = get_paradigm(paradigm)
        return cls(found, found.system_prompt if system_prompt is None else system_prompt)

    def messages(self, example: Example) -> Messages:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": question_text(example)}]

    def save(self, folder: str | Path) -> None:
        record = {
            "format_version": PROMPT_FORMAT_VERSION,
            "paradigm": self.paradigm.name,
            "system_prompt": self.system_prompt,
            "chat_template_kwargs": self.chat_template_kwargs,
        }
        (Path(folder) / PROMPT_FILE).write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")

    @classmethod
    def load(cls, file: str | Path) -> "Prompter":
        """Read a checkpoint's `PROMPT_FILE`."""
        record = json.loads(Path(file).read_bytes())
        if record["format_version"] > PROMPT_FORMAT_VERSION:
            raise InputError(f"{file} was written by a newer timehc-trl; upgrade to read it")
        prompter = cls.named(record["paradigm"], record["system_prompt"])
        return replace(prompter, chat_template_kwargs=record.get("chat_template_kwargs", {}))
