import pytest

from timehc_trl.errors import InputError
from timehc_trl.store.journal import encode_row, open_journal, read_rows

ROWS = [{"id": "a", "text": "two\nlines\u2028"}, {"id": "b", "text": "雪 \ud83d"}, {"id": "c", "text": "}"}]


def test_a_kill_at_any_byte_loses_and_repeats_nothing(tmp_path):
    file, whole = tmp_path / "rows.jsonl", b"".join(map(encode_row, ROWS))
    for length in range(len(whole) + 1):
        file.write_bytes(whole[:length])
        assert list(read_rows(file)) == ROWS[: whole[: length + 1].count(b"\n")]
        with open_journal(file) as journal:
            for row in ROWS:
                if row["id"] not in journal.ids:
                    journal.append(row)
        assert file.read_bytes() == whole


def test_a_row_is_on_disk_once_appended(tmp_path):
    with open_journal(tmp_path / "new" / "rows.jsonl") as journal:
        journal.append(ROWS[0])
        assert list(read_rows(journal.file.name)) == ROWS[:1]
        with pytest.raises(ValueError, match="already has"):
            journal.append(ROWS[0])


def test_one_writer_at_a_time(tmp_path):
    file = tmp_path / "rows.jsonl"
    with open_journal(file), pytest.raises(InputError, match="another process"), open_journal(file):
        pass
    with open_journal(file) as journal:
        assert journal.ids == set()


@pytest.mark.parametrize(
    "content",
    [b'{"id": "a"}\n{"id\n{"id": "b"}\n', b'{"id": "a"}\r{"id": "b"}', b"my notes", b"[1, 2]\n", b'{"name": 1}\n'],
)
def test_a_damaged_or_foreign_file_is_refused_untouched(tmp_path, content):
    file = tmp_path / "rows.jsonl"
    file.write_bytes(content)
    with pytest.raises(InputError, match=r"line \d"), open_journal(file):
        pass
    assert file.read_bytes() == content


def test_an_editors_marks_and_blank_lines_are_harmless(tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_bytes(b'\xef\xbb\xbf{"id": "a"}\r\n\r\n{"id": "b"}')
    with open_journal(file) as journal:
        journal.append({"id": "c"})
    assert [row["id"] for row in read_rows(file)] == ["a", "b", "c"]
