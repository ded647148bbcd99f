import pytest

from tests.training.scripting import RIGHT, WRONG, Gradients, Script, config, relative_error, story
from timehc_trl import TimeHCTrainer
from timehc_trl.task.modes import DELIBERATE, SURFACE

THOUGHT, GLANCE = DELIBERATE.write("box", "So it moved."), SURFACE.write("box", "So.")
VARIED = (story("Ann"), [RIGHT, WRONG, THOUGHT, GLANCE], None)
SOLVED = (story("Bartholomew"), [RIGHT, THOUGHT, GLANCE], None)


def run(model, folder, cases=(VARIED, SOLVED), **settings):
    """The gradients, the tokens of each pass, and the first step's log."""
    gradients, script, tokens = Gradients(), Script(cases), []
    usual = {"paradigm": "hc", "beta": 0.0, "prompts_per_step": len(cases), "num_generations": 6, "max_grad_norm": 0}
    args = config(folder, max_completion_length=64, optim="sgd", learning_rate=0.02, **usual | settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples, callbacks=[gradients])
    trainer.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: tokens.append(ids[0].numel()))
    with script.playing():
        trainer.train()
    return gradients.steps, tokens, trainer.state.log_history[0]


@pytest.mark.parametrize(
    ("settings", "skips"),
    [
        ({}, True),
        ({"loss_type": "dapo", "per_device_train_batch_size": 3}, True),
        ({"loss_type": "dr_grpo", "per_device_train_batch_size": 12}, False),
        ({"num_iterations": 2, "max_steps": 2, "importance_sampling_level": "sequence"}, True),
        ({"mode_choice": "trained", "token_price": 0.01}, False),
        ({"loss_type": "bnpo", "per_device_train_batch_size": 4}, False),
        ({"entropy_coef": 0.1}, False),
        ({"beta": 0.5, "max_steps": 2}, False),
    ],
    ids=str,
)
def test_the_update_is_the_stock_paths(tiny_model, tmp_path, settings, skips):
    ours, tokens, _ = run(tiny_model, tmp_path / "on", **settings)
    stock, _, _ = run(tiny_model, tmp_path / "off", share_prompt=False, **settings)
    assert max(map(relative_error, ours, stock)) <= 1e-4
    assert (1 in tokens) == skips, "a pass is left with one token when all of its rows are idle"


def test_an_idle_group_costs_nothing_and_leaves_the_logged_entropy_to_the_others(tiny_model, tmp_path):
    _, (alone,), wanted = run(tiny_model, tmp_path / "alone", [VARIED])
    _, tokens, log = run(tiny_model, tmp_path / "apart")
    _, together, _ = run(tiny_model, tmp_path / "together", per_device_train_batch_size=12)
    assert (tokens, together) == ([alone, 1], [alone])
    assert log["entropy"] == pytest.approx(wanted["entropy"])


def test_a_trained_choice_keeps_the_openings_of_idle_rows(tiny_model, tmp_path):
    _, (few,), log = run(tiny_model, tmp_path / "idle", [SOLVED], mode_choice="trained")
    _, (many,), wanted = run(tiny_model, tmp_path / "all", [SOLVED], mode_choice="trained", beta=0.1)
    assert few < many - 30
    assert log["modes/surface/share"] == pytest.approx(wanted["modes/surface/share"], rel=1e-4)


def test_a_step_that_is_all_idle_still_gives_the_optimizer_its_zeros(tiny_model, tmp_path):
    (ours,), _, log = run(tiny_model, tmp_path / "on", [SOLVED])
    (stock,), _, _ = run(tiny_model, tmp_path / "off", [SOLVED], share_prompt=False)
    assert ours.equal(stock)
    assert "entropy" not in log
