import random
from pathlib import Path

import pytest
from huggingface_hub import ModelCard, RepoCard

from timehc_trl.hub import write_model_card
from timehc_trl.hub.card_edits import EarlierCard, with_edits

CARDS = Path(__file__).parent / "cards"


def fresh(*paragraphs, tags=("ours",)):
    return RepoCard(f"---\ntags: {list(tags)}\nlibrary_name: peft\n---\n" + "\n\n".join(paragraphs))


def again(card, earlier, tmp_path):
    (tmp_path / "README.md").write_bytes(earlier.encode())
    return with_edits(card, {}, [EarlierCard.read(tmp_path / "README.md", "the card")])


def body(card):
    return RepoCard(card).text.strip().split("\n\n")[:-1]


@pytest.mark.parametrize("seed", range(20))
def test_what_the_owner_adds_or_removes_survives_any_number_of_pushes(seed, tmp_path):
    draw = random.Random(seed)
    ours, theirs, removed = [f"Ours {number}." for number in range(8)], [], []
    card = with_edits(fresh(*ours), {})
    for push in range(4):
        theirs.append(f"Theirs {push}.")
        after = draw.choice(body(card))
        card = card.replace(after, f"{after}\n\n{theirs[-1]}")
        removed.append(draw.choice([paragraph for paragraph in body(card) if paragraph in ours]))
        card = card.replace(f"{removed[-1]}\n\n", "")
        before, changed = body(card), draw.choice([paragraph for paragraph in ours if paragraph not in removed])
        ours[ours.index(changed)] = f"Ours anew {push}."
        card = again(fresh(*ours), card, tmp_path)
        assert body(card) == [f"Ours anew {push}." if paragraph == changed else paragraph for paragraph in before]


def test_a_card_as_windows_saves_it_is_not_taken_for_edited(tmp_path):
    card = fresh("# Title", "```text\nOne\n\nTwo\n```")
    first = with_edits(card, {})
    assert again(card, "\ufeff" + first.replace("\n", "\r\n"), tmp_path) == first


def test_the_owners_metadata_wins_and_ours_follows_the_model(tmp_path):
    first = with_edits(fresh("Text."), {}).replace("- ours", "- ours\n- theirs\nlanguage: en")
    data = RepoCard(again(RepoCard("---\ntags: [ours, new]\n---\nText."), first, tmp_path)).data
    assert data.to_dict() == {"tags": ["ours", "new", "theirs"], "language": "en"}


@pytest.mark.parametrize("earlier", ["My own words.\n", "---\nlicense: mit\n---\nMy own words.\n"])
def test_a_card_that_we_never_wrote_is_kept_whole(earlier, tmp_path):
    assert body(again(fresh("Text."), earlier, tmp_path)) == ["My own words.", "Text."]


def test_no_fact_can_end_the_stamp(tmp_path):
    facts = {"source": "--> <script>\n"}
    (tmp_path / "README.md").write_text(card := with_edits(fresh("Text."), facts))
    assert (card.count("-->"), EarlierCard.read(tmp_path / "README.md", "the card").facts) == (1, facts)


@pytest.mark.parametrize("stored", ["unstamped.md", "stamp_v1.md"])
def test_a_stored_card_keeps_its_edits_and_loses_the_scores_of_other_weights(finished_run, stored):
    """Each was written with scores, and then given a licence and a section."""
    untouched = ModelCard(write_model_card(finished_run("other/run")).read_text())
    folder = finished_run()
    (folder / "README.md").write_bytes((CARDS / stored).read_bytes())
    card = ModelCard(write_model_card(folder).read_text())
    assert card.data.to_dict() == untouched.data.to_dict() | {"license": "mit"}
    assert card.text == untouched.text.replace("## Citation", "## Limits\n\nEnglish only.\n\n## Citation")
