"""Ask the teacher, one round of tries at a time, and write each reply down as it arrives."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Failure, Request, Sampler, SamplingSettings
from timehc_trl.store.journal import Journal
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import question_text
from timehc_trl.traces.selection import Selection

DEFAULT_TEACHER = "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B"
# Its makers recommend this temperature and top-p, and all instructions in the user's turn.
TEACHER_SAMPLING = SamplingSettings(max_new_tokens=8192, temperature=0.6, top_p=0.95)
INSTRUCTION = "Reason step by step. Then give the final answer alone, in few words, in <answer> </answer> tags."


def reply_id(example: Example, number: int) -> str:
    return f"{example.id}#{number}"


def question_hash(example: Example) -> str:
    """Ties a reply to the text that it answers, since a row's id may outlive an edit of the row."""
    return hashlib.sha256(question_text(example).encode(errors="backslashreplace")).hexdigest()[:16]


@dataclass(frozen=True)
class Teacher:
    """Who is asked, and how."""

    model: ModelSettings
    sampling: SamplingSettings = TEACHER_SAMPLING
    instruction: str = INSTRUCTION
    open_think: bool = False
    tries: int = 1

    def __post_init__(self) -> None:
        check_ranges(tries=self.tries)

    def identity(self) -> dict[str, Any]:
        """What may not change when a run resumes. More tries may be added."""
        model, name = self.model.identity(), self.model.model_name_or_path
        # A scheduler restarts a served teacher on whichever machine is free.
        model.pop("base_url", None)
        if model["backend"] != "openai" and Path(name).is_dir():
            model["model_fingerprint"] = Checkpoint.find(name).fingerprint()
        return model | asdict(self.sampling) | {"instruction": self.instruction, "open_think": self.open_think}

    def prepare(self, sampler: Sampler, examples: Sequence[Example]) -> None:
        if self.open_think and not sampler.can_continue:
            raise InputError("this backend cannot continue a reply, so it cannot run with open_think")
        sampler.prepare([self._request(example, 1) for example in examples], self.sampling)

    def ask(self, sampler: Sampler, examples: list[Example], selection: Selection, journal: Journal) -> dict[str, str]:
        """Make the next try at each example. Returns, by example id, why a service did not answer."""
        failures = {}
        requests = [self._request(example, selection.next_try(example)) for example in examples]
        results = sampler.sample(requests, self.sampling)
        for index, result in tqdm(results, desc="Asking the teacher", total=len(requests), unit="reply"):
            example = examples[index]
            if isinstance(result, Failure):
                failures[example.id] = result.message
                continue
            row = {
                "id": requests[index].id,
                "question_hash": question_hash(example),
                "finish_reason": result[0].finish_reason,
                "tokens": result[0].tokens,
                "reply": result[0].text,
            }
            journal.append(row)
            selection.judge(example, row)
        return failures

    def _request(self, example: Example, number: int) -> Request:
        content = f"{question_text(example)}\n\n{self.instruction}".rstrip()
        prefix = "<think>\n" if self.open_think else ""
        return Request(reply_id(example, number), [{"role": "user", "content": content}], prefix=prefix)
