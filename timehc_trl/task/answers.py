"""The one answer matcher, behind rewards, trace filters, votes and scores."""

import re
from collections.abc import Sequence

from timehc_trl.task.example import EMPTY_SET, FULL_STOPS, LETTERS, Label, label_text
from timehc_trl.task.frames import read_claim, split_reason, without_lead_in, without_subject
from timehc_trl.task.spelling import has_words, normalize, plain_words, without_article

_LETTER = r"(?:(?:option|choice) )?[(\[]?(?P<letter>[a-z])"
_LETTERED = (
    re.compile(rf"{_LETTER}(?:(?:[.):\]、]+ ?|, | [-–—] | )(?P<text>.*))?"),
    re.compile(rf"{_LETTER}[.):\]]? ?\((?P<text>.+)\)"),
    re.compile(rf"(?P<text>.+) \({_LETTER}\)"),
)
_LONE_LETTER = re.compile(r"(?<![\w'])[b-hj-z](?![\w'])")
# "B. coat" is one statement, so a stop after a lone letter ends no sentence.
SENTENCE_END = re.compile(
    rf"\n|(?<=[.!?])(?<!\b[A-Za-z]\.)(?<!\b[MD]r\.)(?<!\bMs\.)(?<!\bMrs\.) "
    rf"|(?<=[.!?]\*\*)(?<!\b[A-Za-z]\.\*\*) |(?<=[{FULL_STOPS}！？])"
)
_ANNOUNCEMENT = re.compile(
    r"(?:^|(?<=[.\n]))[ *]*+(?:(?:so|therefore|thus|hence),? )?(?:the )?(?:final |correct )?answer\**(?: is\b:?| ?:)",
    re.IGNORECASE,
)
_MOST_SENTENCES = 8
_LONGEST_STATEMENT = 2000

_BETWEEN_MEMBERS = re.compile(r"((?:[;|\n、，；]|(?<!\d),|,(?!\d{3}\b))(?:\s*+(?:and|&) )?| and | & )", re.IGNORECASE)
_BULLET = re.compile(r"^[ \t]*+(?:[-•*]|\d{1,2}[.)]) +", re.MULTILINE)
_LETTERS_ALONE = re.compile(r"[A-Z](?: ?[A-Z]){1,25}")
NO_MEMBERS = frozenset([EMPTY_SET, "nobody", "no one", "no-one", "nothing", "none of them", "[]", "{}"])
_MOST_PIECES = 200


def is_correct(reply: str | None, answer: Label, choices: Sequence[str] | None = None) -> bool:
    """Whether `reply`, the content of an answer block, names the label: by letter, by text or by both.

    A list as `answer` is a set, and the reply must name all of it and nothing else, in any order.
    """
    resolved = resolve_answer(reply, choices, answer)
    return resolved is not None and resolved == resolve_label(answer, choices)


def resolve_label(label: Label, choices: Sequence[str] | None = None) -> str | None:
    """What `resolve_answer` gives for a right reply."""
    if not isinstance(label, str):
        return _set_text([resolve_label(member, choices) for member in label], choices)
    if choices:
        return label if label in choices else _resolve_choice(label, choices)
    return read_claim(without_lead_in(normalize(label)), trusted=True).gist or None


def resolve_answer(reply: str | None, choices: Sequence[str] | None = None, label: Label = "") -> str | None:
    """What `reply` names, such that equal answers give equal strings.

    With choices that is the text of one choice, or None for a hedge or anything else that names none. Without, it is
    the reply's gist, or all of it where the rest sets it apart from `label`: "on the box" from "in the box". Where
    `label` is a set, it is the members that the reply names, in one fixed order.
    """
    if not reply or reply.isspace():
        return None
    if not isinstance(label, str):
        return _resolve_set(reply, choices, label)
    return _resolve_choice(reply, choices) if choices else _resolve_open(reply, label)


def sentences(text: str) -> list[str]:
    return [sentence for piece in SENTENCE_END.split(text) if (sentence := piece.strip())]


def _resolve_open(reply: str, label: str) -> str | None:
    stated, wanted = without_lead_in(normalize(reply)), without_lead_in(normalize(label))
    label_claim = read_claim(wanted, trusted=True)
    if stated == wanted:
        return label_claim.gist or None
    if announced := _announced(reply):
        reply, stated = announced, normalize(announced)
    if len(stated) > _LONGEST_STATEMENT:
        return stated
    claims = [read_claim(without_lead_in(claim)) for claim, _ in _statements(reply) if claim]
    if len({claim.gist for claim in claims}) != 1:
        claims = [read_claim(split_reason(stated)[0] or stated)]
    if claims[0].gist == label_claim.gist and not all(claim.fits(label_claim) for claim in claims):
        return stated
    return claims[0].gist


def _resolve_choice(reply: str, choices: Sequence[str]) -> str | None:
    options = {choice: normalize(choice) for choice in choices}
    by_letter = dict(zip(LETTERS.lower(), choices, strict=False))
    named = _affirmed(reply, options, by_letter)
    if not named and (announced := _announced(reply)) and (named := _affirmed(announced, options, by_letter)):
        named |= _affirmed(sentences(reply)[0], options, by_letter)
    # "Polish" and "polish" are one option once normalised, so the reply's own spelling decides.
    alike = [choice for choice in options if options[choice] in map(options.get, named)]
    spelled = [choice for choice in alike if has_words(reply, choice)]
    if spelled and len({options[choice] for choice in alike}) == 1:
        named &= {max(spelled, key=len)}
    return named.pop() if len(named) == 1 else None


