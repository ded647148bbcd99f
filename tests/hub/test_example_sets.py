import shlex
from dataclasses import replace

import pytest
from huggingface_hub import DatasetCard

from tests.hub.stand_in import Repo
from tests.scripted import ScriptedSampler
from timehc_trl import Example, InputError
from timehc_trl.cli import main
from timehc_trl.data.loading import load_examples
from timehc_trl.data.stories import StorySettings, generate_examples
from timehc_trl.data.writing import write_examples
from timehc_trl.hub import push_dataset
from timehc_trl.hub.dataset_card import dataset_card

OWN = Example(id="1", story=["Ida hid the key in the tin."], question="Where is the key?", answer="tin")
REPLY = "Nobody touched it after she had hidden it, so it has stayed put.</think>Answer: tin"


def written(file, examples):
    write_examples(examples, file)
    return file


def download(repo, folder):
    for name, content in repo.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def traces(tmp_path, monkeypatch):
    """Traces of a row that claims to be ToMi's, as `timehc traces` leaves them."""
    monkeypatch.setattr("timehc_trl.traces.run.load_sampler", lambda model: ScriptedSampler(lambda _: REPLY))
    data, file = written(tmp_path / "data.jsonl", [replace(OWN, source="tomi")]), tmp_path / "traces.jsonl"
    main(["traces", f"--dataset_name={data}", f"--output_file={file}", f"--model_name_or_path={tmp_path}/teacher"])
    return file


def test_the_trackers_accounts_are_not_credited_to_a_model():
    accounts = list(generate_examples(2, StorySettings(with_reasoning=True)))
    assert "model-labelled" not in dataset_card("set", {"train": accounts})
    assert "model-labelled" in dataset_card("set", {"train": [replace(OWN, reasoning="It moved.")]})


def test_splits_come_back_from_datasets_as_they_were(hub, tmp_path):
    import datasets

    splits = {
        "train": list(generate_examples(6, StorySettings())),
        "test": [OWN, replace(OWN, id="2", rules="People see all.", depth=0)],
    }
    for split, examples in splits.items():
        written(tmp_path / "set" / f"{split}.jsonl", examples)
    hub.repos["dataset", "ada/set"] = repo = Repo()
    repo.files.update({"data/ood.parquet": b"stale", "notes.txt": b"not ours"})
    push_dataset(tmp_path / "set", "set")
    assert set(repo.files) == {"README.md", "data/train.parquet", "data/test.parquet", "notes.txt"}
    assert "computed by simulating" in repo.files["README.md"].decode()
    loaded = datasets.load_dataset(str(download(repo, tmp_path / "copy")), cache_dir=str(tmp_path / "cache"))
    assert {split: load_examples(loaded, split=split) for split in loaded} == splits


@pytest.mark.parametrize("source", ["tomi", "ToMBench", "Hi-ToM"])
def test_benchmark_rows_need_the_flag(hub, tmp_path, source):
    file = written(tmp_path / "rows.jsonl", [OWN, replace(OWN, id="2", source=source)])
    with pytest.raises(InputError, match="--include_benchmark_rows"):
        push_dataset(file, "ada/rows")
    assert hub.requests == []


@pytest.mark.parametrize(("flags", "private"), [([], True), (["--public"], False)])
def test_traces_of_benchmark_rows_are_private_by_default(hub, traces, tmp_path, flags, private):
    main(["push", str(traces), "--repo_id", "traces", "--include_benchmark_rows", *flags])
    repo = hub.repos["dataset", "ada/traces"]
    card = repo.files["README.md"].decode()
    assert (repo.private, set(repo.files)) == (private, {"README.md", "data/train.parquet"})
    assert "model-labelled" in DatasetCard(card).data.tags
    for fact in ("written by teacher,", "| ToMi | 1 | 1 | 100.0% |", "Non-commercial", "temperature: 0.6"):
        assert fact in card
    assert str(tmp_path) not in card


def test_benchmark_rows_never_slip_into_a_public_repository(hub, traces):
    hub.repos["dataset", "ada/traces"] = Repo(private=False)
    with pytest.raises(InputError, match="exists and is public"):
        push_dataset(traces, "ada/traces", include_benchmark_rows=True)
    assert hub.repos["dataset", "ada/traces"].files == {}


def test_edited_traces_are_still_model_labelled_but_lose_their_counts(hub, traces):
    traces.write_text(traces.read_text().replace("Nobody", "No one"))
    push_dataset(traces, "ada/traces", include_benchmark_rows=True)
    card = hub.repos["dataset", "ada/traces"].files["README.md"].decode()
    assert "The reasoning is model-labelled" in card
    assert "100.0%" not in card


def test_the_retry_after_a_failure_works(hub, traces):
    hub.failing = "/commit/"
    with pytest.raises(InputError) as caught:
        push_dataset(traces, "ada/traces", include_benchmark_rows=True)
    hub.failing = None
    main(shlex.split(str(caught.value).splitlines()[-1])[1:])
    assert "data/train.parquet" in hub.repos["dataset", "ada/traces"].files


def test_a_column_of_mixed_types_is_named(hub, tmp_path):
    rows = [replace(OWN, extra={"note": 1}), replace(OWN, id="2", extra={"note": ["a"]})]
    with pytest.raises(InputError, match="column 'note'"):
        push_dataset(written(tmp_path / "rows.jsonl", rows), "ada/rows")
    assert hub.requests == []
