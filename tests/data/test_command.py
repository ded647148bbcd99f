import json
import subprocess
import sys
from pathlib import Path

import pytest

from timehc_trl.cli import main
from timehc_trl.data.loading import load_examples

SAMPLE = str(Path(__file__).parents[1] / "cases" / "own_data.csv")


def test_convert_prints_examples_without_heavy_imports():
    script = (
        f"import sys; from timehc_trl.cli import main; main(['data', 'convert', {SAMPLE!r}]); "
        "assert not {'torch', 'datasets', 'pyarrow', 'numpy', 'pooch', 'openpyxl'} & set(sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout
    assert [json.loads(line) for line in printed.splitlines()] == [each.to_dict() for each in load_examples(SAMPLE)]


def test_convert_writes_a_file_and_keeps_it(tmp_path, capsys):
    command = ["data", "convert", SAMPLE, "--output_file", str(tmp_path / "own.jsonl")]
    main(command)
    with pytest.raises(SystemExit, match="2"):
        main(command)
    assert "already exists" in capsys.readouterr().err
    assert load_examples(tmp_path / "own.jsonl") == load_examples(SAMPLE)


def test_prepare_names_tombenchs_request_until_it_is_kept_out_of_training(small_files, tmp_path, capsys):
    command = ["data", "prepare", "--data_dir", str(small_files), "--sources", "tomi,", "ToMBench", "--output_dir"]
    main([*command, str(tmp_path / "a")])
    assert "nobody train on it" in capsys.readouterr().out
    main([*command, str(tmp_path / "b"), "--test_only", "tombench"])
    assert "nobody train" not in capsys.readouterr().out
    assert {example.source for example in load_examples(tmp_path / "b")} == {"tomi"}
    assert {example.source for example in load_examples(tmp_path / "b", split="test")} == {"tomi", "tombench"}


def test_every_source_that_a_repeated_test_only_names_is_held_out(small_files, tmp_path):
    command = ["data", "prepare", "--data_dir", str(small_files), "--sources", "tomi,tombench,socialiqa"]
    main([*command, "--output_dir", str(tmp_path), "--test_only", "tombench", "--test_only", "tomi"])
    assert {example.source for example in load_examples(tmp_path)} == {"socialiqa"}


def test_generate_is_reached(tmp_path):
    main(["data", "generate", "--output_file", str(tmp_path / "stories.jsonl"), "--count", "4"])
    assert len(load_examples(tmp_path / "stories.jsonl")) == 4
