"""The model that is trained, resumed and scored is the one that the user named."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants, hf_hub_download, snapshot_download
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoTokenizer

from tests.hub.conftest import finished_run, hub  # noqa: F401
from tests.hub.stand_in import Repo
from tests.sampling.lively import save_adapter, save_lively_model
from tests.tiny import save_tiny_model, tiny_tokenizer
from tests.training.scripting import config, story, varied_reward
from timehc_trl import InputError, Mode, TimeHCSFTConfig, TimeHCSFTTrainer, TimeHCTrainer, evaluate_model, push_model
from timehc_trl.cli import main
from timehc_trl.data.writing import write_examples

EXAMPLES = [story(name) for name in ("Ann", "Bo", "Cy")]
QUICK = {"max_new_tokens": 6, "progress": False}


def grpo(model, folder, options=None, **settings):
    usual = {"prompts_per_step": 1, "num_generations": 4, "max_completion_length": 3, "learning_rate": 1e-2}
    return TimeHCTrainer(model, varied_reward, config(folder, **usual | settings), EXAMPLES, **options or {})


def sft(model, folder, peft_config=None, **settings):
    args = TimeHCSFTConfig(str(folder), max_steps=1, warmup_steps=0, use_cpu=True, save_strategy="no", **settings)
    trainer = TimeHCSFTTrainer(model, args, train_dataset=EXAMPLES, peft_config=peft_config)
    trainer.train()
    trainer.save_model()
    return trainer


def replies(model, **options):
    options |= {"backend": "transformers"} if isinstance(model, str | Path) else {}
    return [each.reply for each in evaluate_model(model, EXAMPLES, paradigm="hc", **QUICK, **options).predictions]


def weights(folder):
    (file,) = Path(folder).glob("*model.safetensors")
    return load_file(file)


def files_of(folder):
    return {file.name: file.read_bytes() for file in Path(folder).iterdir() if file.is_file()}


@pytest.mark.parametrize("kind", ["adapter", "experts"])
def test_a_resumed_run_equals_an_unbroken_one(tiny_model, tmp_path, kind):
    """A continued adapter has a copy of itself as reference. Experts are saved under other names than they have."""
    if kind == "adapter":
        save_adapter(tiny_model, start := tmp_path / "start")
        tiny_tokenizer().save_pretrained(start)
    else:
        start = save_tiny_model(tmp_path / "start", "mixtral", num_local_experts=2, num_experts_per_tok=1)
    for name in ("unbroken", "resumed"):
        if name == "resumed":
            shutil.copytree(tmp_path / "unbroken/checkpoint-1", tmp_path / "resumed/checkpoint-1")
        trainer = grpo(start, tmp_path / name, max_steps=2, save_strategy="steps", save_steps=1, beta=0.1)
        trainer.train(resume_from_checkpoint=True)
        trainer.save_model()
    torch.testing.assert_close(weights(tmp_path / "resumed"), weights(tmp_path / "unbroken"), rtol=0, atol=0)


def test_an_adapter_resumes_after_a_warm_up(tiny_model, tmp_path):
    write_examples(EXAMPLES, tmp_path / "data.jsonl")
    command = ["train", "grpo", "--model_name_or_path", tiny_model, "--dataset_name", str(tmp_path / "data.jsonl")]
    command += ["--output_dir", str(tmp_path / "run"), "--reward_funcs", "tests.training.scripting:varied_reward"]
    flags = "--use_peft --format_warmup_steps 1 --max_steps 2 --save_steps 1 --prompts_per_step 1 --use_cpu"
    flags += " --learning_rate 1e-2 --max_completion_length 3 --resume_from_checkpoint true --system_prompt Pick."
    main([*command, *flags.split()])
    unbroken = {name: each.clone() for name, each in weights(tmp_path / "run").items()}
    shutil.rmtree(tmp_path / "run/checkpoint-2")
    main([*command, *flags.split()])
    torch.testing.assert_close(weights(tmp_path / "run"), unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("make", [grpo, sft])
def test_a_frozen_adapter_is_refused(tiny_model, tmp_path, make):
    save_adapter(tiny_model, tmp_path / "adapter")
    frozen = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_model), tmp_path / "adapter")
    with pytest.raises(InputError, match="is_trainable=True"):
        make(frozen, tmp_path / "run")


def test_the_reference_of_a_loaded_model_is_that_model_and_not_its_folder(tiny_model, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    model.lm_head.weight.data *= 3
    trainer = grpo(model, tmp_path)
    trainer.train()
    assert trainer.state.log_history[0]["kl"] < 1e-9


@pytest.fixture(scope="module")
def multimodal(tmp_path_factory):
    folder, tokenizer = tmp_path_factory.mktemp("qwen3_5"), tiny_tokenizer()
    text = {"vocab_size": len(tokenizer), "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.3, "eos_token_id": 2}
    text |= {"layer_types": ["linear_attention", "full_attention"], "linear_num_key_heads": 1}
    text |= {"linear_num_value_heads": 1, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    torch.manual_seed(0)
    model = AutoModelForImageTextToText.from_config(
        AutoConfig.for_model("qwen3_5", text_config=text, vision_config=vision)
    )
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def test_an_adapter_on_a_multimodal_checkpoint_is_the_one_scored(multimodal, tmp_path):
    adapter = LoraConfig(target_modules=["down_proj"], init_lora_weights=False, task_type="CAUSAL_LM")
    trainer = sft(multimodal, tmp_path, adapter)
    wanted = replies(trainer.model, tokenizer=trainer.processing_class)
    assert replies(tmp_path) == wanted != replies(multimodal)


def test_an_adapter_made_on_the_text_model_alone_still_loads(multimodal, tmp_path):
    tuned = save_adapter(multimodal, tmp_path)
    assert replies(tmp_path) == replies(tuned, tokenizer=AutoTokenizer.from_pretrained(multimodal))


@pytest.mark.parametrize("kind", ["adapter", "model"])
@pytest.mark.parametrize("use", [replies, lambda folder: grpo(folder, folder / "run")], ids=["eval", "train"])
def test_weights_that_match_no_layer_are_an_error(tiny_model, tmp_path, kind, use):
    save_adapter(tiny_model, tmp_path) if kind == "adapter" else save_tiny_model(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    renamed = {name.replace("layers.1", "blocks.1"): each.clone() for name, each in weights(tmp_path).items()}
    save_file(renamed, next(tmp_path.glob("*model.safetensors")), {"format": "pt"})
    with pytest.raises(InputError, match=r"layers\.1"):
        use(tmp_path)


@pytest.fixture
def two_branches(hub, tmp_path):  # noqa: F811
    """ada/base, whose branch v1 holds other weights than its main. Returns v1's folder."""
    old = save_lively_model(tmp_path / "v1")
    branches = {"main": files_of(save_tiny_model(tmp_path / "main")), "v1": files_of(old)}
    hub.repos["model", "ada/base"] = Repo(branches=branches)
    return old


