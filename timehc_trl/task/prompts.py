"""From an example to chat messages, and the record of how a checkpoint was prompted."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from timehc_trl.store.records import open_record, write_json
from timehc_trl.task.example import EMPTY_SET, LETTERS, Example
from timehc_trl.task.line_numbers import with_line_numbers, without_line_numbers
from timehc_trl.task.modes import Mode
from timehc_trl.task.paradigms import PARADIGMS, Paradigm, get_paradigm

Messages = list[dict[str, str]]

PROMPT_FILE = "timehc_prompt.json"
PROMPT_FORMAT_VERSION = 3
"""Version 2 has no `number_lines`, and version 1 no `modes` either."""
_SET_INSTRUCTION = f'Name all that apply, separated by commas, or say "{EMPTY_SET}".'


def question_text(example: Example, number_lines: bool = False) -> str:
    """The user's turn: story, rules, question and lettered choices."""
    parts = []
    if example.story:
        heading = "Conversation" if example.kind == "conversation" else "Story"
        units = without_line_numbers(example.story)
        parts.append("\n".join([f"{heading}:", *(with_line_numbers(units) if number_lines else units)]))
    if example.rules:
        parts.append(f"Rules: {example.rules}")
    choices = [f"{letter}. {choice}" for letter, choice in zip(LETTERS, example.choices, strict=False)]
    instruction = [] if isinstance(example.answer, str) else [_SET_INSTRUCTION]
    parts.append("\n".join([f"Question: {example.question}", *choices, *instruction]))
    return "\n\n".join(parts)


@dataclass(frozen=True)
class Prompter:
    """A paradigm with its system prompt. Training saves it beside the weights, and evaluation reads it back."""

    paradigm: Paradigm
    system_prompt: str
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    """A template's own switches, such as Qwen3's `enable_thinking`."""
    number_lines: bool = False
    """Whether a story's lines are numbered, in the order in which they are shown. A twin is numbered afresh."""

    @classmethod
    def named(cls, paradigm: str, system_prompt: str | None = None, modes: Sequence[Mode] = ()) -> "Prompter":
        """None takes the paradigm's own system prompt; "" sends none."""
        found = get_paradigm(paradigm, modes=modes)
        return cls(found, found.system_prompt if system_prompt is None else system_prompt)

    @property
    def stored_modes(self) -> list[dict[str, str]]:
        """The modes as rows of data, or none if they are the paradigm's usual ones."""
        return [] if self.paradigm in PARADIGMS.values() else [asdict(mode) for mode in self.paradigm.reply_modes]

    def messages(self, example: Example) -> Messages:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": question_text(example, self.number_lines)}]

    def save(self, folder: str | Path) -> None:
        record = {
            "format_version": PROMPT_FORMAT_VERSION,
            "paradigm": self.paradigm.name,
            "system_prompt": self.system_prompt,
            "chat_template_kwargs": self.chat_template_kwargs,
            "number_lines": self.number_lines,
            "modes": self.stored_modes,
        }
        write_json(Path(folder) / PROMPT_FILE, record)

    @classmethod
    def load(cls, file: str | Path) -> "Prompter":
        """Read a checkpoint's `PROMPT_FILE`."""
        with open_record(Path(file), PROMPT_FORMAT_VERSION) as record:
            modes = [Mode(**row) for row in record.get("modes", ())]
            prompter = cls.named(record["paradigm"], record["system_prompt"], modes)
            switches, number_lines = record.get("chat_template_kwargs", {}), record.get("number_lines", False)
            return replace(prompter, chat_template_kwargs=switches, number_lines=number_lines)
