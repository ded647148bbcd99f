import pytest

from timehc_trl.commands.generate import main
from timehc_trl.data.loading import load_examples
from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.errors import InputError

ONE_OBJECT = "--people 1 --rooms 1 --objects 1 --choices 2 --min_events 2 --max_events 2 --max_depth 0"


def run(file, flags):
    main(["--output_file", str(file), *flags.split()])


def test_the_file_holds_what_the_function_gives(tmp_path, capsys):
    run(tmp_path / "stories.jsonl", "--count 30 --max_depth 2 --seed 5")
    assert load_examples(tmp_path / "stories.jsonl") == list(generate_examples(30, StorySettings(max_depth=2), seed=5))
    printed = capsys.readouterr().out
    assert all(part in printed for part in ["Wrote 30 train examples", "depth 2", "last place"])
    assert "depth 3" not in printed


@pytest.mark.parametrize(
    ("typed", "kinds", "events"), [("Moves,exits", ["moves", "exits"], 7), ("moves", ["moves"], 6)]
)
def test_flags_reach_the_settings(tmp_path, typed, kinds, events):
    numbers = {"rooms": 1, "objects": 3, "choices": 0, "max_depth": 0, "order_pairs": 0}
    numbers |= {"min_events": events, "max_events": events}
    flags = " ".join(f"--{name} {value}" for name, value in numbers.items())
    run(tmp_path / "stories.jsonl", f"--count 9 --split test --no_hold_back --event_kinds {typed} {flags}")
    settings = StorySettings(**numbers, event_kinds=kinds, hold_back=False)
    assert load_examples(tmp_path / "stories.jsonl") == list(generate_examples(9, settings, split="test"))


def test_a_file_is_replaced_only_on_request_and_only_by_a_whole_one(tmp_path):
    file = tmp_path / "stories.jsonl"
    file.write_text("mine")
    for flags, message in [
        ("--count 2", "--overwrite"),
        ("--count 0 --overwrite", "at least 1"),
        (f"--count 20 --overwrite {ONE_OBJECT} --event_kinds moves", "order pair"),
    ]:
        with pytest.raises(InputError, match=message):
            run(file, flags)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["mine"]
    run(file, "--count 2 --overwrite")
    assert len(load_examples(file)) == 2


def test_an_unbalanced_set_is_reported(tmp_path, capsys):
    run(tmp_path / "stories.jsonl", f"--count 200 {ONE_OBJECT} --event_kinds moves --order_pairs 0")
    assert "warning: these settings could not be balanced" in capsys.readouterr().err
