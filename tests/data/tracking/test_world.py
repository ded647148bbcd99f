import random
from itertools import permutations

import pytest

from timehc_trl.data.stories import StorySettings
from timehc_trl.data.stories.plots import Plotter
from timehc_trl.data.tracking.world import Event, World, replay

ANN, BEN, CY = range(3)
BOX, BAG, JAR = range(3)
BALL, HALL, YARD = 0, 0, 1
PLACED = Event("place", room=HALL, item=BALL, container=BOX)
EVERY_MINDS = [minds for depth in range(4) for minds in permutations(range(3), depth)]


def leaves(person):
    return Event("leave", person, room=HALL)


def enters(person, room=HALL):
    return Event("enter", person, room=room)


def moves(person, container):
    return Event("move", person, room=HALL, item=BALL, container=container)


def watched(move, watcher):
    return move._replace(action="watched_move", other=watcher)


def tells(speaker, listener, container):
    return Event("tell", speaker, listener, item=BALL, container=container)


def announces(speaker, container):
    return Event("announce", speaker, item=BALL, container=container)


def minds_that_say(container, *events):
    world = replay([PLACED, *events], people=3)
    return {minds for minds in EVERY_MINDS if world.belief(BALL, minds) == container}


@pytest.mark.parametrize("going", [leaves(CY), enters(CY, YARD)])
def test_a_move_reaches_those_in_the_room(going):
    assert minds_that_say(BAG, going, moves(ANN, BAG)) == {(), (ANN,), (BEN,), (ANN, BEN), (BEN, ANN)}


def test_coming_back_shows_nothing():
    away = [leaves(CY), moves(ANN, BAG)]
    assert minds_that_say(BAG, *away, enters(CY)) == minds_that_say(BAG, *away)


def test_a_secret_watcher_knows_who_saw_and_nobody_knows_of_the_watcher():
    events = [leaves(BEN), leaves(CY), watched(moves(ANN, BAG), CY)]
    assert minds_that_say(BAG, *events) == {(), (ANN,), (CY,), (CY, ANN)}


def test_a_private_lie_misleads_the_listener_alone():
    assert minds_that_say(JAR, leaves(BEN), tells(ANN, BEN, JAR)) == {(BEN,), (BEN, ANN), (ANN, BEN)}


def test_talk_out_loud_stays_in_the_room():
    assert minds_that_say(JAR, leaves(CY), announces(ANN, JAR)) == {(BEN,), (BEN, ANN), (ANN, BEN)}
    assert minds_that_say(BOX, announces(ANN, JAR)) == {(), (ANN,)}


def test_one_who_never_learned_has_no_belief():
    world = replay([leaves(CY), PLACED], people=3)
    assert [world.belief(BALL, minds) for minds in [(ANN,), (CY,), (ANN, CY)]] == [BOX, None, None]


@pytest.mark.parametrize(
    "events",
    [
        [moves(ANN, BAG)],
        [PLACED, PLACED],
        [PLACED, moves(ANN, BOX)],
        [PLACED, leaves(ANN), moves(ANN, BAG)],
        [PLACED, watched(moves(ANN, BAG), BEN)],
        [leaves(ANN), leaves(ANN)],
        [enters(ANN)],
        [leaves(ANN), PLACED, tells(ANN, BEN, BOX)],
        [PLACED, tells(ANN, ANN, BOX)],
        [PLACED, enters(ANN, YARD), announces(ANN, BOX)],
        [PLACED, leaves(ANN), leaves(BEN), announces(ANN, BOX)],
        [Event("distract", ANN, item=BALL, container=BOX)],
    ],
)
def test_an_impossible_event_is_refused_and_changes_nothing(events):
    world = replay(events[:-1], people=3)
    before = beliefs(world), list(world.room_of)
    assert not world.happen(events[-1])
    assert (beliefs(world), world.room_of) == before


def beliefs(world):
    return {(item, minds): world.belief(item, minds) for item in range(2) for minds in EVERY_MINDS}


def random_steps(seed, **settings):
    """Each event of some random plots, with who was where and every belief before it and after."""
    plotter = Plotter(StorySettings(people=3, max_depth=3, **settings), random.Random(seed))
    for _ in range(60):
        world = World(3)
        for event in plotter.draw().events:
            rooms, before = list(world.room_of), beliefs(world)
            assert world.happen(event)
            yield event, rooms, before, beliefs(world)


def test_an_event_changes_only_beliefs_about_its_object_and_only_to_its_container():
    for event, _, before, after in random_steps(0):
        changed = {(item, after[item, minds]) for item, minds in after if after[item, minds] != before[item, minds]}
        assert changed <= (set() if event.action == "distract" else {(event.item, event.container)})


def test_talk_changes_neither_the_truth_nor_the_speakers_belief():
    talk = [step for step in random_steps(1) if step[0].action in ("tell", "announce")]
    assert len(talk) > 50
    for event, _, before, after in talk:
        for minds in [(), (event.person,)]:
            assert after[event.item, minds] == before[event.item, minds]


def test_nobody_is_thought_to_see_a_move_from_outside_the_room():
    for event, rooms, before, after in random_steps(2):
        if event.action in ("move", "watched_move"):
            for minds in EVERY_MINDS:
                if any(rooms[person] != event.room for person in minds[1:]):
                    assert after[event.item, minds] == before[event.item, minds]


def test_without_secrets_the_order_of_the_minds_does_not_matter():
    for *_, after in random_steps(3, event_kinds=["moves", "exits"]):
        assert all(believed == after[item, tuple(sorted(minds))] for (item, minds), believed in after.items())
