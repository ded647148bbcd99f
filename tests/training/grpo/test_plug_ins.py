import json
import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

from tests.scripted import ScriptedSampler
from tests.training import own_ideas
from tests.training.scripting import RIGHT, WRONG, Script, config, group, story, trained_advantages
from timehc_trl import InputError, Prompter, Report, TimeHCSFTConfig, TimeHCSFTTrainer, TimeHCTrainer, evaluate_model
from timehc_trl.task.plug_ins import plug_in_name

OWN = "tests.training.own_ideas"
MODES = ["intuitive", f"{OWN}:TIMELINE"]
LISTED = f"<timeline>She moved it.</timeline>{RIGHT}"
ANN = story("Ann")


def trainer_for(model, folder, examples=(ANN,), **settings):
    return TimeHCTrainer(model, args=config(folder, prompts_per_step=1, **settings), train_dataset=list(examples))


@pytest.mark.parametrize(
    ("twin", "shown"),
    [
        ("Reversed", ANN.story[::-1]),
        (f"{OWN}:without_last_event", ANN.story[:-1]),
        (own_ideas.shuffled_in_place, ANN.story[::-1]),
    ],
)
def test_the_model_is_shown_the_twin_beside_the_untouched_story(tiny_model, tmp_path, twin, shown):
    with Script([(story("Ann"), group(4), [WRONG])]).playing() as script:
        trainer_for(tiny_model, tmp_path, script.examples, twin=twin).train()
    stories = [prompt.partition("Story:\n")[2].partition("\n\n")[0].splitlines() for prompt in script.calls[0]]
    assert stories == [ANN.story] * 8 + [shown] * 8