def _affirmed(text: str, options: dict[str, str], by_letter: dict[str, str]) -> set[str]:
    """The choices that the whole text names, or else every one of its sentences does, beside a reason."""
    whole = normalize(text)
    if len(whole) > _LONGEST_STATEMENT + max(map(len, options.values())):
        return set()
    if named := _named(whole, options, by_letter):
        return named
    # A choice may itself be several sentences, so the reason is first split from the whole.
    for statements in ([split_reason(whole)], _statements(text)):
        claimed = [_named(claim, options, by_letter) for claim, _ in statements if claim]
        named = set.intersection(*claimed) if claimed else set()
        if named and not any(_names_a_rival(reason, named, options) for _, reason in statements if reason):
            return named
    return set()


def _statements(text: str) -> list[tuple[str, str]]:
    """Each sentence as a claim and its reason. "This is because …" has no claim of its own."""
    parts = sentences(text)
    return [split_reason(normalize(part)) for part in parts] if len(parts) <= _MOST_SENTENCES else []


def _announced(reply: str) -> str:
    """All that follows a sentence's opening "The answer is", or "". Two announcements are a hedge."""
    parts = _ANNOUNCEMENT.split(reply)
    return parts[1].strip("* \n") if len(parts) == 2 else ""


def _names_a_rival(reason: str, named: set[str], options: dict[str, str]) -> bool:
    for choice in named:
        reason = reason.replace(options[choice], " ")
    rivals = (without_article(option) for choice, option in options.items() if choice not in named)
    return any(has_words(reason, rival) for rival in rivals) or bool(_LONE_LETTER.search(reason))


def _named(claim: str, options: dict[str, str], by_letter: dict[str, str]) -> set[str]:
    for reading in (str, without_lead_in, without_subject):
        text = reading(claim)
        if (reading is str or text != claim) and (
            named := _named_by_text(text, options) or _named_by_letter(text, options, by_letter)
        ):
            return named
    return set()


def _named_by_text(text: str, options: dict[str, str]) -> set[str]:
    # Each looser reading is a later resort, since an article or a preposition may be all that tells two options apart.
    if exact := {choice for choice, option in options.items() if option == text}:
        return exact
    claim = read_claim(text)
    claims = {choice: read_claim(option, trusted=True) for choice, option in options.items()}
    same = {choice for choice, other in claims.items() if other == claim}
    return same or {choice for choice, other in claims.items() if other.fits(claim)}


def _named_by_letter(text: str, options: dict[str, str], by_letter: dict[str, str]) -> set[str]:
    for match in filter(None, (pattern.fullmatch(text) for pattern in _LETTERED)):
        choice = by_letter.get(match["letter"])
        if choice is not None and (not match["text"] or choice in _named_by_text(match["text"], options)):
            return {choice}
    return set()


def _resolve_set(reply: str, choices: Sequence[str] | None, label: Sequence[str]) -> str | None:
    listed = (_announced(reply) or reply).strip("*` \n").rstrip(".")
    known = {plain_words(text): text for text in choices or label}
    if normalize(listed) in NO_MEMBERS and plain_words(listed) not in known:
        return EMPTY_SET
    # One answer with its grounds ("Yes, she does") has a comma too.
    whole = _resolve_choice(reply, choices) if choices else _resolve_open(reply, label[0] if len(label) == 1 else "")
    if not choices and len(label) == 1 and whole == resolve_label(label[0]):
        return whole
    members = [
        _resolve_choice(text, choices) if choices else _resolve_open(text, known.get(plain_words(text), ""))
        for text in split_members(listed, choices or label, lettered=bool(choices))
    ]
    return (_set_text(members, choices) if members else None) or (whole if choices else None)


def split_members(listed: str, possible: Sequence[str], *, lettered: bool) -> list[str]:
    """Cut a list at its separators, except those inside a `possible` member such as "salt and pepper"."""
    known = set(map(plain_words, possible))
    if len(listed) > _LONGEST_STATEMENT + sum(map(len, possible)) or plain_words(listed) in known:
        return [listed]
    if lettered and _LETTERS_ALONE.fullmatch(listed):
        return list(listed.replace(" ", ""))
    if listed[:1] + listed[-1:] in ("[]", "{}"):
        listed = listed[1:-1]
    pieces = _BETWEEN_MEMBERS.split(_BULLET.sub("", listed), maxsplit=_MOST_PIECES)
    longest = max((len(_BETWEEN_MEMBERS.split(text)) for text in possible), default=1)
    members, start = [], 0
    while start < len(pieces):
        ends = range(min(start + longest, len(pieces)), start + 1, -2)
        end = next((end for end in ends if _is_known("".join(pieces[start:end]), known)), start + 1)
        members.append("".join(pieces[start:end]))
        start = end + 1
    return [member.strip() for member in members if member.strip()]


def _is_known(text: str, known: set[str]) -> bool:
    lettered = _LETTERED[0].fullmatch(normalize(text))
    return plain_words(text) in known or bool(lettered and without_article(lettered["text"] or "") in known)


def _set_text(members: list[str | None], choices: Sequence[str] | None) -> str | None:
    if None in members:
        return None
    return label_text(sorted(set(filter(None, members)), key=choices.index if choices else None))
