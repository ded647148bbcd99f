"""What a run stores: one judged prediction a row, beside the settings that made it. Nothing here needs a model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from timehc_trl.errors import InputError
from timehc_trl.sampling.voting import majority
from timehc_trl.store.journal import read_rows
from timehc_trl.store.records import open_record
from timehc_trl.task.example import Example
from timehc_trl.task.judging import OUTCOMES, Judgement, judge
from timehc_trl.task.modes import MODES, Mode
from timehc_trl.task.paradigms import Paradigm, get_paradigm

FORMAT_VERSION = 1
SETTINGS_FILE = "run.json"
PREDICTIONS_FILE = "predictions.jsonl"
SUMMARY_FILE = "summary.json"


@dataclass(frozen=True, kw_only=True)
class Prediction(Judgement):
    """The reply that counts for one example. After voting, that is the first to give the winning answer, and
    `tokens` adds up all the votes."""

    example: Example
    """As it was before any control."""
    split: str = ""
    votes: list[Judgement] = field(default_factory=list)
    """Every reply in the order sampled, or nothing if there was no vote."""
    waits: list[Judgement] = field(default_factory=list)
    """The reply as it would have ended after 0, 1, ... M waits, or nothing without budget forcing."""

    @property
    def id(self) -> str:
        return self.example.id

    @classmethod
    def of(
        cls, replies: Iterable[tuple[str, int | None, str]], item: tuple[Example, str], run: "RunSettings"
    ) -> "Prediction":
        """Judge one reply, several votes or the stages of budget forcing: each a text, its tokens and its ending."""
        example, split = item
        attempts = [judge(each[0], example.answer, example.choices, run.parser, *each[1:]) for each in replies]
        if run.waits:
            return cls(**vars(attempts[-1]), example=example, split=split, waits=attempts)
        return cls(**vars(elect(attempts)), example=example, split=split, votes=attempts if len(attempts) > 1 else [])

    def to_dict(self) -> dict[str, Any]:
        row = {"id": self.id, "correct": self.correct} | {name: getattr(self, name) for name in _STORED_FIELDS}
        row |= {"split": self.split, "example": self.example.to_dict()}
        for name, attempts in (("votes", self.votes), ("waits", self.waits)):
            if attempts:
                row[name] = [{each: getattr(attempt, each) for each in _STORED_FIELDS} for attempt in attempts]
        return row

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> "Prediction":
        return cls(
            **{name: row[name] for name in _STORED_FIELDS},
            example=Example.from_dict(row["example"]),
            split=row["split"],
            votes=[Judgement(**vote) for vote in row.get("votes", ())],
            waits=[Judgement(**stage) for stage in row.get("waits", ())],
        )


_STORED_FIELDS = tuple(each.name for each in fields(Judgement) if each.compare)


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """Everything that decides a run's predictions."""

    model_name_or_path: str
    backend: str = "transformers"
    model_revision: str | None = None
    model_fingerprint: str | None = None
    """Changes when the weights behind the name do. None for a service."""
    dtype: str | None = None
    base_url: str | None = None
    extra_body: dict[str, Any] = field(default_factory=dict)
    paradigm: str = "timehc"
    system_prompt: str = ""
    chat_template_kwargs: dict[str, Any] = field(default_factory=dict)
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
    dataset_name: str = ""
    limit: int | None = None
    examples: int = 0
    """How many rows the finished run has. With fewer, it was interrupted or a service failed."""
    examples_fingerprint: str = ""
    parsed_as: str | None = None
    """The paradigm whose parser judged the replies, if rescoring chose another than the one that prompted them."""
    sampler: list[dict[str, Any]] = field(default_factory=list)
    """What really ran: versions, dtype, values that a service refused. One entry, unless that changed on the way."""

    def to_dict(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self)

    @property
    def parser(self) -> Paradigm:
        """The paradigm by which replies are read."""
        modes = [] if self.parsed_as else [Mode(**row) for row in self.modes]
        return get_paradigm(self.parsed_as or self.paradigm, modes=modes)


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
    with open_record(file, FORMAT_VERSION) as record:
        del record["format_version"]
        return RunSettings(**record)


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
        if attempt.tokens is not None and not (isinstance(attempt.tokens, int | float) and attempt.tokens % 1 == 0):
            raise ValueError(f"tokens is {attempt.tokens!r}")
    return prediction
