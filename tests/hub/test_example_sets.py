import io
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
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
from timehc_trl.store.run_samples import SAMPLES_FILE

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
    card = dataset_card("set", {"train": [replace(OWN, reasoning="It moved.")]})
    assert "model-labelled" in card and "No record says who wrote" in card and "No person checked" not in card


def test_splits_come_back_from_datasets_as_they_were(hub, tmp_path):
    import datasets

    splits = {
        "train": list(generate_examples(6, StorySettings())),
        "test": [OWN, replace(OWN, id="2", rules="People see all.", depth=0)],
    }
    for split, examples in splits.items():
        written(tmp_path / "set" / f"{split}.jsonl", examples)
    hub.repos["dataset", "ada/set"] = repo = Repo(private=True)
    repo.files["notes.txt"] = b"not ours"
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
    for fact in ("by a local or served model", "| ToMi | 1 | 1 | 100.0 |", "Non-commercial", "temperature: 0.6"):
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
    assert "100.0" not in card


def rows_of(repo, split):
    return pq.read_table(io.BytesIO(repo.files[f"data/{split}.parquet"])).to_pylist()


def test_a_users_rows_are_private_and_lose_the_columns_that_nobody_named(hub, tmp_path, capsys):
    file = tmp_path / "tickets.csv"
    file.write_text("context,question,answer,client_email,region\nIda hid it.,Who?,Ida,ida@example.org,north\n")
    main(["push", str(file), "--repo_id=set", "--columns", "story=context", "--extra_columns", "region"])
    repo = hub.repos["dataset", "ada/set"]
    (row,) = rows_of(repo, "train")
    assert (repo.private, row["region"], "client_email" in row) == (True, "north", False)
    assert b"client" not in repo.files["README.md"]
    said = capsys.readouterr().err
    assert "Split train: 1 rows from tickets." in said
    assert "Columns that are not sent: client_email." in said


@pytest.mark.parametrize("name", ["test.jsonl", "Test.jsonl", "my-test-rows.jsonl"])
def test_one_file_goes_to_its_own_split_and_the_others_stay_with_their_terms(hub, traces, tmp_path, name):
    import datasets

    push_dataset(traces, "set", include_benchmark_rows=True)
    repo = hub.repos["dataset", "ada/set"]
    repo.files["README.md"] = repo.files["README.md"].replace(b"---\n", b"---\nlicense: cc-by-nc-4.0\n", 1)
    test = [replace(OWN, id="2", rules="People see all.")]
    push_dataset(written(tmp_path / name, test), "set")
    loaded = datasets.load_dataset(str(download(repo, tmp_path / "copy")), cache_dir=str(tmp_path / "cache"))
    assert load_examples(loaded, split="test") == test
    assert [row.reasoning for row in load_examples(loaded)] == [row.reasoning for row in load_examples(traces)]
    card = DatasetCard(repo.files["README.md"].decode())
    assert card.data.license == "cc-by-nc-4.0"
    assert all(fact in card.text for fact in ("Non-commercial", "temperature: 0.6", "1 in train, 1 in test"))


def test_another_file_replaces_a_split_only_if_that_is_named(hub, tmp_path):
    first, second = written(tmp_path / "a.jsonl", [OWN]), written(tmp_path / "b.jsonl", [replace(OWN, id="2")])
    push_dataset(first, "set")
    push_dataset(first, "set")
    with pytest.raises(InputError, match="split train from another file"):
        push_dataset(second, "set")
    push_dataset(second, "set", split="train")
    assert [row["id"] for row in rows_of(hub.repos["dataset", "ada/set"], "train")] == ["2"]


def test_a_folders_splits_are_all_sent_and_its_other_files_are_named(hub, tmp_path, capsys):
    for name in ("Train", "dev", "test-easy", "test-hard", "clients", "train.replies"):
        written(tmp_path / "set" / f"{name}.jsonl", [OWN])
    push_dataset(tmp_path / "set", "set")
    sent = {f"data/{split}.parquet" for split in ("train", "dev", "test_easy", "test_hard")}
    assert set(hub.repos["dataset", "ada/set"].files) == {"README.md", *sent}
    assert "Files that are not sent: clients, train.replies." in capsys.readouterr().err


@pytest.mark.parametrize("name", ["data/train-00000-of-00001.parquet", "data/train.parquet", "train.jsonl.gz"])
def test_rows_that_another_tool_pushed_are_neither_hidden_nor_rewritten(hub, tmp_path, name):
    theirs = io.BytesIO()
    pq.write_table(pa.table({"story": ["Ida hid it. Bo left."], "question": ["Who?"], "answer": ["Ida"]}), theirs)
    hub.repos["dataset", "ada/set"] = Repo(private=True, branches={"main": {name: theirs.getvalue()}})
    with pytest.raises(InputError, match="did not write"):
        push_dataset(written(tmp_path / "test.jsonl", [OWN]), "set")


def test_answers_that_are_sets_come_back_as_sets(hub, tmp_path):
    people = ["Ida", "Bo, the cook", "Cy"]
    examples = [
        OWN,
        replace(OWN, id="2", choices=people, answer=people[:2]),
        replace(OWN, id="3", answer=["Ida"]),
        replace(OWN, id="4", choices=people, answer=[]),
    ]
    push_dataset(written(tmp_path / "train.jsonl", examples), "set")
    assert load_examples(rows_of(hub.repos["dataset", "ada/set"], "train")) == examples


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        (SAMPLES_FILE, [], "never pushed"),
        ("rows.jsonl", ["--split", "../x"], "only letters"),
        ("rows.jsonl", ["--extra_columns", "regoin"], "no column regoin"),
        ("rows.jsonl", ["--merge"], "does not apply"),
    ],
)
def test_bad_input_is_refused_before_the_hub_is_asked(hub, tmp_path, capsys, name, flags, message):
    file = written(tmp_path / name, [replace(OWN, extra={"region": "north"})])
    with pytest.raises(SystemExit):
        main(["push", str(file), "--repo_id=set", *flags])
    assert message in capsys.readouterr().err
    assert hub.requests == []


def test_a_dry_run_sends_no_escape_code_to_the_terminal(hub, tmp_path, capsys):
    row = replace(OWN, source="\x1b[2J", extra={"\x1b[1m": 1})
    main(["push", str(written(tmp_path / "rows.jsonl", [row])), "--repo_id=set", "--dry_run"])
    printed = capsys.readouterr()
    assert "\x1b" not in printed.out + printed.err
    assert hub.requests == []


def test_a_column_of_mixed_types_is_named(hub, tmp_path):
    rows = [replace(OWN, extra={"note": 1}), replace(OWN, id="2", extra={"note": ["a"]})]
    with pytest.raises(InputError, match="column 'note'"):
        push_dataset(written(tmp_path / "rows.jsonl", rows), "ada/rows", extra_columns=["note"])
    assert hub.requests == []
