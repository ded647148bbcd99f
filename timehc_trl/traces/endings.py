"""Split a teacher's reply into reasoning and answer, whichever way the teacher chose to end it.

No text is searched for the label, since that would let a hedge pass. The matcher judges whatever is found.
"""

import re
from dataclasses import dataclass

from timehc_trl.task.answers import DENIAL, plain_words, resolve_answer, without_latex
from timehc_trl.task.example import FULL_STOPS, LETTERS, Example
from timehc_trl.task.modes import MODES
from timehc_trl.task.replies import split_own_reasoning

_OUR_TAG = re.compile(f"</?(?:{'|'.join(mode.tag or 'answer' for mode in MODES.values())})>", re.IGNORECASE)
_BLOCK = re.compile(r"<answer>([^<]*)</answer>", re.IGNORECASE)
_BOX = re.compile(r"\\boxed ?\{((?:[^{}]|\{[^{}]*\})*)\}")
_SAYS_ANSWER = r" (?:is|would be|should be|must be)\b(?! (?:clear|obvious|simple|straightforward|correct|based)\b):?"
_LABEL = re.compile(
    rf"(?:\banswer\**(?: ?[:：]|{_SAYS_ANSWER})|^[#* ]*(?:final )?answer\**$)[*\s]*+(.+)",
    re.IGNORECASE | re.MULTILINE,
)
_BOLD = re.compile(r"\*\*([^*\n]+)\*\*")
# "B. coat" is one statement, so a stop after a lone letter ends no sentence.
_SENTENCE_END = re.compile(
    rf"\n|(?<=[.!?])(?<!\b[A-Za-z]\.) |(?<=[.!?]\*\*)(?<!\b[A-Za-z]\.\*\*) |(?<=[{FULL_STOPS}！？])"
)
_CONCLUDES = re.compile(r"\W*(?:so|therefore|thus|hence|in conclusion|conclusion|final answer)\b", re.IGNORECASE)
_REASON = re.compile(
    r"\b(?:because|since|although|even though|unaware|not knowing|, as|, which)\b[^,;]*|, not\b[^,;]*", re.IGNORECASE
)
_DOUBT = re.compile(
    rf"{DENIAL}|\b(?:or|both|but|if|unless|whether|except|from|instead|rather|other"
    r"|maybe|perhaps|possibly|may|might|could|unclear|unknown"
    r"|under|beneath|behind|beside|near|next to|outside|out of)\b|n['’]t\b|[?/]",
    re.IGNORECASE,
)
_YES_OR_NO = re.compile(r"\W*(yes|no)\**[,.;:!](?! ?(?:or|and no|maybe)\b| ?(?:yes|no)\W*$)", re.IGNORECASE)
# Before a word, "A" and "I" are words themselves.
_LETTER = re.compile(r"(?<![\w'’])(?![AI](?: \w|['’]))([A-Z])(?![\w'’])")
_OFFERED_LETTER = re.compile(r"(?:\b(?i:option|choice) \**|\(|\*\*)([A-Z])(?![\w'’])")
_KEY_WORD = re.compile(r"\w{4,}")
_SHORT_ANSWER_WORDS = 3
_CHOICE_SENTENCES = 4


@dataclass(frozen=True)
class Trace:
    """What a teacher wrote. `reasoning` holds none of our tags; `answer` is None if it is missing or ambiguous."""

    reasoning: str
    answer: str | None


def read_trace(text: str, example: Example) -> Trace:
    """Read a reply, with or without its opening `<think>`."""
    own_reasoning, text = split_own_reasoning(text)
    reasoning, closed, ending = (f"{own_reasoning}</think>{text}" if own_reasoning else text).rpartition("</think>")
    if not closed:
        reasoning, ending = _split_unclosed(text)
    return Trace(_without_tags(reasoning), _final_answer(ending, example))


def conclusion(reasoning: str, example: Example) -> str | None:
    """The answer that the reasoning itself arrives at, if its closing sentences plainly give one."""
    for sentence in reversed(sentences(reasoning)[-3:]):
        stated = _statements(sentence)
        named = _agreed([_named_by(each, example) for each in stated]) if stated else _named_in(sentence, example)
        if named and (stated or _CONCLUDES.match(sentence) or _echoes(sentence, example.question)):
            # "The answer is easy" names nothing that the question offers.
            return named if named in _options(example) or not _options(example) else None
        if _mentions(sentence, example)[0]:
            break
    return None


def sentences(text: str) -> list[str]:
    return [sentence for piece in _SENTENCE_END.split(text) if (sentence := piece.strip())]


def _echoes(sentence: str, question: str) -> bool:
    """Whether a sentence takes up the question's words, as an answer does and a retold event does not."""
    asked = set(_KEY_WORD.findall(question.casefold())) - {"where", "what", "which", "when", "does"}
    return len(asked & set(_KEY_WORD.findall(sentence.casefold()))) > 0.6 * len(asked) > 0


