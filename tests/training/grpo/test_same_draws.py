"""Training and evaluation draw replies alike, as the run's settings say."""

import json
import re

import pytest
from transformers import AutoModelForCausalLM, GenerationConfig

from tests.sampling.lively import save_lively_model
from tests.tiny import CHATML_TEMPLATE, save_tiny_model, tiny_tokenizer
from tests.training.scripting import config, story
from timehc_trl import TimeHCSFTTrainer, TimeHCTrainer, evaluate_model
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples

EXAMPLES = [story(name) for name in ("Ann", "Bo", "Cyprian")]


def rollouts(model, folder, **settings):
    seen = []

    def watch(completion_ids, **columns):
        seen.extend(completion_ids)
        return [0.0] * len(completion_ids)

    trainer = TimeHCTrainer(model, watch, config(folder, prompts_per_step=1, **settings), EXAMPLES)
    trainer.train()
    return seen, trainer


def evaluated(model, examples=EXAMPLES, **options):
    return evaluate_model(model, examples, backend="transformers", max_new_tokens=6, progress=False, **options)


@pytest.mark.parametrize("inherited", [{"min_p": 0.9}, {"typical_p": 0.1}, {"suppress_tokens": list(range(4, 300))}])
def test_the_models_generation_config_shapes_no_rollout_and_is_saved_as_it_was(tmp_path, inherited):
    model = save_lively_model(tmp_path / "model")
    wanted = rollouts(model, tmp_path / "plain")[0]
    GenerationConfig(do_sample=True, eos_token_id=2, **inherited).save_pretrained(model)
    drawn, trainer = rollouts(model, tmp_path / "run")
    assert drawn == wanted
    trainer.save_model()
    assert inherited.items() <= json.loads((tmp_path / "run/generation_config.json").read_bytes()).items()


@pytest.mark.parametrize(("trainer", "flags", "stages"), [("sft", "", 1), ("grpo", "--format_warmup_steps 1", 2)])
def test_the_templates_switches_reach_every_stage_and_the_evaluation(tmp_path, monkeypatch, trainer, flags, stages):
    template = "{% if enable_thinking is false %}HUSH{% endif %}" + CHATML_TEMPLATE
    model, run, prompts = save_tiny_model(tmp_path / "model", chat_template=template), str(tmp_path / "run"), {}
    write_examples(EXAMPLES, tmp_path / "data.jsonl")
    train = TimeHCTrainer.train  # The one that both trainers inherit.

    def watched(self):
        def note(_module, ids):
            prompts.setdefault(type(self).__name__, self.processing_class.decode(ids[0][0]))

        self.model.get_input_embeddings().register_forward_pre_hook(note)
        return train(self)

    for trainer_class in (TimeHCTrainer, TimeHCSFTTrainer):
        monkeypatch.setattr(trainer_class, "train", watched)
    flags += " --prompts_per_step 1 --max_completion_length 2" * (trainer == "grpo") + " --max_steps 1 --use_cpu"
    places = ["--model_name_or_path", model, "--dataset_name", str(tmp_path / "data.jsonl"), "--output_dir", run]
    main(["train", trainer, *places, *flags.split(), "--chat_template_kwargs", '{"enable_thinking": false}'])
    assert ["HUSH" in text for text in prompts.values()] == [True] * stages
    assert evaluated(run).settings.chat_template_kwargs == {"enable_thinking": False}
    assert evaluated(run, chat_template_kwargs={}).settings.chat_template_kwargs == {}


def test_numbered_lines_stay_with_a_model_through_rl_its_twins_and_evaluation(tmp_path):
    example, sft, rl = EXAMPLES[0], str(tmp_path / "sft"), tmp_path / "rl"
    write_examples(EXAMPLES, tmp_path / "data.jsonl")
    places = ["--model_name_or_path", save_tiny_model(tmp_path / "model"), "--output_dir", sft, "--use_cpu"]
    main(["train", "sft", *places, "--dataset_name", str(tmp_path / "data.jsonl"), "--max_steps=1", "--number_lines"])
    trainer = TimeHCTrainer(sft, args=config(rl, prompts_per_step=1), train_dataset=[example])
    prompts, generate = set(), trainer.engine.generate

    def watched(rows, *options):
        prompts.update(trainer.processing_class.batch_decode(rows))
        return generate(rows, *options)

    trainer.engine.generate = watched
    trainer.train()
    trainer.save_model()
    stories = [re.findall(r"^(\d+) (.*)", prompt.partition("Story:")[2], re.MULTILINE) for prompt in prompts]
    assert len(stories) == 2
    for lines in stories:
        assert [int(number) for number, _ in lines] == list(range(1, len(example.story) + 1))
        assert sorted(text for _, text in lines) == sorted(example.story)

    numbered, plain = evaluated(str(rl)).settings, evaluated(str(rl), number_lines=False).settings
    assert (numbered.number_lines, plain.number_lines) == (True, False)
    assert numbered.prompts_fingerprint != plain.prompts_fingerprint
    assert evaluated(str(rl), paradigm="system1").settings.number_lines
    settings = config(tmp_path / "plain", prompts_per_step=1, number_lines=False)
    dropped = TimeHCTrainer(sft, args=settings, train_dataset=EXAMPLES)
    assert not dropped.plan.prompter.number_lines


def test_evaluation_stops_at_the_templates_end_of_turn_as_training_does(tmp_path):
    """A base model, whose eos_token is another, and which says nothing but its template's end of turn."""
    tokenizer = tiny_tokenizer()
    end, tokenizer.eos_token = tokenizer.eos_token_id, "<|bos|>"
    folder = save_tiny_model(tmp_path / "model", eos_token_id=tokenizer.eos_token_id)
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.model.embed_tokens.weight.data[:, 0], model.lm_head.weight.data[end, 0] = 1, 10
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    assert rollouts(folder, tmp_path / "run")[0] == [[end]] * 8
    assert {(each.reply, each.finish_reason) for each in evaluated(folder).predictions} == {("", "stop")}


def test_with_longrope_a_reply_does_not_depend_on_its_batch(tmp_path):
    examples = [story(f"N{at}", rules="Go on. " * 2 * at) for at in range(8)]
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 16, "long_factor": [8.0] * 16, "rope_theta": 1e4}
    model = save_lively_model(tmp_path, "phi3", rope_parameters=rope, original_max_position_embeddings=150)
    alone, together = (evaluated(model, examples, system_prompt="", batch_size=size).predictions for size in (1, 16))
    assert together == alone


@pytest.mark.parametrize("model_type", ["mamba", "rwkv"])
def test_a_recurrent_model_is_evaluated(tmp_path, model_type):
    model = save_lively_model(tmp_path, model_type)
    alone, together = (evaluated(model, system_prompt="", batch_size=size).predictions for size in (1, 16))
    assert together == alone
