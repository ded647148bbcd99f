"""What a run stores: one judged prediction a row, beside the settings that made it. Nothing here needs a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from timehc_trl.errors import InputError
from timehc_trl.sampling.sampler import Completion, token_count
from timehc_trl.sampling.voting import majority
from timehc_trl.store.journal import read_rows
from timehc_trl.store.provenance import JUDGE, UNKNOWN
from timehc_trl.store.records import load_record
from timehc_trl.task.example import Example
from timehc_trl.task.judging import OUTCOMES, Judgement, judge
from timehc_trl.task.modes import MODES, Mode
from timehc_trl.task.paradigms import Paradigm, get_paradigm

FORMAT_VERSION = 2
"""Version 2 adds the judge's version, more fingerprints, and a row's `as_prompted`, `seen` and `twin`."""
SETTINGS_FILE = "run.json"
PREDICTIONS_FILE = "predictions.jsonl"
SUMMARY_FILE = "summary.json"
SERVICES_OWN = "service's own"
"""In place of a sampling value that a service refused or ignored."""

_SAMPLING = ("max_new_tokens", "temperature", "top_p", "top_k", "seed")
_AS_GIVEN = (
    *("backend", "base_url", "extra_body", "paradigm", "system_prompt", "chat_template_kwargs", "number_lines"),
    *("modes", "mode", "votes", "waits", "answer_tokens", "control", "limit", "examples", "examples_fingerprint"),
    "parsed_as",
)


class Question(NamedTuple):
    """All of a prediction that is known before the model replies."""

    example: Example
    split: str = ""
    seen: bool | None = None
    twin: Example | None = None


@dataclass(frozen=True, kw_only=True)
class Prediction(Judgement):
    """The reply that counts for one example. After voting, that is the first to give the winning answer, and
    `tokens` adds up all the votes."""

    example: Example
    """As it was before any control."""
    split: str = ""
    seen: bool | None = None
    """Whether the model, or one that it started from, was trained on this story. None is unknown."""
    twin: Example | None = None
    """What a control showed in the example's place, if that has another label or other choices."""
    as_prompted: bool | None = None
    """Whether the reply has a form that the prompt asked for. None in a run that did not record it."""
    votes: list[Judgement] = field(default_factory=list)
    """Every reply in the order sampled, or nothing if there was no vote."""
    waits: list[Judgement] = field(default_factory=list)
    """The reply as it would have ended after 0, 1, ... M waits, or nothing without budget forcing."""

    @property
    def id(self) -> str:
        return self.example.id

    @property
    def question(self) -> Question:
        return Question(self.example, self.split, self.seen, self.twin)

    @property
    def scored(self) -> Example:
        """The example whose label the reply is judged by."""
        return self.twin or self.example

    @property
    def attempts(self) -> list[Completion]:
        """What the model wrote, from which the prediction can be made again."""
        return [
            Completion(attempt.reply, attempt.tokens, attempt.finish_reason)  # type: ignore[arg-type]
            for attempt in self.votes or self.waits or [self]
        ]

    @classmethod
    def of(cls, completions: Iterable[Completion], question: Question, run: "RunSettings") -> "Prediction":
        """Judge one reply, several votes or the stages of budget forcing."""
        parser = run.parser
        attempts = judge_all(completions, question.twin or question.example, parser)
        counted = attempts[-1] if run.waits else elect(attempts)
        return cls(
            **vars(counted),
            **question._asdict(),
            as_prompted=counted.mode in parser.modes if parser.modes else counted.mode is not None,
            votes=attempts if len(attempts) > 1 and not run.waits else [],
            waits=attempts if run.waits else [],
        )

    def to_dict(self) -> dict[str, Any]:
        row = {"id": self.id, "correct": self.correct, **_stored(self), "as_prompted": self.as_prompted}
        row |= {"split": self.split, "seen": self.seen, "example": self.example.to_dict()}
        if self.twin:
            row["twin"] = self.twin.to_dict()
        for name, attempts in (("votes", self.votes), ("waits", self.waits)):
            if attempts:
                row[name] = list(map(_stored, attempts))
        return row

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> "Prediction":
        return cls(
            **_judgement_fields(row),
            example=Example.from_dict(row["example"]),
            split=row["split"],
            seen=row.get("seen"),
            twin=Example.from_dict(row["twin"]) if "twin" in row else None,
            as_prompted=row.get("as_prompted"),
            votes=[Judgement(**_judgement_fields(vote)) for vote in row.get("votes", ())],
            waits=[Judgement(**_judgement_fields(stage)) for stage in row.get("waits", ())],
        )


