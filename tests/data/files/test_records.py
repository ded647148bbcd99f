"""One table, saved in the ways that people save it."""

import csv
import datetime
import io
import json
import unicodedata
from pathlib import Path

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from timehc_trl.data.loading import load_examples
from timehc_trl.errors import InputError

SAMPLE = Path(__file__).parents[2] / "cases" / "own_data.csv"
HEADER, *BODY = csv.reader(SAMPLE.read_text(encoding="utf-8").splitlines())
ROWS = [dict(zip(HEADER, row, strict=True)) for row in BODY]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def separated(rows=(HEADER, *BODY), **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def workbook(folder, *sheets, number_format=None):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    if number_format:
        sheet["C2"].number_format = number_format
    book.save(folder / "own.xlsx")
    return folder / "own.xlsx"


def test_the_sample():
    examples = load_examples(SAMPLE)
    assert [example.answer for example in examples] == ["bowl", "desk", "no"]
    assert [example.choices for example in examples] == [["bowl", "coat"], ["piano", "desk"], []]
    assert examples[2].story == ["Dr. Lind locked the safe.", "Tam came in at 9 a.m. and opened it."]


RESAVED = {
    "semicolons.csv": "sep=;\n" + separated(delimiter=";"),
    "tabs.tsv": separated(delimiter="\t"),
    "tabs.csv": separated(delimiter="\t"),
    "marked.CSV": "\ufeff" + separated(quoting=csv.QUOTE_ALL),
    "old-mac.csv": separated(lineterminator="\r"),
    "titled.csv": separated([["My stories; v2"], [], HEADER, BODY[0], ["", "", "", ""], HEADER, *BODY[1:], []]),
    "joined.csv": "".join("\ufeff" + separated([HEADER, row]) for row in BODY),
    "joined-quoted.csv": "".join("\ufeff" + separated([HEADER, row], quoting=csv.QUOTE_ALL) for row in BODY),
    "joined-unlike.csv": separated([HEADER, BODY[0], *(row[::-1] for row in ([*map(str.title, HEADER)], *BODY[1:]))]),
    "header.csv": separated([[f" {name.title()} " for name in HEADER], *BODY]),
    "index.csv": separated([["", *HEADER, ""], *([index, *row, ""] for index, row in enumerate(BODY))]),
    "invisible.csv": unicodedata.normalize("NFD", separated()).replace("the keys", "the\xa0keys"),
    "lines.jsonl": "\ufeff\n" + JSONL.replace("\n", "\r\n\r\n"),
    "array.json": json.dumps(ROWS),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
}


@pytest.mark.parametrize("name", RESAVED)
def test_a_resaved_file_reads_the_same(name, tmp_path):
    assert load_examples(saved(tmp_path, name, RESAVED[name])) == load_examples(SAMPLE)


def test_parquet_and_xlsx_read_the_same(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "own.parquet")
    assert load_examples(tmp_path / "own.parquet") == load_examples(SAMPLE)
    assert load_examples(workbook(tmp_path, [["Notes"]], [["Title"], [], HEADER, *BODY])) == load_examples(SAMPLE)


def test_joined_files_that_another_library_read_first():
    rows = csv.DictReader(io.StringIO(RESAVED["joined.csv"].removeprefix("\ufeff")))
    assert load_examples(list(rows)) == load_examples(SAMPLE)


def test_cells_stay_the_text_that_was_typed(tmp_path):
    answers = ["007", "None", "NA", "1.50", "TRUE", "1e3", "=1+1", "2024-01-02"]
    file = saved(tmp_path, "own.csv", separated([["story", "question", "answer"], *(["s", "q", a] for a in answers)]))
    assert [example.answer for example in load_examples(file)] == answers
    book = workbook(tmp_path, [["story", "question", "answer"], *(["s", "q", a] for a in (3, 0.1, True, "007"))])
    assert [example.answer for example in load_examples(book)] == ["3", "0.1", "TRUE", "007"]


@pytest.mark.parametrize(("cell", "style"), [(datetime.time(9, 30), None), (0.5, "0%"), (7, "000"), ("#NAME?", None)])
def test_a_cell_that_the_spreadsheet_converted_is_refused(cell, style, tmp_path):
    with pytest.raises(InputError, match=r"row 2: the spreadsheet turned the answer into .* format the column as Text"):
        load_examples(workbook(tmp_path, [["story", "question", "answer"], ["s", "q", cell]], number_format=style))


def test_excels_escape_for_a_carriage_return_is_no_text(tmp_path):
    book = workbook(tmp_path, [["story", "question", "answer"], ["Ann: Hi._x000D_\nBo: No.", "Who?", "Bo_x000D_\n"]])
    (example,) = load_examples(book)
    assert (example.story, example.answer) == (["Ann: Hi.", "Bo: No."], "Bo")


def test_a_spreadsheets_error_stays_in_a_column_that_is_only_kept(tmp_path):
    file = saved(tmp_path, "own.csv", "story,question,answer,share\ns,q,a,#DIV/0!\n")
    assert load_examples(file)[0].extra == {"share": "#DIV/0!"}


def test_two_sheets_of_examples_are_ambiguous(tmp_path):
    with pytest.raises(InputError, match="several sheets"):
        load_examples(workbook(tmp_path, [HEADER, *BODY], [HEADER, *BODY]))


REFUSED = {
    "latin.csv": (separated().encode("cp1252"), "not UTF-8"),
    "wide.csv": (separated().encode("utf-16"), "not UTF-8"),
    "joined.jsonl": (f"{JSONL}\ufeff{JSONL}", "line 4: not valid JSON .*BOM"),
    "lines.json": (JSONL, "line 2: .* must end in .jsonl"),
    "array.jsonl": (json.dumps(ROWS, indent=2), "line 1: .* must end in .json$"),
    "list.jsonl": (json.dumps(ROWS), "line 1: .* must end in .json$"),
    "total.csv": ("story,question,answer\ns,q,a\nTotal,,1\n", "row 3: .* a note, a total"),
    "fenced.jsonl": (f"```json\n{JSONL}```", "line 1: not valid JSON .* near '```json'"),
    "comma.csv": ("story,question,answer\n\nNoor left, sadly,Who left?,Noor\n", "row 3: the cell 'Noor' has no column"),
    "quote.csv": ('story,question,answer\ns,q,a\n"s,q,a\ns,q,a\n', "row 3: a quoted cell does not close"),
    "lookup.csv": ("story,question,answer\ns,q,a\ns,r,#N/A\n", r"row 3: .* the answer into .* \(#N/A\)"),
    "formula.csv": ("story,question,answer\n#NAME?,q,a\n", "row 2: the spreadsheet turned the story"),
    "kind.csv": ("story,question,answer,kind\ns,q,a,false belief\n", "row 2: .* --columns kind="),
    "depth.csv": ("story,question,answer,depth\ns,q,a,hard\n", "row 2: .* --columns depth="),
    "pandas.json": (json.dumps({name: {"0": cell} for name, cell in ROWS[0].items()}), 'orient="records"'),
    "columns.json": (json.dumps({name: [cell] for name, cell in ROWS[0].items()}), 'orient="records"'),
    "short.csv": ("story,question,answer\ns,q\n", "row 2: the answer is empty"),
    "twice.csv": ("story,question,answer,answer\ns,q,a,b\n", "two columns are named 'answer'"),
    "names.csv": ("Title\ncontext;question;answer\ns;q;a\n", "'story' among 'context', .* --columns story=NAME"),
    "empty.csv": ("", "holds no examples"),
    "header.csv": ("story,question,answer\n", "holds no examples"),
    "long.csv": ("story,question,answer\n" + "s" * 1_000_001 + ",q,a", "row 2: .* limit of 1,000,000"),
    "long.jsonl": (JSONL + "s" * 9_000_000, "line 4: .* limit of 1,000,000"),
    "long.json": (json.dumps([ROWS[0] | {"story": ["s" * 1000] * 1001}]), "record 1: .* limit of 1,000,000"),
    "torn.jsonl": (JSONL + '\n{"story": "s', "line 5: not valid JSON"),
    "keys.jsonl": ('{"story": "s", "question": "q", "answer": "a", "answer": "b"}', "'answer' appears twice"),
    "half.jsonl": ('{"story": "\\ud83d", "question": "q", "answer": "a"}', "line 1: .* half of a Unicode"),
    "deep.json": ("[" * 100_000, "too deeply"),
    "numbers.json": ("[1]", "record 1: expected an object"),
    "splits.json": (json.dumps({"train": ROWS, "test": ROWS}), r"several lists of rows \(train, test\)"),
    "text.xlsx": ("story", "not an xlsx workbook"),
    "text.parquet": ("story", "not a Parquet file"),
    "own.docx": ("story", "save it as one of .jsonl"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_bad_file_is_named_with_its_cause(name, tmp_path):
    content, cause = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        load_examples(saved(tmp_path, name, content))
