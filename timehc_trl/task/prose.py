"""Finding the answer in text that has no answer block: a teacher's ending, or an untaught model's reply.

This only finds where the answer stands. The matcher judges it, and no text is ever searched for the label. No reward
reads prose, so an explanation may follow a marked answer here, as it may follow an answer block.
"""

import re
from collections.abc import Sequence

from timehc_trl.task.answers import SENTENCE_END, resolve_answer, resolve_label, sentences
from timehc_trl.task.example import Label
from timehc_trl.task.frames import read_claim
from timehc_trl.task.spelling import has_words, normalize, plain_words

ANSWER_BLOCK = re.compile(r"<answer>([^<]*)(?:</answer>|$)", re.IGNORECASE)
BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{[^{}]*\})*)\}")
_SAYS = r" (?:is|would be|should be|must be)\b(?! (?:clear|obvious|simple|straightforward|correct|based)\b):?"
_OPENING = (
    r"(?:^|(?<=[.!?] )|(?<=, so ))[#*\- ]*+(?:(?:so|therefore|thus|hence|based on the \w+),? )?(?:I think )?\**"
    r"(?:the |my )?(?:final |correct |right |best |most likely )?"
)
ANSWER_LINE = re.compile(rf"{_OPENING}answer\**(?: ?[:：]|{_SAYS}|$)[*\s]*+(.+)", re.IGNORECASE | re.MULTILINE)
CONCLUDES = re.compile(r"\W*(?:so|therefore|thus|hence|in conclusion)\b", re.IGNORECASE)
_ABOVE_EXPLANATION = re.compile(r"\A\s*+(.++)\n\W*+(?:explanation|reasoning|reason)\**(?::|\n)", re.IGNORECASE)
_LETTERED_PARAGRAPH = re.compile(r"\A\s*+([*(]*[A-Z](?:[.):].*+|\**))\n\s*\n")
_SECOND_THOUGHT = re.compile(r"\W*(?:or|but|wait|actually|no|however|maybe|perhaps|that is not)\b", re.IGNORECASE)
_ONLY_MARKS = re.compile(r"[\s*$.\\\[\]()]*")
_SENTENCES_IN_A_CHOICE = 4
_LINE_CHARACTERS = 2000


def answer_in_prose(text: str, choices: Sequence[str] | None = None, label: Label = "") -> str | None:
    """The resolved answer: the whole text, else what is marked as the answer, else a closing "So …" sentence."""
    whole, parts = resolve_answer(text, choices, label), sentences(text)
    if whole is not None and (choices or whole == resolve_label(label)):
        return whole
    if _marked(text, choices):
        return marked_answer(text, choices, label)
    if len(parts) > 1 and CONCLUDES.match(parts[-1]):
        return resolve_answer(parts[-1], choices, label)
    # Several sentences in no known frame are no answer, and must not vote as one.
    return whole if len(parts) == 1 or len(sentences(whole or "")) == 1 else None


def marked_answer(text: str, choices: Sequence[str] | None = None, label: Label = "") -> str | None:
    """The one answer that tags, a box, "Answer:" or a letter marks, unless the text after it has second thoughts."""
    found = [_answer_and_end(match, choices, label) for match in _marked(text, choices)]
    answers = {answer for answer, _ in found}
    if len(answers) != 1:
        return None
    answer = answers.pop()
    for sentence in sentences(text[max(end for _, end in found) :]):
        named = resolve_answer(sentence, choices, label)
        is_a_claim = bool(read_claim(normalize(sentence)).details) or bool(choices and named)
        if _SECOND_THOUGHT.match(sentence) or (is_a_claim and named != answer):
            return None
    return answer


def _answer_and_end(marked: re.Match[str], choices: Sequence[str] | None, label: Label) -> tuple[str | None, int]:
    """A block or a box is the answer as a whole. On a line, an explanation may follow the answer."""
    whole = resolve_answer(marked[1], choices, label)
    if marked.re in (ANSWER_BLOCK, BOX) or (whole is not None and (choices or whole == resolve_label(label))):
        return whole, marked.end(1)
    ends = [end.start() for end in SENTENCE_END.finditer(marked[1])][: _SENTENCES_IN_A_CHOICE if choices else 1]
    for end in reversed(ends):
        if answer := resolve_answer(marked[1][:end], choices, label):
            return answer, marked.start(1) + end
    return whole, marked.end(1)


def _marked(text: str, choices: Sequence[str] | None) -> list[re.Match[str]]:
    wrapped = [*ANSWER_BLOCK.finditer(text), *filter(_stands_alone, BOX.finditer(text))]
    lines = [*ANSWER_LINE.finditer(text)] or [*_ABOVE_EXPLANATION.finditer(text)]
    if wrapped:
        lines = [line for line in lines if not re.search(r"(?i)</?answer>|^\\\[$|^\$\$$", line[1])]
    elif choices and not lines and (paragraph := _LETTERED_PARAGRAPH.match(text)):
        # A letter alone is a weak mark, since a model may be going through the choices in turn.
        rest, named = normalize(text[paragraph.end() :]), resolve_answer(paragraph[1], choices)
        if not any(has_words(rest, plain_words(choice)) for choice in choices if choice != named):
            lines = [paragraph]
    return [match for match in wrapped + lines if match[1].strip()]


def _stands_alone(box: re.Match[str]) -> bool:
    """A box inside a sentence is judged with its sentence, which may deny it."""
    before = re.split(r"\n|[.!?] |</answer>", box.string[max(box.start() - _LINE_CHARACTERS, 0) : box.start()])[-1]
    after = box.string[box.end() : box.end() + _LINE_CHARACTERS].partition("\n")[0]
    return bool(_ONLY_MARKS.fullmatch(before) and _ONLY_MARKS.fullmatch(after))
