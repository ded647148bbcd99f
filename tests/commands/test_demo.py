import json
from pathlib import Path

import pytest
import yaml

from timehc_trl import evaluate_model, load_examples
from timehc_trl.cli import main
from timehc_trl.store.recipes import find_recipe, read_settings


@pytest.fixture
def small_study(tmp_path, monkeypatch):
    """The shipped study with fewer stories and steps."""
    monkeypatch.chdir(tmp_path)
    study = read_settings(find_recipe("studies/choice", studies=True))
    study["data"]["train"]["count"], study["data"]["test"]["count"] = 60, 12
    # Enough for replies that end, in every mode that is scored.
    study["models"]["start"] |= {"max_steps": 40, "warmup_steps": 0, "per_device_train_batch_size": 2}
    study["models"]["trained"] |= {"max_steps": 1, "max_completion_length": 4}
    study["evaluations"]["test"]["max_new_tokens"] = 40
    Path("small.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    return ["demo", "--study", "small.yaml"]


def test_the_folder_is_the_model_and_holds_its_test(small_study, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    Path("outputs/demo").mkdir(parents=True)
    main([*small_study, "--seed", "7"])
    folder, said = Path("outputs/demo-2"), capsys.readouterr().out
    record = json.loads((folder / "timehc_run.json").read_bytes())
    assert (record["trainer"], record["settings"]["seed"]) == ("grpo", 7)
    assert record["started_from"] == str((folder / "steps/models/start-seed7").resolve())
    test, train = load_examples(folder / "test.jsonl"), load_examples(folder / "steps/data/train.jsonl")
    assert {each.depth for each in test} == {0, 1, 2}
    assert not {each.story_id for each in test} & {each.story_id for each in train}

    scores = evaluate_model(folder, test, max_new_tokens=40, backend="transformers", progress=False).summary["overall"]
    rows = {line[:14].strip(): line[14:].split() for line in reversed(said.splitlines())}
    assert rows["After RL"][3].rstrip("#") == f"{100 * scores['accuracy']:.1f}"
    assert rows["Best shortcut"][3] == f"{100 * scores['shortcut']['accuracy']:.1f}"
    assert said.index("Story:") < said.index("The model's reply") < said.index("Replies that think")
    assert str(folder / "report/report.html") in said.splitlines()[-1]
    assert "demo-2" in (folder / "report/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--output_dir", "."], "not an empty folder"), (["--arm", "blank"], "no trained model"), (["--seed=-1"], "seed")],
)
def test_bad_input_is_refused_before_anything_is_written(small_study, capsys, flags, cause):
    with pytest.raises(SystemExit, match="2"):
        main([*small_study, *flags])
    assert cause in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["small.yaml"]