def _split_unclosed(text: str) -> tuple[str, str]:
    """With no `</think>`, the ending is the answer blocks, or failing those the last labelled or plain sentence."""
    if block := _BLOCK.search(text):
        return text[: block.start()], text[block.start() :]
    marks = [match.start() for pattern in (_BOX, _LABEL) for match in pattern.finditer(text)]
    last_line = text.rstrip().rfind("\n")
    marks = [mark for mark in marks if text.count("\n\n", mark, max(last_line, mark)) <= 1]
    anchor = min(marks, default=len(text.rstrip()) - 1)
    start = max((match.end() for match in _SENTENCE_END.finditer(text, 0, max(anchor, 0))), default=0)
    return text[:start], text[start:]


def _without_tags(text: str) -> str:
    # Taking one tag out can join the halves of another.
    while _OUR_TAG.search(text):
        text = _OUR_TAG.sub("", text)
    return text.strip()


def _final_answer(ending: str, example: Example) -> str | None:
    if stated := _statements(ending):
        return _agreed([_named_by(each, example) for each in stated])
    parts = sentences(_without_tags(ending))
    if not parts:
        return None
    if len(parts) == 1 or _CONCLUDES.match(parts[-1]):
        return _named_by(parts[-1], example)
    if _YES_OR_NO.match(parts[0]):
        return _named_by(parts[0], example)
    found = [_option(line, example) for line in _without_tags(ending).splitlines()]
    found += [_option(part, example) or _named_in(part, example) for part in parts]
    return _agreed([named for named in found if named])


def _statements(text: str) -> list[str]:
    """Every answer that is marked as one: by our tags, by a box or by a label such as "**Answer:**"."""
    wrapped = _BLOCK.findall(text) + _BOX.findall(text)
    labelled = [each for each in _LABEL.findall(text) if not (wrapped and re.search(r"<answer>|\\boxed|\\\[", each))]
    return [each for each in wrapped + labelled if each.strip()]


def _agreed(answers: list[str | None]) -> str | None:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else None


def _named_by(statement: str, example: Example) -> str | None:
    """The answer in a statement, which may be bare, followed by its grounds, or a whole sentence."""
    text = _without_tags(without_latex(statement))
    first, *rest = sentences(text) or [""]
    if rest and plain_words(first) in ("yes", "no"):  # What follows may take it back, which the matcher judges.
        first = f"{first} {rest.pop(0)}"
    claim = _REASON.sub("", first).strip(" ,;")
    if named := _option(text, example):
        return named
    # A choice may itself be several sentences, or hold a "Mr.".
    openings = (" ".join([first, *rest[:count]]) for count in reversed(range(_CHOICE_SENTENCES)))
    bare = (_option(each, example) for each in (*openings, claim))
    if named := next(filter(None, bare), None) or _named_in(first, example):
        retracted = any(re.match(r"\W*(?:or|wait|actually|no)\b", each, re.IGNORECASE) for each in rest)
        return None if retracted or {_option(each, example) for each in rest} - {None, named} else named
    if example.choices or _DOUBT.search(claim) or _mentions(claim, example)[0]:
        return None
    # An open question may get an answer that nobody listed. A sentence is no such answer, but its one bold phrase is.
    bold = _BOLD.findall(claim)
    phrase = bold[0] if len(bold) == 1 else claim
    is_short = len(phrase.split()) <= max(_SHORT_ANSWER_WORDS, len(example.answer.split()) + 1)
    return _resolve(phrase, example) if is_short else None


def _resolve(text: str, example: Example) -> str | None:
    return resolve_answer(text, example.choices, example.answer)


def _options(example: Example) -> list[str]:
    """The possible answers, as the matcher spells them."""
    return example.choices or [named for each in example.candidates if (named := _resolve(each, example))]


def _option(text: str, example: Example) -> str | None:
    """The possible answer that the whole of `text` is."""
    named = _resolve(text, example)
    return named if named in (*_options(example), "yes", "no", resolve_answer(example.answer)) else None


def _named_in(sentence: str, example: Example) -> str | None:
    """The one possible answer that a sentence asserts, leaving aside the reasons it gives."""
    claim = _REASON.sub("", sentence)
    mentioned, remainder = _mentions(claim, example)
    lettered = dict(zip(LETTERS, example.choices, strict=False))
    mentioned |= {lettered[letter] for letter in _OFFERED_LETTER.findall(claim) if letter in lettered}
    # A bare letter may be somebody's name, so it can spoil an answer but not give one.
    rivals = {lettered[letter] for letter in _LETTER.findall(claim) if letter in lettered}
    if len(mentioned) != 1 or rivals - mentioned or _DOUBT.search(remainder):
        return None
    return _resolve(mentioned.pop(), example)


def _mentions(sentence: str, example: Example) -> tuple[set[str], str]:
    """The possible answers that a sentence holds as whole words, and the sentence without them."""
    remainder = plain_words(sentence)
    mentioned = set()
    # Longest first, so that "not reasonable" is not also read as "reasonable".
    for option in sorted(example.choices or example.candidates, key=len, reverse=True):
        words = plain_words(option)
        if words and words not in ("yes", "no"):
            remainder, count = re.subn(rf"(?<![\w-]){re.escape(words)}(?![\w-])", " ", remainder)
            mentioned |= {option} if count else set()
    return mentioned, remainder
