import random

import pytest

from timehc_trl.data.units import is_conversation, split_story


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Lind locked the safe.| Tam came at 9 a.m. and opened it.",
        "At 9 a.m. Tam came.| Mrs. Oke left at 5p.m.| Then it rained.",
        "J. K. Oke paid $3.50 for box B.| Tam took No. 5.",
        'Noor said, "Stop. It is mine!"| Ivo left.| "Why?" she asked.',
        "Noor said, “Go. Now.”| Ivo waited... and waited.",
        'The nail is 3" long.| Ivo hid it.| Noor left.',
        "noor hid the key.| ivo left.",
        "1. Noor hid the key.| 2. Ivo left.",
        "小明藏了钥匙。|小红走了。",
        "小明藏了钥匙.|小红走了!|他说「走。快。」|小红笑了。",
        "علی آیا۔| کیا سارہ گئی؟| چابی میز پر ہے۔",
        "राम आया।| सीता गई।",
        "Արամը եկավ։| Անին գնաց։",
        "አበበ መጣ።| ሳራ ሄደች።",
        "Анна сказала: «Стой. Это моё.»| Иван ушёл.",
        "Ann hid it. While this action was happening, Bo watched in secret.| Cy left.",
        "Ann hid it. While this was happening, Bo slept. While this was happening, Cy watched.| Meanwhile, Di left.",
        "Ann said: hello.| Bo said: goodbye.",
        "Noor entered the hall|\nIvo left. He ran.|\r\n\r\nTam sat",
        "noor entered|\nivo left",
    ],
)
def test_events(marked):
    units = split_story(marked.replace("|", ""))
    assert units == [unit.strip() for unit in marked.split("|")]
    assert not is_conversation(units)


@pytest.mark.parametrize(
    "marked",
    [
        "Ann: Hello. Where is it?|\nBo: In the tin.",
        "Ann: Hello. Where is it?| Dr. Bo: In the tin. Look.",
        "Speaker 1: One line\nand another.|\n(Bo leaves.)|\nSpeaker 2: Bye.",
        "They meet at noon.|\n**Zoë**: Hi.|\n**Bo**: Hi.",
    ],
)
def test_conversations(marked):
    units = split_story(marked.replace("|", ""))
    assert units == [unit.strip() for unit in marked.split("|")]
    assert is_conversation(units)


def test_headings_are_not_speakers():
    assert not is_conversation(["Monday: Noor hid it.", "Tuesday: Ivo found it."])
    assert not is_conversation(["Step 1: Noor hid it.", "Step 2: Ivo found it."])


def test_wrapped_prose_is_cut_at_its_sentences():
    assert split_story("Noor put the\nkeys away. Ivo\nleft.") == ["Noor put the keys away.", "Ivo left."]


def test_a_witness_on_a_line_of_its_own_stays_with_its_action():
    told = ["Ann hid it.", "While this action was happening, Bo watched.", "Cy left."]
    assert split_story("\n".join(told)) == [f"{told[0]} {told[1]}", told[2]]


def test_a_situation_is_not_cut():
    assert split_story("Noor won. Ivo lost.", "situation") == ["Noor won. Ivo lost."]


def test_splitting_loses_and_adds_nothing():
    generator = random.Random(0)
    pieces = [
        "Ann",
        "Bo:",
        "Ann:",
        "left",
        "Dr.",
        "a.m.",
        ".",
        "?!",
        '"',
        "”",
        "\n",
        " ",
        " ",
        "。",
        "۔",
        "走",
        "«",
        "While this was happening",
        "1",
        "(",
        "**",
        "…",
    ]
    for _ in range(3000):
        text = "".join(generator.choices(pieces, k=generator.randrange(25)))
        units = split_story(text, generator.choice([None, None, "events", "conversation", "situation"]))
        assert "".join("".join(units).split()) == "".join(text.split())
        assert all(unit and unit == unit.strip() for unit in units)
