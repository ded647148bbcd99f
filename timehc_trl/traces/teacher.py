"""Who the teacher is, and how it is asked."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Failure, Request, Sampler, SamplingSettings
from timehc_trl.store.names import hub_id
from timehc_trl.task.example import Example
from timehc_trl.task.prompts import question_text
from timehc_trl.traces.files import StoredReply, whole_text

DEFAULT_TEACHER = "deepseek-ai/DeepSeek-R1-Distill-Qwen-32B"
# Its makers recommend this temperature and top-p, and all instructions in the user's turn.
TEACHER_SAMPLING = SamplingSettings(max_new_tokens=8192, temperature=0.6, top_p=0.95)
INSTRUCTION = "Reason step by step. Then give the final answer alone, in few words, in <answer> </answer> tags."


def reply_id(example: Example, number: int) -> str:
    return f"{example.id}#{number}"


def question_hash(example: Example) -> str:
    """Ties a reply to the text that it answers, since a row's id may outlive an edit of the row."""
    return hashlib.sha256(question_text(example).encode(errors="backslashreplace")).hexdigest()[:16]


def what_answered(described: Mapping[str, Any]) -> dict[str, Any]:
    """The part of a sampler's description that shapes its replies, unlike a library's version."""
    names = ("dtype", "served_as", "served_from", "refused_parameters", "ignored_parameters")
    return {f"sampler's {name}": described[name] for name in names if name in described}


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
        if self.tries > 1 and self.sampling.temperature == 0:
            raise InputError("at temperature 0 every try is the same; raise the temperature, or leave tries at 1")

    def identity(self) -> dict[str, Any]:
        """What may not change when a run resumes. More tries may be added."""
        model, name = self.model.identity(), self.model.model_name_or_path
        # A scheduler restarts a served teacher on whichever machine is free.
        model.pop("base_url", None)
        if model["backend"] != "openai" and Path(name).is_dir():
            model["model_fingerprint"] = Checkpoint.find(name).fingerprint()
        return model | asdict(self.sampling) | {"instruction": self.instruction, "open_think": self.open_think}

    def origin(self) -> dict[str, Any]:
        """Once it is loaded: its repository, or None for a path, and the weights that the Hub gave."""
        name = self.model.model_name_or_path
        repository = None if self.model.is_served else hub_id(name)
        if repository is None:
            return {"hub_id": None}
        checkpoint = Checkpoint.find(name, self.model.model_revision, self.model.trust_remote_code)
        return {"hub_id": repository, "model_fingerprint": checkpoint.fingerprint()}

    def check_open_think(self, can_continue: bool) -> None:
        if self.open_think and not can_continue:
            raise InputError("this backend cannot continue a reply, so it cannot run with open_think")

    def prepare(self, sampler: Sampler, examples: Sequence[Example]) -> None:
        self.check_open_think(sampler.can_continue)
        sampler.prepare([self._request(example, 1) for example in examples], self.sampling)

    def ask(
        self, sampler: Sampler, tries: Sequence[tuple[Example, int]]
    ) -> Iterator[tuple[Example, StoredReply | Failure]]:
        """Make the numbered try at each example, and yield each result as it arrives."""
        requests = [self._request(example, number) for example, number in tries]
        results = sampler.sample(requests, self.sampling)
        for index, result in tqdm(results, desc="Asking the teacher", total=len(requests), unit="reply"):
            example = tries[index][0]
            if isinstance(result, Failure):
                yield example, result
                continue
            (completion,) = result
            reply = StoredReply(
                id=requests[index].id,
                question_hash=question_hash(example),
                finish_reason=completion.finish_reason,
                tokens=completion.tokens,
                reply=whole_text(completion.text),
            )
            yield example, reply

    def _request(self, example: Example, number: int) -> Request:
        content = f"{question_text(example)}\n\n{self.instruction}".rstrip()
        prefix = "<think>\n" if self.open_think else ""
        return Request(reply_id(example, number), [{"role": "user", "content": content}], prefix=prefix)
