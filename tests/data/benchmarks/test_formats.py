"""Each reader on a few rows of our own, so that these run without the benchmarks' files."""

import shutil

import pytest

from timehc_trl.data.benchmarks.reading import BENCHMARKS, read_benchmark
from timehc_trl.data.mixture import QUOTAS
from timehc_trl.data.sources import SOURCES
from timehc_trl.errors import InputError


def rows(name, folder):
    return read_benchmark(name, folder).rows.all()


def test_every_source_has_a_reader_and_a_quota():
    assert list(SOURCES) == list(BENCHMARKS) == list(QUOTAS)


def test_tomi_keeps_a_line_without_a_full_stop_apart(small_files):
    memory, belief = rows("tomi", small_files)[:2]
    assert memory.story[2:] == ["Noor hates the rain", "Noor moved the kite to the sea_chest."]
    assert (memory.answer, memory.depth, memory.candidates) == ("tin_case", 0, ["tin_case", "sea_chest"])
    assert (belief.depth, belief.question_type, belief.task) == (1, "first_order_no_tom", "true_belief")


def test_hitom_takes_numbered_lines_and_cotp_labels(small_files):
    pools = read_benchmark("hitom", small_files).rows.pools
    assert {name: [each.depth for each in pool] for name, pool in pools.items()} == {"train": [0, 1, 2], "test": [3, 4]}
    example = pools["test"][0]
    assert example.story == ["Noor entered the loft.", "The kite is in the tin_case."]
    assert (example.choices, example.answer) == (["sea_chest", "tin_case"], "tin_case")
    assert "may lie" in example.rules


def test_exploretom_has_one_unit_an_action(small_files):
    fact, belief = rows("exploretom", small_files)[:2]
    assert fact.story[:2] == ["Noor entered the loft.", "Noor painted the kite"]
    assert fact.story[2].endswith("in the loft. While this action was happening, Pia peeked in.")
    assert (fact.depth, fact.candidates, belief.answer) == (0, ["tin case"], "no")


def test_tombench_tells_a_letter_from_the_article_and_joins_translations(small_files):
    first, second, third = rows("tombench", small_files)[:3]
    assert (first.choices, first.answer) == (["A great joy", "Dread"], "A great joy")
    assert first.story_id == second.story_id != third.story_id


def test_socialiqa_reads_the_same_from_the_archive(small_files):
    unpacked, folder = rows("socialiqa", small_files), small_files / "socialiqa"
    shutil.make_archive(folder / "socialiqa-train-dev", "zip", folder, "socialiqa-train-dev")
    shutil.rmtree(folder / "socialiqa-train-dev")
    assert rows("socialiqa", small_files) == unpacked
    assert unpacked[0].answer == "fly it"


def test_opentom_offers_the_label_as_it_is_spelt(small_files):
    (fine,) = (example for example in rows("opentom", small_files) if example.depth == 0)
    assert sorted(fine.choices) == ["the top shelf", "tin case"]
    assert fine.story == ["Mr. Oke saw the kite.", "He took it.", "It is on the shelf now."]


def test_tomato_keeps_a_turn_of_two_lines_whole(small_files):
    (example,) = rows("tomato", small_files)
    assert example.story == ['Noor Oke: "Hello. Is that my kite?"', 'Ivo Lund: "No.\nIt is mine."']
    assert (example.kind, example.answer) == ("conversation", "to keep it")


@pytest.mark.parametrize("name", [name for name, benchmark in BENCHMARKS.items() if benchmark.row_counts])
@pytest.mark.parametrize("content", [b"<html>\nSign in\n</html>", b"\xff\xfe\x00", b'{"a": 1}\n{"a": 2}'])
def test_another_file_under_the_same_name_is_refused(name, content, small_files):
    for file in (small_files / name).rglob("*.*"):
        file.write_bytes(content)
    with pytest.raises(InputError, match=f"{SOURCES[name].display_name} in .* is not as published"):
        read_benchmark(name, small_files)


def test_a_users_own_copy_draws_warnings(small_files):
    assert read_benchmark("hitom", small_files).warnings == [
        "Hi-ToM: Hi-ToM_data.json differs from the pinned release.",
        "Hi-ToM has 5 rows where 600 were published.",
    ]


def test_a_missing_file_is_named_with_its_address(small_files):
    (small_files / "tombench/data/Moral Emotions.jsonl").unlink()
    with pytest.raises(InputError, match=r"Moral Emotions.jsonl is missing. Put https://\S+/Moral%20Emotions.jsonl"):
        read_benchmark("tombench", small_files)
