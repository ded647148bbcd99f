"""What a run stores: one judged prediction a row, beside the settings that made it. Nothing here needs a model."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

from timehc_trl.errors import InputError
from timehc_trl.sampling.voting import majority
from timehc_trl.store.journal import read_rows
from timehc_trl.store.records import open_record
from timehc_trl.task.answers import resolve_answer
from timehc_trl.task.example import Example
from timehc_trl.task.paradigms import Paradigm
from timehc_trl.task.replies import MODES, Mode, parse_reply

FORMAT_VERSION = 1
SETTINGS_FILE = "run.json"
PREDICTIONS_FILE = "predictions.jsonl"
SUMMARY_FILE = "summary.json"

Outcome = Literal["correct", "wrong", "unparsed", "cut_off"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One reply, judged."""

    outcome: Outcome
    """A reply without an answer is `cut_off` if it ran out of tokens, and else `unparsed`."""
    answer: str | None
    """The resolved answer: a choice's text or, without choices, the normalised text. None abstains."""
    mode: Mode | None
    """None for a malformed reply, which may still have an answer."""
    tokens: int | None
    """None if a service gave no count."""
    finish_reason: str
    reply: str

    @property
    def correct(self) -> bool:
        return self.outcome == "correct"


@dataclass(frozen=True, kw_only=True)
class Prediction(Attempt):
    """The reply that counts for one example. After voting, that is the first to give the winning answer, and
    `tokens` adds up all the votes."""

    example: Example
    """As it was before any control."""
    split: str = ""
    votes: list[Attempt] = field(default_factory=list)
    """Every reply in the order sampled, or nothing if there was no vote."""
    waits: list[Attempt] = field(default_factory=list)
    """The reply as it would have ended after 0, 1, ... M waits, or nothing without budget forcing."""

    @property
    def id(self) -> str:
        return self.example.id

    @classmethod
    def from_attempts(cls, attempts: list[Attempt], example: Example, split: str, *, forced: bool) -> "Prediction":
        """From one reply, from several votes or, if `forced`, from the stages of budget forcing."""
        if forced:
            return cls(**vars(attempts[-1]), example=example, split=split, waits=attempts)
        return cls(**vars(elect(attempts)), example=example, split=split, votes=attempts if len(attempts) > 1 else [])

    def to_dict(self) -> dict[str, Any]:
        row = {"id": self.id, "correct": self.correct} | {name: getattr(self, name) for name in _ATTEMPT_FIELDS}
        row |= {"split": self.split, "example": self.example.to_dict()}
        for name, attempts in (("votes", self.votes), ("waits", self.waits)):
            if attempts:
                row[name] = [dict(vars(attempt)) for attempt in attempts]
        return row

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> "Prediction":
        return cls(
            **{name: row[name] for name in _ATTEMPT_FIELDS},
            example=Example.from_dict(row["example"]),
            split=row["split"],
            votes=[Attempt(**vote) for vote in row.get("votes", ())],
            waits=[Attempt(**stage) for stage in row.get("waits", ())],
        )


_ATTEMPT_FIELDS = tuple(each.name for each in fields(Attempt))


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


def judge(reply: str, tokens: int | None, finish_reason: str, example: Example, paradigm: Paradigm) -> Attempt:
    """Read a reply with the parser and the matcher that the rewards use."""
    ran_out = finish_reason in ("length", "answer_length")
    # Direct SFT's whole reply is its answer, but the stump of a reply is not.
    parsed = parse_reply(reply) if ran_out else paradigm.parse(reply)
    # Nor is a stump that budget forcing closed: "A" may be the start of "A neighbour".
    answer = None if finish_reason == "answer_length" else resolve_answer(parsed.answer, example.choices)
    outcome: Outcome
    if answer is None:
        outcome = "cut_off" if ran_out else "unparsed"
    else:
        outcome = "correct" if answer == resolve_answer(example.answer, example.choices) else "wrong"
    return Attempt(
        outcome=outcome, answer=answer, mode=parsed.mode, tokens=tokens, finish_reason=finish_reason, reply=reply
    )


def elect(votes: Sequence[Attempt]) -> Attempt:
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
    read_settings(folder)
    file = Path(folder) / PREDICTIONS_FILE
    if not file.is_file():
        raise InputError(f"{folder} has no {PREDICTIONS_FILE}")
    predictions: dict[str, Prediction] = {}
    for row in read_rows(file):
        try:
            prediction = _checked(Prediction.from_dict(row))
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise InputError(f"{file}: row {row['id']!r} is not a prediction: {error!r}") from error
        if predictions.setdefault(prediction.id, prediction) is not prediction:
            raise InputError(f"{file} has two rows with the id {prediction.id!r}")
    return list(predictions.values())


def _checked(prediction: Prediction) -> Prediction:
    """An edited value would otherwise drop out of the counts unnoticed."""
    for attempt in (prediction, *prediction.votes, *prediction.waits):
        if attempt.outcome not in OUTCOMES:
            raise ValueError(f"outcome is {attempt.outcome!r}")
        if attempt.mode is not None and attempt.mode not in MODES:
            raise ValueError(f"mode is {attempt.mode!r}")
        if attempt.tokens is not None and not (isinstance(attempt.tokens, int | float) and attempt.tokens % 1 == 0):
            raise ValueError(f"tokens is {attempt.tokens!r}")
    return prediction