@pytest.mark.parametrize("as_first_released", [False, True])
def test_an_adapter_goes_back_on_the_revision_that_it_was_trained_on(two_branches, tmp_path, as_first_released):
    trainer = sft("ada/base", run := tmp_path / "run", LoraConfig(), model_init_kwargs={"revision": "v1"})
    stored = json.loads((run / "adapter_config.json").read_bytes())
    if as_first_released:
        (run / "adapter_config.json").write_text(json.dumps(stored | {"revision": None}))
    assert replies(run) == replies(trainer.model, tokenizer=trainer.processing_class) != replies("ada/base")
    assert stored["revision"] == "v1"


def test_an_adapters_own_branch_is_not_asked_of_its_base(two_branches, hub, tmp_path):  # noqa: F811
    base = AutoModelForCausalLM.from_pretrained("ada/base", revision="v1")
    get_peft_model(base, LoraConfig(), revision="v1").save_pretrained(tmp_path / "adapter")
    hub.repos["model", "ada/adapter"] = Repo(branches={"main": {}, "best": files_of(tmp_path / "adapter")})
    sft("ada/adapter", tmp_path / "run", model_init_kwargs={"revision": "best"})
    push_model(tmp_path / "run", "ada/merged", merge=True)
    assert not [request for request in hub.requests if "ada/base" in request and "best" in request]
    assert torch.equal(AutoModelForCausalLM.from_pretrained("ada/merged").lm_head.weight, base.lm_head.weight)


@pytest.mark.parametrize("trouble", ["offline", "refused"])
def test_a_prompt_that_cannot_be_fetched_is_not_taken_for_absent(hub, finished_run, monkeypatch, trouble):  # noqa: F811
    push_model(finished_run(paradigm="direct_sft"), "ada/direct")
    AutoModelForCausalLM.from_pretrained("ada/direct"), AutoTokenizer.from_pretrained("ada/direct")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", trouble == "offline")
    hub.failing = "timehc_prompt.json"
    with pytest.raises(InputError, match=r"timehc_prompt\.json.*--paradigm"):
        evaluate_model("ada/direct", EXAMPLES, backend="transformers", **QUICK)
    assert len(replies("ada/direct")) == 3


