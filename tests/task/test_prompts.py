import json
from dataclasses import replace
from pathlib import Path

import pytest

from timehc_trl import Example, InputError
from timehc_trl.task.prompts import PROMPT_FILE, Prompter, question_text

EXAMPLE = Example(
    id="x", story=["A came.", "B left."], rules="None lie.", question="Who?", choices=["A", "B"], answer="A"
)


def test_a_checkpoints_prompt_never_changes():
    assert Prompter.named("system1").messages(EXAMPLE) == [
        {
            "role": "system",
            "content": "Please directly output the answer based on intuition. Put it in <answer> </answer> tags.",
        },
        {"role": "user", "content": "Story:\nA came.\nB left.\n\nRules: None lie.\n\nQuestion: Who?\nA. A\nB. B"},
    ]


@pytest.mark.parametrize("prompter", [Prompter.named("direct_sft"), Prompter.named("hc", "")])
def test_an_empty_system_prompt_sends_no_message(prompter):
    assert [message["role"] for message in prompter.messages(EXAMPLE)] == ["user"]


def test_a_saved_prompt_reads_back_and_a_newer_one_is_refused(tmp_path):
    Prompter.named("hc", "Sé breve.").save(tmp_path)
    file = tmp_path / PROMPT_FILE
    assert Prompter.load(file) == Prompter.named("hc", "Sé breve.")
    file.write_text('{"format_version": 4}')
    with pytest.raises(InputError, match="newer"):
        Prompter.load(file)


def test_every_prompt_is_saved_in_one_version_and_version_1_opens(tmp_path):
    Prompter.named("hc").save(tmp_path)
    assert json.loads((tmp_path / PROMPT_FILE).read_text())["format_version"] == 3
    first = Prompter.load(Path(__file__).parents[1] / "stored" / "prompt_v1" / PROMPT_FILE)
    assert first == Prompter.named("hc", "Be brief.")


def test_numbered_lines_count_from_1_whatever_numbers_the_story_came_with():
    story = replace(EXAMPLE, story=["7. A came.", "8. B left."])
    assert question_text(story, number_lines=True).startswith("Story:\n1 A came.\n2 B left.\n\n")


def test_only_a_prompt_that_was_stored_with_numbered_lines_has_them(tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    *older, numbered = (Prompter.load(stored / f"prompt_v{version}" / PROMPT_FILE) for version in (1, 2, 3))
    assert [prompter.number_lines for prompter in older] == [False, False]
    assert numbered.messages(EXAMPLE)[-1]["content"].startswith("Story:\n1 A came.\n")
    numbered.save(tmp_path)
    assert Prompter.load(tmp_path / PROMPT_FILE) == numbered


def test_a_set_is_asked_for_without_giving_away_its_size():
    texts = {question_text(replace(EXAMPLE, answer=answer)) for answer in ([], ["A"], ["A", "B"])}
    assert texts == {question_text(EXAMPLE) + '\nName all that apply, separated by commas, or say "none".'}