_STORED_FIELDS = tuple(declared.name for declared in fields(Judgement) if declared.compare)


def _stored(judgement: Judgement) -> dict[str, Any]:
    return {name: getattr(judgement, name) for name in _STORED_FIELDS}


def _judgement_fields(row: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 stored whatever a service gave as its count of tokens."""
    return {name: row[name] for name in _STORED_FIELDS} | {"tokens": token_count(row["tokens"])}


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Everything that decides a run's predictions. A version or a fingerprint that is None was not recorded."""

    model_name_or_path: str
    backend: str = "transformers"
    model_revision: str | None = None
    model_fingerprint: str | None = None
    """Changes when the weights behind the name do. A service has one only if it serves a local folder."""
    dtype: str | None = None
    base_url: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    paradigm: str = "timehc"
    system_prompt: str = ""
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
    number_lines: bool = False
    modes: list[dict[str, str]] = field(default_factory=list)
    """The rows of the modes that the model chooses among, if they are not the paradigm's usual ones."""
    mode: str | None = None
    """The mode that every reply was started in, if the model had no choice."""
    max_new_tokens: int = 2048
    temperature: float = 0.0
    top_p: float = 1.0
    top_k: int = 0
    seed: int = 0
    votes: int = 1
    waits: int = 0
    answer_tokens: int | None = None
    """The part of `max_new_tokens` that budget forcing keeps for the answer."""
    control: str | None = None
    control_code: str | None = None
    """The fingerprint of the control's code, if it is a plug-in."""
    dataset_name: str = ""
    limit: int | None = None
    examples: int = 0
    """How many rows the finished run has. With fewer, it was interrupted or a service failed."""
    examples_fingerprint: str = ""
    prompts_fingerprint: str | None = None
    """Of the questions as the model was shown them, after any control."""
    withheld: dict[str, int] = field(default_factory=dict)
    """By source, the examples that were not sent to a service because of their terms."""
    judge_version: int | None = None
    parsed_as: str | None = None
    """The paradigm whose parser judged the replies, if rescoring chose another than the one that prompted them."""
    sampler: list[dict[str, Any]] = field(default_factory=list)
    """What really ran: versions, dtype, values that a service refused. One entry, unless that changed on the way."""

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self)

    def provenance(self) -> dict[str, Any]:
        """What made the predictions, for `store.provenance.compare`. A path counts only by what lies there."""
        record = {name: getattr(self, name) for name in _AS_GIVEN} | self.effective
        if self.backend == "openai" or not self.model_fingerprint:
            record |= {"model_name_or_path": self.model_name_or_path, "model_revision": self.model_revision}
        recorded = {
            "model_fingerprint": self.model_fingerprint,
            "served_as": self.served_as,
            "served_from": ", ".join(self._reported("served_from")),
            "control_code": self.control_code,
            JUDGE: self.judge_version,
        }
        return record | {
            "dtype": ", ".join(self._reported("dtype")) or self.dtype,
            "refused_parameters": self._reported("refused_parameters"),
            **{name: value or UNKNOWN for name, value in recorded.items()},
        }

    @property
    def effective(self) -> dict[str, Any]:
        """The sampling values that took effect, after `extra_body` and whatever a service refused or ignored."""
        values = {name: getattr(self, name) for name in _SAMPLING}
        values |= {name: SERVICES_OWN for name in self._reported("refused_parameters") if name in values}
        values |= {name: value for name, value in self.extra_body.items() if name in values}
        values |= {name: SERVICES_OWN for name in self._reported("ignored_parameters") if name in values}
        if limit := self.extra_body.get("max_completion_tokens") or self.extra_body.get("max_tokens"):
            values["max_new_tokens"] = limit
        return values

    @property
    def decoding(self) -> str:
        """The temperature that took effect, in words."""
        temperature = self.effective["temperature"]
        if not isinstance(temperature, int | float):
            return "the service's own temperature"
        return f"temperature {temperature:g}" if temperature else "greedy"

    @property
    def served_as(self) -> str | None:
        """The name that a service answered under."""
        return ", ".join(self._reported("served_as")) or None

    def _reported(self, name: str) -> list[str]:
        """All that the run's samplers have said under `name`, be it one value or a list."""
        entries = [entry[name] for entry in self.sampler if name in entry]
        return sorted({str(value) for entry in entries for value in (entry if isinstance(entry, list) else [entry])})

    @property
    def parser(self) -> Paradigm:
        """The paradigm by which replies are read."""
        modes = [] if self.parsed_as else [Mode(**row) for row in self.modes]
        return get_paradigm(self.parsed_as or self.paradigm, modes=modes)