@pytest.mark.parametrize("fetched", ["whole", "by an evaluation"])
def test_offline_a_cache_that_knows_of_no_prompt_is_enough(hub, tiny_model, monkeypatch, fetched):  # noqa: F811
    hub.repos["model", "ada/plain"] = Repo(branches={"main": files_of(tiny_model) | {".gitattributes": b"*"}})
    snapshot_download("ada/plain") if fetched == "whole" else replies("ada/plain")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert evaluate_model("ada/plain", EXAMPLES, backend="transformers", **QUICK).settings.paradigm == "timehc"


def test_continuing_from_the_hub_keeps_the_earlier_runs_terms(hub, finished_run, tmp_path):  # noqa: F811
    push_model(finished_run(sources={"exploretom": 5, "tombench": 5}), "ada/first")
    sft("ada/first", tmp_path / "second")
    cards = (Path(hf_hub_download("ada/first", "README.md")), tmp_path / "second/README.md")
    first, second = ([line for line in each.read_text().splitlines() if "Non-commercial" in line] for each in cards)
    assert second == first != []


def test_a_model_loaded_in_bf16_trains_as_it_does_by_name(tiny_model, tmp_path):
    AutoModelForCausalLM.from_pretrained(tiny_model, dtype="bfloat16").save_pretrained(half := tmp_path / "half")
    tiny_tokenizer().save_pretrained(half)
    for name, model in (("named", half), ("loaded", AutoModelForCausalLM.from_pretrained(half, dtype="bfloat16"))):
        trainer = grpo(model, tmp_path / name, learning_rate=3e-7, max_steps=2)
        trainer.train()
        trainer.save_model()
    trained, start = weights(tmp_path / "loaded"), weights(half)
    torch.testing.assert_close(trained, weights(tmp_path / "named"), rtol=0, atol=0)
    assert (trained["lm_head.weight"] != start["lm_head.weight"].float()).float().mean() > 0.9


def test_an_adapter_loaded_in_bf16_is_trained_in_float32_on_its_base_as_it_is(tiny_model, tmp_path):
    base = AutoModelForCausalLM.from_pretrained(tiny_model, dtype="bfloat16")
    model = grpo(get_peft_model(base, LoraConfig(), autocast_adapter_dtype=False), tmp_path).model
    assert {weight.dtype for weight in model.parameters() if weight.requires_grad} == {torch.float32}
    assert model.get_input_embeddings().weight.dtype == torch.bfloat16


@pytest.mark.parametrize("passed_as", ["folder", "object"])
def test_training_on_keeps_a_models_own_modes_and_prompt(tiny_model, tmp_path, passed_as):
    own = {"modes": ["intuitive", Mode("hunch", "hunch", "Guess")], "system_prompt": "Pick."}
    first = sft(tiny_model, tmp_path / "start", paradigm="hc", format_only=True, **own)
    start = tmp_path / "start" if passed_as == "folder" else first.model
    second = grpo(start, tmp_path / "run", system_prompt=None)
    assert (second.plan.prompter.paradigm.modes, second.plan.prompter.system_prompt) == (
        ("intuitive", "hunch"),
        "Pick.",
    )
    assert second.plan.record["earlier_data"] == [first.plan.record["data"]]
    chosen = grpo(tmp_path / "start", tmp_path / "run", system_prompt=None, modes=["intuitive", "deliberate"])
    assert chosen.plan.prompter.paradigm.modes == ("intuitive", "deliberate")
    assert chosen.plan.prompter.system_prompt != "Pick."


def test_a_trainers_model_is_prompted_as_it_was_taught(tiny_model, tmp_path):
    trainer = sft(tiny_model, tmp_path)
    scored = evaluate_model(trainer.model, EXAMPLES, tokenizer=trainer.processing_class, **QUICK)
    assert scored.settings.paradigm == "direct_sft"


def test_an_adapter_stays_on_its_commit_when_the_branch_moves_on(two_branches, hub, tmp_path):  # noqa: F811
    trainer = sft("ada/base", tmp_path / "run", LoraConfig())
    assert trainer.plan.record["hub_ids"] == {"ada/base": "ada/base"}
    wanted = replies(tmp_path / "run")
    hub.repos["model", "ada/base"].branches["main"] = files_of(two_branches)
    assert replies(tmp_path / "run") == wanted != replies("ada/base")
