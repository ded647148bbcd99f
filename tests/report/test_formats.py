import csv
import io
import random
import re
import shutil
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from tests.evaluation.made_runs import (
    AWKWARD_TEXTS,
    RIGHT,
    THOUGHT,
    WRONG,
    answered,
    awkward_runs,
    on_every_benchmark,
    question,
    scoring,
)
from timehc_trl.evaluation.scores import summarize
from timehc_trl.report import Report, print_summary
from timehc_trl.report.table import Row, Section, Table
from timehc_trl.report.text_formats import to_markdown


class Elements(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def from_markdown(text):
    return Elements(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def printed(show, width=200):
    console = Console(file=io.StringIO(), width=width)
    show(console)
    return console.file.getvalue()


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return Report(awkward_runs(tmp_path_factory.mktemp("runs")))


def test_markdown_shows_users_text_as_typed(awkward):
    page = from_markdown(awkward.render("markdown"))
    assert set(page.tags) == {"h1", "h2", "ul", "li", "p", "table", "thead", "tbody", "tr", "th", "td", "strong"}
    assert set(AWKWARD_TEXTS) <= set(page.texts)
    assert any(text.endswith(RIGHT) for text in page.texts)


def test_any_punctuation_survives_markdown():
    generator = random.Random(0)
    texts = ["".join(generator.choices("\\`*_[]()<>|&~$#@:!;-+.=a1", k=8)) for _ in range(300)]
    table = Table("t", "T", "Name", ["Text"], [Section(text, [Row(text, [text])]) for text in texts])
    shown = [text for text in from_markdown(to_markdown([table], [])).texts if text.strip()]
    assert shown[4:] == [text for text in texts for _ in range(3)]


def test_csv_starts_no_formula_and_keeps_numbers_as_numbers(awkward):
    text = awkward.render("csv")
    cells = {cell for row in csv.reader(io.StringIO(text)) for cell in row}
    assert "'=1+1;=2+2" in cells
    assert not [cell for cell in cells if re.match("[=+@]|-[^0-9]", cell)]

    rows = csv.DictReader(io.StringIO(Report({"a": scoring(3, 3), "b": scoring(1, 3)}).render("csv")))
    (row,) = (row for row in rows if row["table"] == "differences")
    assert (row["row"], row["column"], row["value"], row["n"]) == ("b − a", "custom", "-0.6666666667", "3")
    assert float(row["low"]) < -2 / 3 < float(row["high"])


def test_the_terminal_reads_no_markup(awkward):
    shown = printed(awkward.print)
    assert shown.count("[bold red]x[/]") > 3
    assert ":smile:" in shown


def test_control_codes_and_broken_unicode_are_spelled_out(tmp_path):
    text = "a\x1b[2Jb\ud83dc\u202ed"
    report = Report({text: [answered(question(text, source=text, story_id="1"), text)]})
    for output in [printed(report.print), *(path.read_text("utf-8") for path in report.save(tmp_path))]:
        assert not set(output) & {"\x1b", "\u202e"}
        assert "ud83d" in output


def test_html_and_the_notebook_view_gain_no_element_from_users_text(awkward):
    page, notebook = Elements(awkward.render("html")), Elements(awkward._repr_html_())
    assert (page.tags.count("script"), page.tags.count("img")) == (1, 4)
    assert (notebook.tags.count("script"), notebook.tags.count("img")) == (0, 4)
    assert "answer" not in page.tags + notebook.tags
    assert set(AWKWARD_TEXTS) <= set(page.texts) & set(notebook.texts)


def test_latex_escapes_every_special_character(awkward):
    escaped = (
        r"100\% \$\textbackslash{}alpha\_1\textasciicircum{}2\$ \textbackslash{}input\{x\} \#1 \&"
        r" \textasciitilde{} -{}-y \}\{"
    )
    assert escaped in awkward.render("latex")


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs pdflatex and pdftotext")
def test_latex_compiles_with_nothing_off_the_page(awkward, tmp_path):
    paper = Report({"backbone": on_every_benchmark(3), "timehc": on_every_benchmark(8)}, published=True)
    for report, expected in ((awkward, r"\input{x}"), (awkward, "(U+5FC3)"), (paper, "Hou et al.")):
        document = r"\documentclass{article}\usepackage{array,booktabs,graphicx,longtable}\begin{document}"
        (tmp_path / "paper.tex").write_text(f"{document}\n{report.render('latex')}\\end{{document}}", "utf-8")
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"]
        log = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert log.returncode == 0, log.stdout
        assert "Float too large" not in log.stdout
        assert report is awkward or not re.search(r"Overfull \\hbox \(\d\d", log.stdout)
        assert expected in subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)


def test_every_format_carries_the_cautions_and_the_same_figure():
    report = Report({"a": scoring(7, 8), "b": scoring(1, 2)}, tables="sources")
    for output in [printed(report.print), *map(report.render, ("markdown", "latex", "html"))]:
        assert "answered different questions" in output
        assert "87.5" in output
    assert "answered different questions" in report.render("csv")


@pytest.mark.parametrize("width", [60, 80, 120])
def test_a_narrow_terminal_cuts_no_figure(width):
    report = Report({"a": on_every_benchmark(0), "b": on_every_benchmark(10)}, tables=["in_domain", "sources"])
    shown = printed(report.print, width)
    assert max(map(len, shown.splitlines())) <= width
    figures = [cell for table in report.tables.values() for row in table.rows for cell in row.cells if cell]
    assert len(re.findall(r"\[\S+, \S+\]", shown)) == sum(bool(cell.interval) for cell in figures)


def test_a_summary_prints_its_figures_in_80_columns():
    examples = [question(index, story_id=str(index // 2), order_pair=True, depth=index // 4) for index in range(8)]
    predictions = [answered(example, votes=[WRONG, THOUGHT, RIGHT]) for example in examples]
    shown = " ".join(printed(lambda console: print_summary(summarize(predictions), console), 80).split())
    assert "custom 8 100.0† [51.0, 100.0] 33.3 100.0 majority label" in shown
    for part in ("Depth 1 4 100.0", "Order pairs 4 100.0", "3 votes 100.0", "100% deliberate"):
        assert part in shown
    assert printed(lambda console: print_summary(summarize([]), console)) == "No predictions.\n"


def test_a_long_latex_table_breaks_over_pages_and_a_short_one_floats():
    def latex(sources):
        run = [prediction for index in range(sources) for prediction in scoring(1, 2, f"s{index}")]
        return Report({"a": run}, tables="sources").render("latex")

    short, long = latex(3), latex(60)
    assert r"\begin{table}" in short and r"\begin{longtable}" not in short
    assert long.count(r"\begin{longtable}") == 1 and len(re.findall(r"^s\d+ & 2 & 50\.0", long, re.MULTILINE)) == 60
