"""Split a teacher's reply into its reasoning and its ending. The judge's own grammar reads the ending."""

import re
from dataclasses import dataclass

from timehc_trl.task.answers import SENTENCE_END, resolve_answer, resolve_label, sentences
from timehc_trl.task.example import Example
from timehc_trl.task.modes import MODES
from timehc_trl.task.prose import ANSWER_BLOCK, ANSWER_LINE, BOX, CONCLUDES, answer_in_prose, marked_answer
from timehc_trl.task.replies import split_own_reasoning
from timehc_trl.task.spelling import has_words, plain_words

_OUR_TAG = re.compile(f"</?(?:{'|'.join(mode.tag or 'answer' for mode in MODES.values())})>", re.IGNORECASE)
_KEY_WORD = re.compile(r"\w{4,}")
_SHORT_ANSWER_WORDS = 3
_CLOSING_SENTENCES = 3


@dataclass(frozen=True)
class Trace:
    """What a teacher wrote. `reasoning` holds none of our tags; `answer` is None if it is missing or ambiguous."""

    reasoning: str
    answer: str | None
    """As the judge resolves it."""


def read_trace(text: str, example: Example) -> Trace:
    """Read a reply, with or without its opening `<think>`."""
    own_reasoning, text = split_own_reasoning(text)
    reasoning, closed, ending = (f"{own_reasoning}</think>{text}" if own_reasoning else text).rpartition("</think>")
    if not closed:
        reasoning, ending = _split_unclosed(text)
    answer = answer_in_prose(ending.removeprefix("<think>"), example.choices, example.answer)
    return Trace(_without_tags(reasoning), answer if answer and _could_be_an_answer(answer, example) else None)


def conclusion(reasoning: str, example: Example) -> str | None:
    """The answer that the reasoning itself arrives at, if its closing sentences plainly give one."""
    offered = example.choices or example.candidates
    for sentence in reversed(sentences(reasoning)[-_CLOSING_SENTENCES:]):
        named = marked_answer(sentence, example.choices, example.answer)
        if named is None and (CONCLUDES.match(sentence) or _echoes(sentence, example.question)):
            named = resolve_answer(sentence, example.choices, example.answer)
        if named and _could_be_an_answer(named, example):
            # "The answer is easy" names nothing that the question offers.
            is_offered = not example.candidates or named in map(resolve_label, example.candidates)
            return named if example.choices or is_offered else None
        if any(has_words(plain_words(sentence), plain_words(text)) for text in offered if text not in ("yes", "no")):
            break
    return None


def _could_be_an_answer(resolved: str, example: Example) -> bool:
    """An open question may get an answer that nobody listed, but a sentence in no known frame is none."""
    longest = max(len(plain_words(text).split()) for text in (example.answer_text, *example.candidates))
    is_short = len(resolved.split()) <= max(_SHORT_ANSWER_WORDS, longest + 1)
    return bool(example.choices) or is_short or not isinstance(example.answer, str)


def _echoes(sentence: str, question: str) -> bool:
    """Whether a sentence takes up the question's words, as an answer does and a retold event does not."""
    asked = set(_KEY_WORD.findall(question.casefold())) - {"where", "what", "which", "when", "does"}
    return len(asked & set(_KEY_WORD.findall(sentence.casefold()))) > 0.6 * len(asked) > 0


def _split_unclosed(text: str) -> tuple[str, str]:
    """With no `</think>`, the ending is the answer blocks, or failing those the last labelled or plain sentence."""
    if block := ANSWER_BLOCK.search(text):
        return text[: block.start()], text[block.start() :]
    marks = [match.start() for pattern in (BOX, ANSWER_LINE) for match in pattern.finditer(text)]
    last_line = text.rstrip().rfind("\n")
    marks = [mark for mark in marks if text.count("\n\n", mark, max(last_line, mark)) <= 1]
    anchor = min(marks, default=len(text.rstrip()) - 1)
    start = max((match.end() for match in SENTENCE_END.finditer(text, 0, max(anchor, 0))), default=0)
    return text[:start], text[start:]


def _without_tags(text: str) -> str:
    # Taking one tag out can join the halves of another.
    while _OUR_TAG.search(text):
        text = _OUR_TAG.sub("", text)
    return text.strip()
