import pytest

from timehc_trl.data.loading import load_examples
from timehc_trl.data.writing import write_examples
from timehc_trl.errors import InputError
from timehc_trl.task.example import Example

EXAMPLE = Example(id="1", story=["Zoë left."], question="Who left?", answer="Zoë")


def test_a_file_is_replaced_only_on_request_and_only_whole(tmp_path):
    def interrupted():
        yield EXAMPLE
        raise KeyboardInterrupt

    file = tmp_path / "rows.jsonl"
    file.write_text("precious")
    with pytest.raises(InputError, match="already exists"):
        write_examples([EXAMPLE], file)
    with pytest.raises(KeyboardInterrupt):
        write_examples(interrupted(), file, overwrite=True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["precious"]
    write_examples([EXAMPLE], file, overwrite=True)
    assert load_examples(file) == [EXAMPLE]


def test_a_place_that_cannot_hold_a_file(tmp_path):
    with pytest.raises(InputError, match="is a folder"):
        write_examples([EXAMPLE], tmp_path, overwrite=True)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        write_examples([EXAMPLE], tmp_path / "file" / "rows.jsonl")
