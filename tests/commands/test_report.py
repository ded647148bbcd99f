import pytest

from tests.evaluation.made_runs import save_run, scoring
from timehc_trl.cli import main


@pytest.fixture
def runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [save_run(tmp_path / name, scoring(right, 20, "tomi")).name for name, right in (("base", 8), ("lr=1", 18))]


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["report", *arguments])
    assert stop.value.code == 2
    return capsys.readouterr().err


def test_by_default_it_prints_and_writes_nothing(runs, tmp_path, capsys):
    before = sorted(tmp_path.rglob("*"))
    main(["report", *runs])
    assert "Δ lr=1 − base +50.0* +50.0*" in " ".join(capsys.readouterr().out.split())
    assert sorted(tmp_path.rglob("*")) == before


def test_names_formats_and_tables(runs, capsys):
    main(["report", "old=base", "--format", "markdown", "n=8=lr=1", "--tables", "differences", "--baseline", "n=8"])
    lines = capsys.readouterr().out.splitlines()
    assert [line for line in lines if line.startswith("##")] == ["## Paired differences"]
    assert any(line.startswith("| old − n=8 | −50.0") for line in lines)


def test_files_are_replaced_only_on_request(runs, tmp_path, capsys):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "report.tex").write_text("mine")
    assert "already has report.tex" in refusal(capsys, *runs, "--output_dir", "out")
    assert [(path.name, path.read_text()) for path in (tmp_path / "out").iterdir()] == [("report.tex", "mine")]

    main(["report", *runs, "--output_dir", "out", "--overwrite"])
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [".csv", ".html", ".md", ".tex"]
    assert "90.0" in (tmp_path / "out" / "report.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["name=absent"], "name=absent does not exist"),
        (["base", "--output_dir", "base/run.json"], "is a file"),
        (["base", "--output_dir", "base/run.json/inside"], "cannot write"),
        (["base", "--focus", "other"], "the focus is 'other'"),
    ],
)
def test_mistakes_get_a_message(runs, capsys, arguments, message):
    assert message in refusal(capsys, *arguments)
