from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pytest

from timehc_trl.commands.flags import Parser, PathOrId, Upcoming, flag, parse
from timehc_trl.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Flags:
    """Try the flags."""

    runs: list[PathOrId] = flag("folders", positional=True)
    output_dir: Path = flag("where to write")
    model: PathOrId | None = flag("a model", None, group="model")
    columns: list[str] = flag("names", [], group="model")
    sources: list[str] = flag("some of them", ["tomi"], commas=True)
    baseline: list[str] = flag("a run", [], one_at_a_time=True)
    format: Literal["terminal", "json"] = flag("100% of it", "terminal")
    extra_body: dict[str, Any] | None = flag("more", None)
    votes: int = flag("replies", 1)
    hold_back: bool = flag("use every name", True)
    overwrite: bool = flag("replace", False)


def read(line):
    return parse(Flags, ["a", "--output_dir=out", *line.split()], "try")


def test_flags_that_are_not_given_have_their_defaults():
    assert read("") == Flags(runs=["a"], output_dir=Path("out"))


def test_each_type_is_read():
    flags = read('--format JSON --extra_body {"a":1} --votes 3 --no_hold_back --overwrite b')
    assert (flags.format, flags.extra_body, flags.votes) == ("json", {"a": 1}, 3)
    assert (flags.hold_back, flags.overwrite, flags.runs) == (False, True, ["a", "b"])


def test_repeated_lists_add_up_and_replace_the_default():
    flags = read("--columns a b --columns c --sources x,y, --sources z --baseline p b --baseline q")
    assert (flags.columns, flags.sources, flags.baseline) == (["a", "b", "c"], ["x", "y", "z"], ["p", "q"])
    assert flags.runs == ["a", "b"]


def test_a_list_of_another_parser_adds_up_and_replaces_a_recipes_value():
    parser = Parser()
    parser.add_argument("--columns", nargs="+")
    parser.set_defaults(columns=["from_recipe"])
    assert parser.parse_args(["--columns", "a", "--columns", "b"]).columns == ["a", "b"]
    assert parser.parse_args([]).columns == ["from_recipe"]


def test_the_home_folder_is_expanded():
    flags = read("--output_dir=~/x --model=~/y")
    assert (flags.output_dir, flags.model) == (Path.home() / "x", str(Path.home() / "y"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--vote 3", "unknown flag --vote; did you mean votes"),
        ("--votes 0", "votes is 0"),
        ("--votes x", "invalid int value"),
        ("--format pdf", "invalid choice"),
        ("--extra_body [1]", "JSON object"),
        ("--output_dir=", "the path is empty"),
    ],
)
def test_a_mistake_gets_one_line(line, message):
    with pytest.raises(InputError, match=message):
        read(line)


def test_a_flag_without_a_default_is_required():
    with pytest.raises(InputError, match="required: --output_dir"):
        parse(Flags, ["a"], "try")


def test_help_shows_the_description_groups_and_defaults(capsys):
    with pytest.raises(SystemExit):
        read("--help")
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("Try the flags.", "model:", "100% of it (default: terminal)"))


def test_upcoming_holds_outputs_and_what_is_inside_them():
    upcoming = Upcoming([Path("study/models/a")])
    assert "study/models/a/checkpoint-1" in upcoming
    assert Path("study/models/a").absolute() in upcoming
    assert "study/models/ab" not in upcoming
    assert None not in upcoming
