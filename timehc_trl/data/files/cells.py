"""From one row's cells, as people type them, to an example."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, cast

from timehc_trl.data.files.choices import split_lettered, split_question
from timehc_trl.data.files.columns import Columns, Layout
from timehc_trl.data.files.records import MAX_RECORD_CHARACTERS, TOO_LONG, ConvertedCell
from timehc_trl.data.identity import story_fingerprint
from timehc_trl.data.units import is_conversation, lines, split_story
from timehc_trl.errors import InputError
from timehc_trl.task.example import KINDS, LETTERS, Example, Kind

_PRINTED = re.compile(r"""[\[{][\[{\s]*+['"]""")
# A text is matched whole, so that nothing inside one is changed.
_PRINTED_PART = re.compile(
    r"""(?P<item>'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?|\})(?P<no_comma>\s*+(?=['"{]))?"""
    r"|array(?=\()|,\s*+dtype=object"
)
_SPEAKER_KEYS, _SPEECH_KEYS = ("speaker", "name", "role", "from"), ("text", "utterance", "content", "value")
_PLAIN_FIELDS = (
    *("id", "source", "story_id", "question", "task", "question_type", "rules"),
    *("reasoning", "surface_reasoning", "tracker_answer"),
)
_WHOLE = frozenset(["id", "source", "story_id", "kind", "story", "question", "choices", "answer"])
_STORED_TYPES = {"story": list, "choices": list, "candidates": list, "depth": int, "order_pair": bool}
_NO_NUMBER = ("", "na", "n/a", "nan", "none", "null", "-")
_TRUTH = {"": False, "false": False, "no": False, "0": False, "true": True, "yes": True, "1": True}


@dataclass(frozen=True)
class Row:
    """One row as an example. Unless it `is_stored`, its choices and answer are as typed, and its id may be empty."""

    example: Example
    is_stored: bool


def read_row(row: Mapping[str, Any], layout: Layout, columns: Columns) -> Row:
    """Raises `InputError` with the cause; the caller knows the file and the row."""
    cells = {
        field: row[names[0]] if len(names) == 1 else [row[name] for name in names]
        for field, names in layout.fields.items()
    }
    extra = {name: row[name].shown if isinstance(row[name], ConvertedCell) else row[name] for name in layout.extra}
    if _size(cells.values()) + _size(extra.values()) > MAX_RECORD_CHARACTERS:
        raise InputError(TOO_LONG)
    if _is_stored(cells):
        return Row(Example.from_dict(cells | extra), is_stored=True)

    texts: dict[str, Any] = {field: _text(cells.get(field), field) for field in _PLAIN_FIELDS}
    kind = _kind(cells.get("kind"))
    story = _story(cells["story"], kind)
    choices = _choices(cells.get("choices"))
    answer = _answer(cells.get("answer"), choices)
    filled = {"story": bool(story), "question": bool(texts["question"]), "answer": answer != ""}
    if empty := [field for field in columns.required if not filled[field]]:
        raise InputError(
            f"the {empty[0]} is empty; every row needs its own {', '.join(columns.required)}, "
            "so delete one that is a note, a total or a ``` fence"
        )
    if not choices and columns.mapped.get("choices") != "":
        texts["question"], choices = split_question(texts["question"])
    texts["source"] = texts["source"] or "custom"
    texts["story_id"] = texts["story_id"] or story_fingerprint(story)
    example = Example(
        **texts,
        kind=kind or ("conversation" if is_conversation(story) else "events"),
        story=story,
        choices=choices,
        answer=answer,
        depth=_depth(cells.get("depth")),
        candidates=_items(cells.get("candidates"), "candidates"),
        strict_pair=_text(cells.get("strict_pair"), "strict_pair"),
        order_pair=_flag(cells.get("order_pair"), "order_pair"),
        extra=extra,
    )
    return Row(example, is_stored=False)


def looks_like_choices(value: Any) -> bool:
    """Whether a cell holds several texts, in any of the forms that choices take."""
    with suppress(InputError):
        return len(_choices(value)) > 1
    return False


def _size(values: Iterable[Any]) -> int:
    size = 0
    for value in values:
        if isinstance(value, str):
            if not value.isascii():
                value.encode()  # Fails on half of a surrogate pair, which JSON lets in and no tokenizer accepts.
            size += len(value)
        elif isinstance(value, list):
            size += len(value) + _size(value)
        elif isinstance(value, dict):
            size += _size(value.values())
    return size


def _is_stored(cells: Mapping[str, Any]) -> bool:
    """Whether the row is a whole example as `Example.to_dict` writes it, which tidying would change."""
    if not cells.keys() >= _WHOLE:
        return False
    for field, value in cells.items():
        is_set = field == "answer" and type(value) is list
        if type(value) is not _STORED_TYPES.get(field, str) and (value is not None or field in _WHOLE) and not is_set:
            return False
    story, choices, answer = cells["story"], cells["choices"], cells["answer"]
    members = [answer] if isinstance(answer, str) else answer
    return (
        set(map(type, chain(story, choices, members, cells.get("candidates") or ()))) <= {str}
        and all(map(cells.get, ("id", "source", "story_id", "question")))
        and all(members)
        and cells["kind"] in KINDS
        and (cells.get("depth") or 0) >= 0
        and (set(members) <= set(choices) if choices else isinstance(answer, list) or _as_list(answer) is None)
    )


def _text(value: Any, field: str) -> str:
    if isinstance(value, str):
        # Differences that nobody can see would otherwise change the tokens and the id.
        return unicodedata.normalize("NFC", value).replace("\xa0", " ").replace("\r\n", "\n").strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if isinstance(value, ConvertedCell):
        raise InputError(
            f"the spreadsheet turned the {field} into a date, a formatted number or an error ({value.shown}); "
            "format the column as Text and type it again"
        )
    raise InputError(f"the {field} must be text, not a {type(value).__name__}")


def _as_list(value: Any) -> list[Any] | None:
    return list(parsed) if isinstance(parsed := _parsed(value), list | tuple) else None


def _parsed(value: Any) -> Any:
    """A list or mapping that JSON, pandas, NumPy or `datasets` printed into a cell. Any other value stays as it is."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if not isinstance(value, str):
        return value
    if (text := value.strip()).startswith(("[", "{")):
        with suppress(ValueError):
            return json.loads(text)
    if _PRINTED.match(text):
        with suppress(ValueError, SyntaxError, TypeError):
            printed = ast.literal_eval(_PRINTED_PART.sub(_as_python, text))
            return printed if isinstance(printed, dict | list) else value
    return value


def _as_python(part: re.Match[str]) -> str:
    """NumPy wraps a list in `array(…)` and prints no commas, without which Python would join the items into one."""
    return (part["item"] or "") + ("" if part["no_comma"] is None else ",")


def _story(value: Any, kind: Kind | None) -> list[str]:
    if (units := _as_list(value)) is None:
        return split_story(_text(value, "story"), kind)
    return [text for unit in units if (text := _turn(unit) if isinstance(unit, dict) else _text(unit, "story's unit"))]


def _turn(turn: dict[str, Any]) -> str:
    turn = {str(key).lower(): value for key, value in turn.items()}
    speaker, speech = (next((turn[key] for key in keys if key in turn), None) for keys in (_SPEAKER_KEYS, _SPEECH_KEYS))
    if speaker is None or speech is None:
        raise InputError('a turn of the story must be text or {"speaker": …, "text": …}')
    return f"{_text(speaker, 'speaker')}: {_text(speech, 'turn')}"


def _items(value: Any, field: str) -> list[str]:
    if (items := _as_list(value)) is None:
        text = _text(value, field)
        items = text.split("|") if "|" in text else lines(text)
    texts = [_text(item, f"{field}' item") for item in items]
    while texts and not texts[-1]:
        texts.pop()
    if "" in texts:
        raise InputError(f"item {texts.index('') + 1} of the {field} is empty")
    return texts


def _choices(value: Any) -> list[str]:
    if isinstance(value := _parsed(value), dict):
        value = _labelled_choices(value)
    choices = _items(value, "choices")
    if isinstance(value, str) and "|" not in value:
        choices = max(choices, split_lettered(_text(value, "choices")), key=len)
    if len(choices) == 1:
        raise InputError(
            f"there is one choice, {choices[0][:60]!r}; separate choices with |, leave the cell empty, "
            "or ignore the column with --columns choices="
        )
    if len(choices) > len(LETTERS):
        raise InputError(f"there are {len(choices)} choices; the limit is {len(LETTERS)}")
    return choices


def _labelled_choices(value: dict[str, Any]) -> list[Any]:
    """{"A": …, "B": …}, or the Hub's usual {"text": […], "label": […]}."""
    if (texts := _as_list(value.get("text"))) is not None:
        value = dict(zip(_as_list(value.get("label")) or LETTERS, texts, strict=False))
    by_letter = {str(label).upper(): text for label, text in value.items()}
    if set(by_letter) != set(LETTERS[: len(value)]):
        raise InputError("choices with labels must be labelled A, B, C and so on")
    return [by_letter[letter] for letter in sorted(by_letter)]


def _answer(value: Any, choices: list[str]) -> str | list[str]:
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if (members := _as_list(value)) is None or (isinstance(value, str) and value in choices):
        return _text(value, "answer")
    return [text for member in members if (text := _text(member, "answer's item"))]


def _kind(value: Any) -> Kind | None:
    if (text := _text(value, "kind").lower()) and text not in KINDS:
        raise _not_that_field("kind", text, f"one of {', '.join(KINDS)}")
    return cast(Kind | None, text or None)


def _depth(value: Any) -> int | None:
    if (text := _text(value, "depth")).lower() in _NO_NUMBER:
        return None
    if not (number := re.fullmatch(r"(\d{1,3})(?:[.,]0{1,2})?", text)):
        raise _not_that_field("depth", text, "a whole number from 0, or empty")
    return int(number[1])


def _flag(value: Any, field: str) -> bool:
    if (text := _text(value, field).lower()) not in _TRUTH:
        raise _not_that_field(field, text, "true or false")
    return _TRUTH[text]


def _not_that_field(field: str, text: str, wanted: str) -> InputError:
    return InputError(
        f"the {field} is {text[:40]!r}; it must be {wanted}. If your column means something else, "
        f"ignore it with --columns {field}="
    )
