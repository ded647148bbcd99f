"""A second reader of generated stories, which sees only their text and shares no logic with the tracker."""

import re
from functools import cache

from timehc_trl.data.stories.vocabulary import COMMON, HELD_BACK

EVERY_NAME = set(COMMON.people + HELD_BACK.people)
EVERY_ITEM = set(COMMON.items + HELD_BACK.items)
EVERY_CONTAINER = set(COMMON.containers + HELD_BACK.containers)


def _pattern(wording):
    special = {"everyone": r"(?P<everyone>\w+(?:(?:, | and )\w+)*)", "where": r"(?: in the (?P<room>\w+))?"}
    parts = re.split(r"\{(\w+)\}", wording)
    return re.compile(
        "".join(special.get(part, rf"(?P<{part}>\w+)") if i % 2 else re.escape(part) for i, part in enumerate(parts))
    )


_PATTERNS = [
    (action, _pattern(wording))
    for vocabulary in (COMMON, HELD_BACK)
    for action, wordings in vocabulary.events.items()
    for wording in wordings
]


@cache
def read_event(sentence, opening=False):
    """One person's entry gathers everyone as a story's first sentence, and later moves only that person."""
    patterns = [(action, pattern) for action, pattern in _PATTERNS if opening or action != "gather"]
    return next({"action": action} | m.groupdict() for action, p in patterns if (m := p.fullmatch(sentence)))


def read_events(story):
    return [read_event(sentence, position == 0) for position, sentence in enumerate(story)]


def words_in(text, known):
    return [word for word in re.findall(r"\w+", text) if word in known]


def read_question(question):
    (item,) = words_in(question, EVERY_ITEM)
    return item, words_in(question, EVERY_NAME)


def read_news(story):
    """Each sighting or claim with those who noticed it. Fails on an event that could not have happened."""
    room_of = dict.fromkeys(words_in(" ".join(story), EVERY_NAME), "the only room")
    only_room, home, place, news = "the only room", {}, {}, []
    for event in read_events(story):
        action, person, item = event["action"], event.get("person"), event.get("item")
        if action == "gather":
            only_room = event["room"]
            room_of = dict.fromkeys(words_in(event["everyone"], EVERY_NAME), only_room)
        elif action in ("enter", "leave"):
            assert (room_of[person] == event["room"]) == (action == "leave")
            room_of[person] = event["room"] if action == "enter" else None
        elif action in ("tell", "announce"):
            assert answer_from(news, item, [person])
            in_room = {name for name in room_of if room_of[name] and room_of[name] == room_of[person]}
            present = {person, event["other"]} if action == "tell" else in_room
            assert len(present) > 1
            news.append(event | {"present": present, "speaker": person})
        elif action != "distract":
            if action == "place":
                assert item not in home
                home[item] = event["room"] or only_room
            else:
                assert room_of[person] == home[item]
                assert place[item] != event["container"]
            present = {name for name in room_of if room_of[name] == home[item]}
            assert event.get("other") not in present
            place[item] = event["container"]
            news.append(event | {"present": present, "hidden": event.get("other")})
    return news


def answer_from(news, item, minds):
    """Step into each mind in turn, keeping only what that mind noticed."""
    if not minds:
        news = [each for each in news if "speaker" not in each]
    if len(minds) == 1:
        news = [each for each in news if each.get("speaker") != minds[0]]
    for person in minds:
        news = [each | {"hidden": None} for each in news if person in each["present"] or person == each.get("hidden")]
    places = [each["container"] for each in news if each["item"] == item]
    return places[-1] if places else None
