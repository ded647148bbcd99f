"""Whether a model is one of ours, asked of a mirror, whose errors lack the Hub's headers."""

import pytest

from tests.hub.stand_in import Repo
from timehc_trl.sampling.checkpoint import HubUnreachable, find_record, trained_prompter
from timehc_trl.task.prompts import PROMPT_FILE, Prompter


@pytest.fixture
def files(hub):
    hub.mirror = True
    hub.repos["model", "lab/tuned"] = Repo(branches={"main": {"config.json": b"{}"}})
    return hub.repos["model", "lab/tuned"].files


def test_a_model_that_is_listed_without_our_files_is_not_ours(files):
    assert (trained_prompter("lab/tuned"), find_record("lab/tuned")) == (None, None)


def test_a_model_of_ours_brings_its_prompt(files, tmp_path):
    Prompter.named("system1", "Be quick.").save(tmp_path)
    files[PROMPT_FILE] = (tmp_path / PROMPT_FILE).read_bytes()
    assert trained_prompter("lab/tuned") == Prompter.named("system1", "Be quick.")


def test_a_prompt_that_is_listed_and_not_served_is_not_taken_for_absent(hub, files):
    files[PROMPT_FILE], hub.failing = b"{}", PROMPT_FILE
    with pytest.raises(HubUnreachable):
        trained_prompter("lab/tuned")


def test_a_model_that_the_mirror_does_not_list_may_still_be_ours(files):
    with pytest.raises(HubUnreachable):
        trained_prompter("lab/other")
