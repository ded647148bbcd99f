"""The sentence frames that are known to affirm the answer in them, such as "Ida will look in the ___".

A list of ways to deny is never complete, so this is a list of ways to affirm, and a frame must cover its whole
sentence. Every verb and adverb in a frame is listed here. The only open slots are names and short noun phrases, which
are too narrow to hold a second verb, and the reason after "because", which takes the claim before it for granted.
All texts are normalised (`spelling.normalize`).
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from timehc_trl.task.spelling import without_article

# The closed word classes of English that could doubt or deny from inside a noun's slot, and its adverbs in -ly.
_DENIES = (
    r"no|not|none|nor|nobody|noone|no-one|nothing|nowhere|never|nevermore|neither|seldom|few|least|less|except"
    r"|excepting|excluding|barring|without|anything|anywhere|everywhere|elsewhere|else|other|others|opposite"
    r"|cannot|(?:do|does|did|is|are|was|were|ai|wo|ca|has|have|had|would|could|should|must|need)n'?t"
)
_DOUBTS = (
    r"yes|or|either|but|yet|if|unless|whether|though|although|however|whereas|instead|rather|than|maybe|perhaps"
    r"|possibly|might|wait|depends|unsure|unlikely|doubts?|false|untrue|wrong|incorrect|worst|kidding"
)
_FUNCTION_WORDS = (
    r"an?|the|it|s?he|they|that|and|in|on|at|for|from|to|of|out|off|outside|is|are|was|were|will|would|could|should"
    r"|do|does|did|thinks?|believes?|almost|once|sometimes|only|last|who|what|where"
)
_ADVERB = r"(?!(?:family|\w+fly|\w+[bv]erly)\b)\w{4,}ly"
_NOUN = rf"(?!(?:{_DENIES}|{_DOUBTS}|{_FUNCTION_WORDS}|{_ADVERB})(?![\w-]))\w[\w-]*+"

_NAME = rf"(?:(?:mrs?|ms|dr|xiao|lao|aunt|uncle|grandma|grandpa)\.? )?{_NOUN}"
_DETERMINER = rf"(?:an?|the|his|her|its|their|{_NAME}'s)"
_SIZE_OR_COLOUR = r"(?:small|large|big|little|tiny|old|new|red|green|blue|yellow|black|white|silver|gold),?"
_SOMEONE = rf"(?:it|s?he|they|others|{_DETERMINER} {_NOUN}|{_NAME}(?: and {_NAME})?)"
_THING = rf"(?:{_DETERMINER} (?:{_SIZE_OR_COLOUR} )?{_NOUN}(?: {_NOUN})?(?: of {_NOUN}(?: {_NOUN})?)?|{_SOMEONE}|them)"

_AT_AN_END = r"(?:at|in|by) the (?:beginning|start|end)(?: of the story)?"
_WHEN = (
    r"(?: (?:really|actually|initially|originally|currently|first|now|still|probably|(?:most )?likely"
    rf"|{_AT_AN_END}))?"
)
_GROUNDS = r"(?:the|this) (?:given |provided )?(?:story|text|passage|context|scenario|events|information)"
_SETTING = (
    rf"(?:(?:so|therefore|thus|hence|in conclusion|initially|{_AT_AN_END}|from {_NAME}'s perspective"
    rf"|(?:based on|according to|given|from|in) {_GROUNDS}(?: provided| given)?),? "
    r"|(?:after|before|since|because) [\w' -]{1,100}, )"
)
_BELIEVES = r"(?:thinks?|believes?|(?:will|would) (?:think|believe))(?: that)?"
_THINKS = rf"{_SETTING}{{0,2}}(?:it (?:seems|appears) that )?(?:{_SOMEONE}{_WHEN} {_BELIEVES} ){{0,4}}"

_LIES = rf"{_THING}{_WHEN}(?:'s| is| are| was| were| will{_WHEN} be){_WHEN}(?: located| kept| stored| hidden)?"
_SEEKS = (
    rf"(?:{_SOMEONE}{_WHEN} (?:looks|searches)|(?:they|{_THING}{_WHEN} (?:will|would|is going to|is likely to))"
    rf"{_WHEN} (?:look|search)){_WHEN}(?: for {_THING})?"
)
_PLACE = re.compile(
    rf"(?:(?P<who>{_THINKS}(?:{_LIES}|{_SEEKS})) )?(?P<how>in|on|at)(?:side(?: of)?|to)? (?P<gist>.{{1,200}}?)"
    rf"(?P<when>{_WHEN})(?:,? which is (?:also )?(?:located )?in (?P<where>{_THING}))?"
)
_TOPIC = rf"(?!.*\b(?:{_DENIES}|{_DOUBTS})\b)[\w' -]{{1,200}}"
_KNOWS = re.compile(
    rf"(?P<who>{_THINKS}{_SOMEONE}) (?P<gist>knows|does not know|doesn't know) about (?P<what>{_TOPIC})"
)
_FEELS = re.compile(rf"(?P<who>{_THINKS}{_SOMEONE}){_WHEN} (?:feels|felt|(?:will|would){_WHEN} feel) (?P<gist>.+)")
_DOES = re.compile(
    rf"{_THINKS}(?:{_THING}{_WHEN} (?:will|would|should|is likely to|is going to){_WHEN}(?: (?:want|need) to| be)?"
    rf"|{_SOMEONE}{_WHEN} (?:need|want)(?:s|ed)(?: to)?"
    rf"|(?:it|s?he|they|{_NAME}|{_DETERMINER} (?:behaviou?r|action|reaction|attitude|emotion)) (?:is|was|are){_WHEN})"
    r" (?!(?:in|on|at)\b)(?P<option>.{2,})"
)

# What may follow "yes" or "no": the question said again, with the same sign.
_VERDICT = re.compile(r"(?P<gist>yes|no)(?:[,.;:!] ?| ?[–—] ?| - | (?=(?:s?he|it|they) ))(?P<echo>[^\W\d].*)")
_AUXILIARY = r"(?:do|does|did|is|are|was|were|has|have|will|would|can)"
_VERB = r"(?:knows?|knew|believes?|believed|thinks?|thought|sees?|saw|hears?|heard|notices?|noticed|aware)"
_OBJECT = rf"(?: (?:this|that|so)| (?=(?:about|of|that|where|what|it|s?he|they|{_DETERMINER})\b){_TOPIC})?"
_SOMEWHERE = rf"(?:in|on|at) {_TOPIC}"
_NOT = rf"(?:{_AUXILIARY}(?: not|n't)|won't|can't|cannot|never|is no longer)"
_ECHOES = {
    "yes": re.compile(
        rf"{_THINKS}(?:{_THING}{_WHEN}(?: {_AUXILIARY}|(?: {_AUXILIARY})?{_WHEN} {_VERB}{_OBJECT})"
        rf"|(?=it |the ){_THING} (?:is|are){_WHEN} {_SOMEWHERE})"
    ),
    "no": re.compile(
        rf"{_THINKS}{_THING}{_WHEN} (?:{_NOT}(?: {_VERB}{_OBJECT}| {_SOMEWHERE})?|has no idea|is unaware{_OBJECT})"
    ),
}
_OPPOSITE = {"yes": "no", "no": "yes"}

_LEAD_IN = re.compile(
    rf"^{_SETTING}{{0,2}}(?:the |my )?(?:final |correct |right |best |most likely )?(?:answer|option|choice)"
    r"(?: (?:is|would be|should be|must be):? | ?: ?)"
)
_BEFORE_REASON = re.compile(r"(?:^|[,.]? )(?:(?:this|that) is )?because |, (?:since|as) ")
# A clause with a subject. One that says where somebody looks, or what the answer is, is a claim of its own.
_SECOND_CLAIM = r"so|then|actually|really|answer|option|choice|looks?|search(?:es)?"
_REASON = re.compile(
    rf"(?!.*\b(?:{_DOUBTS}|{_SECOND_CLAIM})\b)(?=(?:{_THING}|that|there|nobody|no one|of)(?:'s)? )[\w' -]{{1,300}}"
)
_BRACKETED = re.compile(r"^\(([^()]{2,})\)$")


@dataclass(frozen=True)
class Claim:
    """A statement, taken apart. "It is in a crate" has the gist "crate"; the rest may go unsaid."""

    gist: str
    details: dict[str, str] = field(default_factory=dict)

    def fits(self, other: "Claim") -> bool:
        """One gist, and no detail on which they differ, as "on the box" does from "in the box"."""
        shared = self.details.keys() & other.details.keys()
        return self.gist == other.gist and all(self.details[name] == other.details[name] for name in shared)


@lru_cache(maxsize=1024)  # Each option is read for each reply.
def read_claim(text: str, *, trusted: bool = False) -> Claim:
    """Text in no known frame is its own gist. A `trusted` text, which is a label or a choice, affirms by definition."""
    text = _BRACKETED.sub(r"\1", text.rstrip("!") or text)
    if (verdict := _VERDICT.fullmatch(text)) and (trusted or _ECHOES[verdict["gist"]].fullmatch(verdict["echo"])):
        return Claim(verdict["gist"], {"echo": verdict["echo"]})
    if knows := _KNOWS.fullmatch(text):
        gist = "knows about it" if knows["gist"] == "knows" else "does not know about it"
        return Claim(gist, {"who": knows["who"], "what": knows["what"]})
    if framed := _PLACE.fullmatch(text) or _FEELS.fullmatch(text):
        details = {name: words for name, words in framed.groupdict().items() if words}
        return Claim(without_article(details.pop("gist")), details)
    return Claim(without_article(text))


def without_lead_in(text: str) -> str:
    """Without "the answer is" and its like."""
    return _LEAD_IN.sub("", text) or text


def without_subject(text: str) -> str:
    """The "ring the bell" of "Ida will ring the bell", which may be a choice."""
    does = _DOES.fullmatch(text)
    return does["option"] if does else text


def split_reason(text: str) -> tuple[str, str]:
    """A claim and the reason given for it. A reason is one clause; anything more could take the claim back."""
    claim, *reason = _BEFORE_REASON.split(text, maxsplit=1)
    if not reason or not _REASON.fullmatch(reason[0]):
        return text, ""
    if (opposite := _OPPOSITE.get(without_lead_in(claim))) and _ECHOES[opposite].fullmatch(reason[0]):
        return text, ""
    return claim, reason[0]