@pytest.mark.parametrize("rule", [f"{OWN}:discount", own_ideas.discount])
def test_a_rules_advantages_are_what_trains(tiny_model, tmp_path, rule):
    with Script([(ANN, group(4), group(6))]).playing():
        plain = trained_advantages(trainer_for(tiny_model, tmp_path / "hc", paradigm="hc"))
        ruled = trained_advantages(trainer_for(tiny_model, tmp_path / "own", temporal_mode=rule))
    assert plain[0] > 0.9
    assert ruled == pytest.approx([each / 4 for each in plain])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"twin": "nowhere:twin"}, "cannot be imported"),
        ({"twin": "backwards"}, "shuffled or reversed or a function"),
        ({"twin": f"{OWN}:TIMELINE"}, "a function"),
        ({"twin": f"{OWN}:gives_text"}, "must return an Example"),
        ({"twin": f"{OWN}:raises"}, "raises failed: KeyError"),
        ({"temporal_mode": lambda step: None}, "must take \\(step, args\\)"),
        ({"temporal_mode": f"{OWN}:discount", "twins": "deferred"}, "use always"),
        ({"modes": ["intuitive", f"{OWN}:discount"]}, "a Mode"),
        ({"modes": ["intuitive"]}, "two to six"),
        ({"modes": MODES, "paradigm": "system2"}, "no choice of modes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_plug_in_is_named_before_the_weights_are_read(tiny_model, tmp_path, settings, cause):
    model = shutil.copytree(tiny_model, tmp_path / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(InputError, match=cause):
        trainer_for(model, tmp_path / "run", [ANN, story("Bo", kind="situation")], **settings)


@pytest.mark.parametrize(
    ("rule", "cause"), [("gives_text", "must return a tensor"), ("forgets_missing_twins", "NaN without a twin")]
)
def test_a_rule_that_returns_no_advantages_stops_the_run_before_any_update(tiny_model, tmp_path, rule, cause):
    trainer = trainer_for(tiny_model, tmp_path, [story("Bo", kind="situation")], temporal_mode=f"{OWN}:{rule}")
    with pytest.raises(InputError, match=cause):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_rule_is_called_once_a_step_and_only_on_real_replies(tiny_model, tmp_path):
    seen = []

    def keeps_state(step, args):
        seen.append([reply.reply for reply in step.replies[0]])
        return own_ideas.discount(step, args)

    with Script([(ANN, group(3), group(6))]).playing():
        trainer_for(tiny_model, tmp_path, temporal_mode=keeps_state, max_steps=2).train()
    assert seen == [group(3)] * 2


@pytest.fixture(scope="module")
def own_run(tiny_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    settings = {"twin": own_ideas.without_last_event, "temporal_mode": f"{OWN}:discount", "modes": MODES}
    settings |= {"system_prompt": None, "save_strategy": "steps", "save_steps": 1}
    with Script([(ANN, [LISTED, LISTED, WRONG, f"<think>Hm.</think>{RIGHT}"], [WRONG])]).playing() as script:
        trainer = trainer_for(tiny_model, folder, **settings)
        trainer.train()
        trainer.save_model()
    return folder, settings, script.calls[0][0], trainer.state.log_history[0]


def test_the_prompt_the_format_reward_and_the_log_follow_a_users_mode(own_run):
    _, _, prompt, log = own_run
    assert "2. List the events first: <timeline> reasoning </timeline> <answer>" in prompt
    assert "<think>" not in prompt
    assert (log["modes/timeline/share"], log["format_rate"], log["rewards/format_reward/mean"]) == (0.5, 0.75, 0.5)


def test_the_record_and_the_card_name_every_plug_in(own_run):
    folder = own_run[0]
    settings, card = (
        json.loads((folder / "timehc_run.json").read_bytes())["settings"],
        (folder / "README.md").read_text(),
    )
    assert (settings["twin"], settings["temporal_mode"]) == (f"{OWN}:without_last_event", f"{OWN}:discount")
    assert [mode["name"] for mode in settings["modes"]] == ["intuitive", "timeline"]
    assert all(name in card for name in ("without_last_event", "discount", "<timeline>"))
    assert torch.load(folder / "training_args.bin", weights_only=False).twin == settings["twin"]


@pytest.mark.parametrize("other", [{"twin": "shuffled"}, {"temporal_mode": "reward"}, {"modes": None}])
def test_a_resume_under_another_plug_in_is_refused(tiny_model, own_run, other):
    folder, settings, *_ = own_run
    with pytest.raises(InputError, match=f"{next(iter(other))}: was"):
        trainer_for(tiny_model, folder, **settings | other).train(resume_from_checkpoint=True)


def test_evaluation_takes_a_users_mode_from_the_model(own_run, tmp_path, monkeypatch):
    monkeypatch.setattr("timehc_trl.evaluation.subject.load_sampler", lambda _: ScriptedSampler(lambda _: LISTED))
    evaluation = evaluate_model(own_run[0], [ANN], tmp_path, progress=False)
    assert (evaluation.accuracy, evaluation.summary["overall"]["modes"]["timeline"]) == (1, 1)
    assert "Timeline" in Report(tmp_path, tables="modes").render("markdown")


def test_a_control_is_any_twin():
    asked = []
    sampler = ScriptedSampler(lambda request, *_: asked.append(request.messages[-1]["content"]) or RIGHT)
    evaluation = evaluate_model(sampler, [ANN], control=f"{OWN}:without_last_event", progress=False)
    assert ANN.story[-2] in asked[0]
    assert ANN.story[-1] not in asked[0]
    assert evaluation.settings.control == f"{OWN}:without_last_event"


def test_the_warm_up_teaches_a_users_mode(tiny_model, tmp_path):
    args = TimeHCSFTConfig(str(tmp_path), paradigm="hc", modes=MODES, format_only=True, use_cpu=True)
    trainer = TimeHCSFTTrainer(tiny_model, args, train_dataset=[ANN, story("Bo")])
    labels = [token for token in trainer.train_dataset[1]["labels"] if token >= 0]
    assert trainer.processing_class.decode(labels).startswith("<timeline>\nI read the story.\n</timeline>")


def test_a_stored_prompt_with_a_users_mode_opens():
    prompter = Prompter.load(Path(__file__).parents[2] / "stored/prompt_v2/timehc_prompt.json")
    assert prompter.paradigm.reply_modes[1] == own_ideas.TIMELINE


def test_functions_that_share_a_name_are_told_apart():
    names = map(plug_in_name, [lambda: 1, lambda: 2, partial(max, 1), partial(max, 2)])
    assert len(set(names)) == 4
