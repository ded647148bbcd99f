import random
import unicodedata

from timehc_trl.store.terminal import cut_middle, one_line, printable


def test_escape_codes_are_spelled_out_and_layout_stays():
    assert printable("a\x1b[2Jb\r\n\tc\rd\ud83d") == "a\\x1b[2Jb\n\tc\\rd\\ud83d"
    assert one_line(" a\n\x1b]0;title\x07 ") == "a \\x1b]0;title\\x07"


def test_no_text_keeps_a_control_code_or_fails_to_encode():
    draw = random.Random(0)
    for _ in range(200):
        text = "".join(chr(draw.choice([draw.randrange(160), draw.randrange(0x10000)])) for _ in range(40))
        shown = printable(text)
        assert {character for character in shown if unicodedata.category(character) in ("Cc", "Cs")} <= {"\n", "\t"}
        assert printable(shown) == shown


def test_a_long_text_keeps_both_ends():
    assert cut_middle("short", 10) == "short"
    assert cut_middle("start" + "x" * 2000 + "<end>", 10) == "start […2,000 characters left out…] <end>"