def judge_all(completions: Iterable[Completion], example: Example, parser: Paradigm) -> list[Judgement]:
    """Every model is scored on its answers, so that two that answer alike score alike, with tags or without."""
    return [
        judge(
            completion.text,
            example.answer,
            example.choices,
            parser,
            token_count(completion.tokens),
            completion.finish_reason,
            tags_optional=True,
        )
        for completion in completions
    ]


def elect(votes: Sequence[Judgement]) -> Judgement:
    """The vote that speaks for all, with their tokens added up. `elect(prediction.votes[:k])` is the result at k."""
    winner = majority(vote.answer for vote in votes)
    elected = next(vote for vote in votes if vote.answer == winner)
    counts = [vote.tokens for vote in votes if vote.tokens is not None]
    return replace(elected, tokens=sum(counts) if len(counts) == len(votes) else None)


def read_settings(folder: str | Path) -> RunSettings:
    """The settings of the run in `folder`."""
    file = Path(folder) / SETTINGS_FILE
    if not file.is_file():
        raise InputError(f"{folder} is not the output of `timehc eval`: it has no {SETTINGS_FILE}")
    return load_record(file, RunSettings, FORMAT_VERSION)


def read_predictions(folder: str | Path) -> list[Prediction]:
    """The rows that the run in `folder` has finished, in the order they were written."""
    modes = {None, *MODES, *(row["name"] for row in read_settings(folder).modes)}
    file = Path(folder) / PREDICTIONS_FILE
    if not file.is_file():
        raise InputError(f"{folder} has no {PREDICTIONS_FILE}")
    predictions: dict[str, Prediction] = {}
    for row in read_rows(file):
        try:
            prediction = _checked(Prediction.from_dict(row), modes)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{file}: row {row['id']!r} is not a prediction: {error!r}") from error
        if predictions.setdefault(prediction.id, prediction) is not prediction:
            raise InputError(f"{file} has two rows with the id {prediction.id!r}")
    return list(predictions.values())


def _checked(prediction: Prediction, modes: set[str | None]) -> Prediction:
    """An edited value would otherwise drop out of the counts unnoticed."""
    for attempt in (prediction, *prediction.votes, *prediction.waits):
        if attempt.outcome not in OUTCOMES:
            raise ValueError(f"outcome is {attempt.outcome!r}")
        if attempt.mode not in modes:
            raise ValueError(f"mode is {attempt.mode!r}")
    return prediction
