import pytest

from timehc_trl import Example, InputError
from timehc_trl.task.prompts import PROMPT_FILE, Prompter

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
    file.write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="newer"):
        Prompter.load(file)
