from collections import Counter
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.sampling.lively import REQUESTS, generated, sampled, save_adapter, save_lively_model
from timehc_trl.errors import InputError
from timehc_trl.sampling.backends import load_sampler
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Completion, SamplingSettings
from timehc_trl.sampling.transformers_sampler import TransformersSampler, weights_fingerprint

GREEDY = SamplingSettings(max_new_tokens=8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_lively_model(tmp_path_factory.mktemp("lively"))


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)


def expected(model, tokenizer, requests=REQUESTS):
    ends = model.generation_config.eos_token_id
    replies = [generated(model, tokenizer, request, request.max_new_tokens or 8) for request in requests]
    return [
        [Completion(tokenizer.decode(ids[:-1]), len(ids), "stop")]
        if ids[-1] in (ends if isinstance(ends, list) else [ends])
        else [Completion(tokenizer.decode(ids), len(ids), "length")]
        for ids in replies
    ]


@pytest.mark.parametrize(
    ("model_type", "config"),
    [
        ("qwen2", {"num_attention_heads": 4, "num_key_value_heads": 2}),
        ("mistral", {"sliding_window": 12}),
        ("gpt2", {}),
        ("mamba", {}),
        ("rwkv", {"num_hidden_layers": 2}),
    ],
)
def test_batches_with_a_shared_start_and_early_ends_match_plain_generate(tmp_path, model_type, config):
    model, tokenizer = load(save_lively_model(tmp_path, model_type, **config))
    model.generation_config.eos_token_id = [2, *(generated(model, tokenizer, REQUESTS[at], 2)[-1] for at in (3, 8))]
    requests = [replace(request, max_new_tokens=4 + at % 5) for at, request in enumerate(REQUESTS)]
    wanted = expected(model, tokenizer, requests)
    assert {each[0].finish_reason for each in wanted} == {"stop", "length"}
    assert sampled(TransformersSampler(model, tokenizer, batch_size=5), requests, GREEDY) == wanted


def test_nothing_is_inherited_from_the_generation_config(folder):
    model, tokenizer = load(folder)
    wanted = expected(model, tokenizer)
    model.generation_config.update(repetition_penalty=5.0, do_sample=True, temperature=3.0, suppress_tokens=[300])
    assert sampled(TransformersSampler(model, tokenizer), REQUESTS, GREEDY) == wanted


def test_a_sampled_reply_depends_on_its_seed_and_not_on_its_batch(folder):
    model, tokenizer = load(folder)
    settings, requests = replace(GREEDY, temperature=1.0), [replace(request, n=3) for request in REQUESTS]
    together = sampled(TransformersSampler(model, tokenizer, batch_size=7), requests, settings)
    assert sampled(TransformersSampler(model, tokenizer, batch_size=1), requests[4:6], settings) == together[4:6]
    assert all(len(set(votes)) == 3 for votes in together)
    assert sampled(TransformersSampler(model, tokenizer), requests[:1], replace(settings, seed=1)) != together[:1]


@pytest.mark.parametrize(("options", "kept"), [({}, 512), ({"top_k": 2}, 2), ({"top_p": 1e-6}, 1)])
def test_tokens_are_drawn_in_the_models_proportions(folder, options, kept):
    model, tokenizer = load(folder)
    inputs = tokenizer.apply_chat_template(REQUESTS[0].messages, add_generation_prompt=True, return_tensors="pt")
    logits, tokens = model(**inputs).logits[0, -1].detach().topk(min(kept, model.config.vocab_size))
    wanted = Counter()
    for token, share in zip(tokens.tolist(), (logits / 0.7).softmax(0).tolist(), strict=True):
        wanted[tokenizer.decode([token])] += share
    settings = SamplingSettings(max_new_tokens=1, temperature=0.7, **options)
    [replies] = sampled(TransformersSampler(model, tokenizer, 500), [replace(REQUESTS[0], n=2000)], settings)
    drawn = Counter(reply.text for reply in replies)
    assert len(drawn) <= kept
    assert max(abs(drawn[text] / 2000 - share) for text, share in wanted.items()) < 0.04


def test_a_model_in_training_is_left_as_it_was(folder):
    model, tokenizer = load(folder)
    wanted, before = expected(model, tokenizer), weights_fingerprint(model)
    model.gradient_checkpointing_enable()
    model.config.use_cache = False
    model.train()
    for index, result in TransformersSampler(model, tokenizer).sample(REQUESTS, GREEDY):
        assert result == wanted[index]
        assert torch.is_grad_enabled()
    assert model.training
    assert model.config._attn_implementation == "sdpa"
    assert weights_fingerprint(model) == before


def test_an_adapter_loads_on_its_base(folder, tmp_path):
    base, tokenizer = load(folder)
    tuned = save_adapter(folder, tmp_path)
    wanted = expected(tuned, tokenizer)
    assert wanted != expected(base, tokenizer)
    assert sampled(load_sampler(ModelSettings(str(tmp_path), "transformers")), REQUESTS, GREEDY) == wanted
    assert sampled(TransformersSampler(tuned, tokenizer), REQUESTS, GREEDY) == wanted


@pytest.mark.skipif(torch.accelerator.is_available(), reason="about the default on a CPU")
def test_a_bfloat16_checkpoint_runs_in_float32_on_a_cpu(folder, tmp_path):
    model, tokenizer = load(folder)
    model.bfloat16().save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    sampler = load_sampler(ModelSettings(str(tmp_path), "transformers"))
    sampler.prepare(REQUESTS, GREEDY)
    assert sampler.describe()["dtype"] == "float32"


def test_prompts_are_checked_before_the_weights_are_read(tmp_path):
    save_lively_model(tmp_path, max_position_embeddings=64)
    (tmp_path / "model.safetensors").write_bytes(b"half a download")
    sampler = load_sampler(ModelSettings(str(tmp_path), "transformers"))
    with pytest.raises(InputError, match="context of 64"):
        sampler.prepare(REQUESTS, replace(GREEDY, max_new_tokens=64))
    with pytest.raises(InputError, match="cannot load"):
        sampler.prepare(REQUESTS[:1], GREEDY)
