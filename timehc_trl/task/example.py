"""One question about one story."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from timehc_trl.errors import InputError

Kind = Literal["events", "conversation", "situation"]
KINDS: tuple[Kind, ...] = get_args(Kind)
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
# Of Chinese and Japanese, Urdu, Indic scripts, Armenian, Ethiopic, Burmese, Khmer, Tibetan and Mongolian.
FULL_STOPS = "。｡۔।॥։።။។།᠃"

Label = str | Sequence[str]
"""One answer, or a set of answers that a reply must name in full, in any order."""
EMPTY_SET = "none"


def label_text(label: Label) -> str:
    """A label as a right reply would write it."""
    if isinstance(label, str):
        return label
    separator = "; " if any("," in member for member in label) else ", "
    return separator.join(label) or EMPTY_SET


@dataclass(frozen=True, kw_only=True)
class Example:
    """A story, a question and its label. `load_examples` builds these from files."""

    id: str
    source: str = "custom"
    story_id: str = ""
    """Questions that share it are not independent. Defaults to `id`."""
    kind: Kind = "events"
    story: list[str]
    """Units (events, turns or paragraphs) in time order."""
    question: str
    choices: list[str] = field(default_factory=list)
    answer: str | list[str]
    """The label's text, never its letter. A list is a set. It is "" for a question that has no label."""
    depth: int | None = None
    """How many minds the question nests: 0 asks for a fact."""
    task: str = ""
    """The part of its source that the question belongs to."""
    question_type: str = ""
    rules: str = ""
    """The rules of the story's world, stated in the prompt."""
    candidates: list[str] = field(default_factory=list)
    """The possible answers of a question without choices. Baselines use them; no model sees them."""
    strict_pair: str = ""
    """Questions about one story that share it count in the strict score only if all are right."""
    order_pair: bool = False
    """Whether another example with this `story_id` tells the same events in another order."""
    reasoning: str = ""
    """What SFT teaches in the deliberate mode: a teacher's kept trace, or the tracker's account."""
    surface_reasoning: str = ""
    """What SFT teaches in the surface mode."""
    tracker_answer: str = ""
    """The answer that the tracker gives, or "" if it cannot read the story. It may differ from the label."""
    extra: dict[str, Any] = field(default_factory=dict)
    """A user's other columns, which reach their reward functions."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise InputError(f"kind is {self.kind!r}; it must be one of {', '.join(KINDS)}")
        for name in ("story", "choices"):
            if isinstance(getattr(self, name), str):
                raise InputError(f"{name} must be a list of strings; `load_examples` splits a text into one")
        if len(self.choices) > len(LETTERS):
            raise InputError(f"there are {len(self.choices)} choices; the limit is {len(LETTERS)}")
        if isinstance(self.answer, tuple | set | frozenset):
            object.__setattr__(self, "answer", sorted(self.answer))
        if not self.story_id:
            object.__setattr__(self, "story_id", self.id)

    @property
    def answer_text(self) -> str:
        """The label as a right reply would write it: a set is "Ana, Bo"."""
        return label_text(self.answer)

    @property
    def answer_members(self) -> list[str]:
        """The members of a set, or else the one answer."""
        return [self.answer] if isinstance(self.answer, str) else self.answer

    def to_dict(self) -> dict[str, Any]:
        """The stored form: the nine core fields, any other that is set, then the user's own columns."""
        row = {name: getattr(self, name) for name in FIELDS}
        stored = {name: value for name, value in row.items() if name in ALWAYS_STORED or value}
        return stored | {name: value for name, value in self.extra.items() if name not in FIELDS}

    @classmethod
    def from_dict(cls, row: Mapping[str, Any]) -> "Example":
        """The inverse of `to_dict`."""
        known = {name: row[name] for name in FIELDS if row.get(name) is not None}
        return cls(**known, extra={name: value for name, value in row.items() if name not in FIELDS})


FIELDS = tuple(declared.name for declared in fields(Example) if declared.name != "extra")
ALWAYS_STORED = frozenset(FIELDS[: FIELDS.index("depth") + 1])
