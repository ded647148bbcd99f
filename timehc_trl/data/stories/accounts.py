"""The tracker's two accounts of an answer: the reasoning of a deliberate reply, and of a surface one."""

from collections.abc import Sequence

from timehc_trl.data.stories.settings import StorySettings
from timehc_trl.data.stories.wording import Cast
from timehc_trl.data.tracking.world import Event, Minds, World


def accounts(
    events: Sequence[Event], story: Sequence[str], item: int, minds: Minds, cast: Cast, settings: StorySettings
) -> tuple[str, str]:
    """The deliberate account has a line for each event from the object's placing on: the sentence, the part in it of
    each person asked about, and the answer so far. The surface account says only who saw the object's last move.
    """
    world, room = World(settings.people), settings.room_of_object(item)
    lines, last_move = [], ""
    for event, sentence in zip(events, story, strict=True):
        world.happen(event)
        if item not in world.place_of:
            continue
        # With bare flags in the question's order, a small model never learns whose absence matters.
        parts = {cast.people[person]: _part(person, event, world, item, room) for person in minds}
        believed = world.belief(item, minds)
        who = ", ".join(f"{name} {part}" for name, part in parts.items()) or "Now"
        lines.append(f"{sentence} {who}: {'unknown' if believed is None else cast.containers[believed]}.")
        if event.item == item and event.action in ("place", "move", "watched_move"):
            last_move = "".join(
                f" {name} {'missed' if part == 'away' else 'saw'} that." for name, part in parts.items()
            )
    return "\n".join(
        lines
    ), f"The {cast.items[item]} ended up in the {cast.containers[world.place_of[item]]}.{last_move}"


def _part(person: int, event: Event, world: World, item: int, room: int) -> str:
    """Talk about the object is heard or not. For any other event, what counts is being in the object's room."""
    if event.item == item and event.action in ("tell", "announce"):
        return "speaking" if person == event.person else "hearing" if person in world.audience(event) else "not hearing"
    if event.item == item and event.action == "watched_move" and person == event.other:
        return "watching"
    return "here" if person in world.people_in[room] else "away"
