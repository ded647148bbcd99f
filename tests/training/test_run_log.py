import json

import pytest

from tests.training.scripting import SLOPPY_RIGHT, WRONG, Script, config, group, story
from tests.training.test_sft import sft
from timehc_trl import TimeHCTrainer
from timehc_trl.training.runs.log import METRICS_FILE

STORIES = [story(name) for name in ("Ann", "Bob", "Cy", "Dee")]


def stored(folder):
    return [json.loads(line) for line in (folder / METRICS_FILE).read_text().splitlines()]


@pytest.mark.parametrize("disable_tqdm", [False, True])
def test_grpo_prints_aligned_lines_and_stores_every_figure(tiny_model, tmp_path, capsys, disable_tqdm):
    args = config(
        tmp_path,
        max_steps=2,
        prompts_per_step=1,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=2,
        disable_tqdm=disable_tqdm,
    )
    trainer = TimeHCTrainer(tiny_model, args=args, train_dataset=STORIES, eval_dataset=STORIES[:1])
    trainer.train()
    *table, last = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in table] == ["step", "1/2", "2/2", "eval"]
    assert {len(line) for line in table} == {len(table[0])} and len(table[0]) <= 96
    shown, logged = dict(zip(table[0].split(), table[1].split(), strict=True)), trainer.state.log_history[0]
    assert (shown["reward"], shown["right"]) == (f"{logged['reward']:.2f}", f"{logged['accuracy']:.1%}")
    assert last.startswith("Reached step 2")
    assert stored(tmp_path) == trainer.state.log_history


def test_the_twins_accuracy_stands_beside_that_of_the_same_stories(tiny_model, tmp_path, capsys):
    """Only Bob's twin can change an advantage, so only it is answered."""
    script = Script([(story("Ann"), group(8), group(8)), (story("Bob"), [SLOPPY_RIGHT, *group(1, 7)], [WRONG] * 8)])
    args = config(tmp_path, prompts_per_step=2, twins="deferred")
    with script.playing():
        TimeHCTrainer(tiny_model, args=args, train_dataset=script.examples).train()
    header, line, *_ = capsys.readouterr().out.splitlines()
    shown = dict(zip(header.split(), line.split(), strict=True))
    assert (shown["right"], shown.get("story"), shown["twin"]) == ("62.5%", "25.0%", "0.0%")


def test_a_resumed_run_holds_each_step_once(tiny_model, tmp_path, capsys):
    settings = {"max_steps": 3, "logging_steps": 1, "save_strategy": "steps", "save_steps": 1}
    sft(tiny_model, tmp_path, STORIES, **settings).train()
    first = stored(tmp_path)[:-1]
    assert f"1/3 {first[0]['loss']:.4f}" in " ".join(capsys.readouterr().out.split())
    sft(tiny_model, tmp_path, STORIES, **settings).train(tmp_path / "checkpoint-1")
    assert [(row["step"], row["loss"]) for row in stored(tmp_path)[:-1]] == [
        (row["step"], row["loss"]) for row in first
    ]


def test_an_overwritten_run_keeps_its_log_until_it_is_replaced(tiny_model, tmp_path):
    old, new = (
        sft(tiny_model, tmp_path, STORIES, logging_steps=1, max_steps=steps, overwrite_output_dir=True)
        for steps in (1, 2)
    )
    old.train()
    old.save_model()
    new.train()
    assert stored(tmp_path) == old.state.log_history
    new.save_model()
    assert stored(tmp_path) == new.state.log_history
