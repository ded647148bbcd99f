"""From one row's cells, as people type them, to an example."""

import ast
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, cast

from timehc_trl.data.files.choices import labels_of, split_lettered, without_labels
from timehc_trl.data.files.columns import Layout
from timehc_trl.data.files.records import MAX_RECORD_CHARACTERS, TOO_LONG, ConvertedCell
from timehc_trl.data.identity import fingerprint, story_fingerprint
from timehc_trl.data.units import is_conversation, lines, split_story
from timehc_trl.errors import InputError
from timehc_trl.task.answers import resolve_answer
from timehc_trl.task.example import KINDS, LETTERS, Example, Kind

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_QUOTED})\s*+,?\s*+)*+\]")
_SPEAKER_KEYS, _SPEECH_KEYS = ("speaker", "name", "role", "from"), ("text", "utterance", "content", "value")
_PLAIN_FIELDS = (
    *("id", "source", "story_id", "question", "answer", "task", "question_type", "rules"),
    *("reasoning", "surface_reasoning", "tracker_answer"),
)
_WHOLE = frozenset(["id", "source", "story_id", "kind", "story", "question", "choices", "answer"])
_STORED_TYPES = {"story": list, "choices": list, "candidates": list, "depth": int, "order_pair": bool}
_NO_NUMBER = ("", "na", "n/a", "nan", "none", "null", "-")
_TRUTH = {"": False, "false": False, "no": False, "0": False, "true": True, "yes": True, "1": True}


def to_example(row: Mapping[str, Any], layout: Layout) -> Example:
    """Raises `InputError` with the cause; the caller knows the file and the row."""
    cells = {
        field: row[names[0]] if len(names) == 1 else [row[name] for name in names]
        for field, names in layout.fields.items()
    }
    extra = {name: row[name].shown if isinstance(row[name], ConvertedCell) else row[name] for name in layout.extra}
    if _size(cells.values()) + _size(extra.values()) > MAX_RECORD_CHARACTERS:
        raise InputError(TOO_LONG)
    if _is_stored(cells):
        return Example.from_dict(cells | extra)

    texts: dict[str, Any] = {field: _text(cells.get(field), field) for field in _PLAIN_FIELDS}
    kind = cast(Kind | None, _text(cells.get("kind"), "kind").lower() or None)
    story = _story(cells["story"], kind)
    for field, value in (("story", story), ("question", texts["question"]), ("answer", texts["answer"])):
        if not value:
            raise InputError(
                f"the {field} is empty; every row needs its own story, question and answer, "
                "so delete one that is a note, a total or a ``` fence"
            )
    choices, texts["answer"] = _choices_and_answer(cells.get("choices"), texts["answer"], [*story, texts["question"]])
    texts["source"] = texts["source"] or "custom"
    texts["story_id"] = texts["story_id"] or story_fingerprint(story)
    texts["id"] = texts["id"] or fingerprint(*story, texts["question"], *choices, texts["answer"])
    return Example(
        **texts,
        kind=kind or ("conversation" if is_conversation(story) else "events"),
        story=story,
        choices=choices,
        depth=_depth(cells.get("depth")),
        candidates=_items(cells.get("candidates"), "candidates"),
        strict_pair=_text(cells.get("strict_pair"), "strict_pair"),
        order_pair=_flag(cells.get("order_pair"), "order_pair"),
        extra=extra,
    )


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
        if type(value) is not _STORED_TYPES.get(field, str) and (value is not None or field in _WHOLE):
            return False
    story, choices = cells["story"], cells["choices"]
    return (
        set(map(type, chain(story, choices, cells.get("candidates") or ()))) <= {str}
        and all(map(cells.get, ("id", "source", "story_id", "question", "answer")))
        and cells["kind"] in KINDS
        and (cells.get("depth") or 0) >= 0
        and (not choices or cells["answer"] in choices)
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
    """A list, or one that JSON, pandas or NumPy printed into a cell."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, str) and (text := value.strip()).startswith("["):
        with suppress(ValueError):
            return json.loads(text)
        if _PRINTED_LIST.fullmatch(text):
            # Item by item, since NumPy prints no commas and Python would join the items into one.
            with suppress(ValueError, SyntaxError):
                return [ast.literal_eval(item) for item in re.findall(_QUOTED, text)]
    return None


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
    if isinstance(value, dict):
        value = _labelled_choices(value)
    choices = _items(value, "choices")
    if isinstance(value, str) and "|" not in value:
        choices = max(choices, split_lettered(_text(value, "choices")), key=len)
    if len(choices) == 1:
        raise InputError(f"there is one choice, {choices[0][:60]!r}; separate choices with |, or leave the cell empty")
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


def _choices_and_answer(cell: Any, answer: str, context: list[str]) -> tuple[list[str], str]:
    if not (typed := _choices(cell)):
        if len(answer) == 1 and answer in LETTERS and not re.search(rf"\b{answer}\b", " ".join(context)):
            raise InputError(
                f"the answer is the letter {answer}, but there are no choices; "
                "name their columns with --columns choices=NAME or choices=NAME1,NAME2"
            )
        return [], answer
    choices = without_labels(typed)
    # A label in the file means the choice that carries it, wherever that stands.
    named = dict(zip(labels_of(typed), choices, strict=False)) | dict(zip(typed, choices, strict=True))
    if answer not in choices:
        answer = named.get(answer) or named.get(answer.strip("()[].:（）").upper(), answer)
    return choices, chosen(answer, choices)


def chosen(answer: str, choices: list[str]) -> str:
    """The choice that a label names, by text or by letter."""
    if answer in choices:
        return answer
    if (choice := resolve_answer(answer, choices)) is None:
        hint = "; a position could count from 0 or from 1, so give the text or the letter" if answer.isdigit() else ""
        raise InputError(f"the answer {answer[:60]!r} is none of the choices ({' | '.join(choices)[:200]}){hint}")
    return choice


def _depth(value: Any) -> int | None:
    if (text := _text(value, "depth")).lower() in _NO_NUMBER:
        return None
    if not (number := re.fullmatch(r"(\d{1,3})(?:[.,]0{1,2})?", text)):
        raise InputError(f"the depth is {text[:40]!r}; it must be a whole number from 0, or empty")
    return int(number[1])


def _flag(value: Any, field: str) -> bool:
    if (text := _text(value, field).lower()) not in _TRUTH:
        raise InputError(f"{field} is {text[:40]!r}; it must be true or false")
    return _TRUTH[text]
