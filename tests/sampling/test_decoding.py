"""Our `generate` against transformers' own."""

import random
from collections import Counter

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig, logging
from transformers.testing_utils import CaptureLogger

from tests.sampling.lively import save_lively_model
from tests.tiny import save_tiny_model
from timehc_trl.sampling.precision import has_native_bf16, packed_copy
from timehc_trl.sampling.shared_prompt.attention import MODEL_TYPES, layout_attention
from timehc_trl.sampling.shared_prompt.decoding import generate
from timehc_trl.sampling.shared_prompt.live_rows import LiveRows

STORY = list(range(10, 22))
PROMPTS = [[9, 8, 7, 30], [9, 8, 7, 20, 21, 22, 23], [40], [*STORY, 50, 51], [*STORY, 52], STORY]
ENDS = list(range(100, 140))
SAMPLING = {"do_sample": True, "top_k": 3, "max_new_tokens": 40, "eos_token_id": ENDS, "pad_token_id": 0}


def lively(folder, model_type="qwen2"):
    sizes = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16, "sliding_window": None}
    return AutoModelForCausalLM.from_pretrained(save_lively_model(folder, model_type, **sizes))


def recorder():
    logits = []
    return logits, lambda _ids, scores: logits.append(scores.clone()) or scores


def stock(model, prompts, **settings):
    """The replies, and the logits that each token was chosen from, by row and step."""
    width, (logits, record) = max(map(len, prompts)), recorder()
    ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
    torch.manual_seed(0)
    rows = model.generate(ids, attention_mask=ids != 0, logits_processor=[record], **settings)[:, width:].tolist()
    ends = [next((place + 1 for place, token in enumerate(row) if token in ENDS), None) for row in rows]
    return [row[:end] for row, end in zip(rows, ends, strict=True)], torch.stack(logits, dim=1)


def ours(model, prompts, shared=True, dtype=None, **settings):
    logits, record = recorder()
    torch.manual_seed(0)
    config = GenerationConfig(**settings)
    replies = generate(model, prompts, config, shared=shared, dtype=dtype, logits_processor=record)
    return replies, torch.stack(logits, dim=1)


def tokens_computed(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel()))
    return counts


@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_the_shared_loop_gives_the_stock_draws_and_logits_for_fewer_tokens(tmp_path, model_type):
    model, prompts = lively(tmp_path, model_type), random.Random(model_type).sample(PROMPTS * 4, k=22)
    stock_replies, stock_logits = stock(model, prompts, **SAMPLING)
    stock_state, tokens = torch.get_rng_state(), tokens_computed(model)
    replies, logits = ours(model, prompts, **SAMPLING)
    assert replies == stock_replies
    assert torch.equal(torch.get_rng_state(), stock_state)
    for row, reply in enumerate(replies):
        torch.testing.assert_close(logits[row, : len(reply)], stock_logits[row, : len(reply)], atol=5e-4, rtol=1e-3)
    texts = [[*prompt, -1, *reply[:-1]] for prompt, reply in zip(prompts, replies, strict=True)]
    steps = {tuple(text[:end]) for text in texts for end in range(text.index(-1) + 2, len(text) + 1)}
    assert (tokens[0], sum(tokens[1:])) == (24, len(steps))


@pytest.mark.parametrize("mixed", [True, False])
def test_in_bf16_the_shared_loop_is_as_close_to_fp32_as_a_plain_pass_is(tmp_path, mixed):
    exact, rounded = lively(tmp_path).bfloat16().float(), lively(tmp_path).bfloat16()
    prompts = PROMPTS * 3
    replies, logits = ours(exact if mixed else rounded, prompts, dtype=torch.bfloat16 if mixed else None, **SAMPLING)
    assert len(set(map(len, replies))) > 3
    our_errors, plain_errors = [], []
    for row, (prompt, reply) in enumerate(zip(prompts, replies, strict=True)):
        text = torch.tensor([prompt + reply[:-1]])
        wanted, plain = (model(text).logits[0, -len(reply) :].detach() for model in (exact, rounded))
        our_errors.append(logits[row, : len(reply)] - wanted)
        plain_errors.append(plain - wanted)
    assert torch.cat(our_errors).norm() < 1.5 * torch.cat(plain_errors).norm()


def test_keys_that_are_repeated_for_a_slower_gpu_give_the_same_logits(tmp_path, monkeypatch):
    model = lively(tmp_path)
    monkeypatch.setattr("timehc_trl.sampling.shared_prompt.tree.kernel_groups_heads", lambda *_, **__: False)
    logits = [decode(model, PROMPTS, max_new_tokens=1)[1] for decode in (ours, stock)]
    torch.testing.assert_close(*logits, atol=5e-4, rtol=1e-3)


def test_questions_about_a_story_hold_its_keys_once_and_give_them_back_when_they_end(tmp_path):
    model, batch = lively(tmp_path), LiveRows([[*STORY, 50, 51], [*STORY, 52], [40, 41]], torch.device("cpu"))

    def stored():
        return {(values.size(0), values.size(2)) for _, values in batch._prompt_stores.values()}

    with layout_attention(model), torch.no_grad():
        model(**batch.prompt_inputs())
        assert stored() == {(2, len(STORY) + 3)}
        model(**batch.step_inputs({2: 60}))
        assert stored() == {(1, 2)}


@pytest.mark.parametrize("shared", [True, False])
def test_only_the_given_config_counts_and_a_reply_ends_at_its_stop_string(tmp_path, shared):
    model, tokenizer = lively(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    whole, _ = ours(model, PROMPTS, shared, max_new_tokens=12)
    assert {len(reply) for reply in whole} == {12}
    model.generation_config.update(repetition_penalty=9.0, do_sample=True, num_beams=2, eos_token_id=whole[0][0])
    place = next(place for place, token in enumerate(whole[1]) if tokenizer.decode([token]).strip().isalpha())
    stop = tokenizer.decode(whole[1][place : place + 1])
    config = GenerationConfig(max_new_tokens=12, stop_strings=[stop], pad_token_id=whole[0][1])
    replies = generate(model, PROMPTS, config, shared=shared, tokenizer=tokenizer)
    assert replies[1] == whole[1][: place + 1]
    for reply, unstopped in zip(replies, whole, strict=True):
        assert reply == unstopped[: len(reply) if stop in tokenizer.decode(reply) else None]


def test_a_greedy_config_draws_no_warning_about_sampling(tmp_path):
    model = lively(tmp_path)
    model.generation_config.update(do_sample=True, temperature=0.7, top_k=20, top_p=0.8, max_length=4096)
    logger = logging.get_logger("transformers.generation")
    logger.warning_once.cache_clear()
    with CaptureLogger(logger) as captured:
        ours(model, PROMPTS, max_new_tokens=2)
    assert captured.out == ""


def with_large_vocabulary(folder):
    model = lively(folder)
    model.resize_token_embeddings(5000, mean_resizing=False)
    return model


def test_a_large_vocabulary_is_sampled_by_its_probabilities_whenever_other_rows_end(tmp_path):
    model, chances = with_large_vocabulary(tmp_path), {0: 0.1, 7: 0.6, 2500: 0.05, 4999: 0.25}
    logits = torch.full((5000,), -torch.inf)
    logits[list(chances)] = torch.tensor(list(chances.values())).log()

    def replies(**settings):
        torch.manual_seed(0)
        config = GenerationConfig(do_sample=True, max_new_tokens=40, pad_token_id=1, **settings)
        return generate(
            model, PROMPTS * 20, config, shared=True, logits_processor=lambda _, scores: logits.expand_as(scores)
        )

    whole = replies()
    counts = Counter(token for reply in whole for token in reply)
    assert {token: count / counts.total() for token, count in counts.items()} == pytest.approx(chances, abs=0.02)
    assert len(set(map(tuple, whole))) == len(whole)
    assert replies(eos_token_id=2500) == [reply[: reply.index(2500) + 1 if 2500 in reply else None] for reply in whole]


@pytest.mark.parametrize("load", [lively, with_large_vocabulary])
def test_logits_that_are_not_numbers_stop_generation(tmp_path, load):
    model = load(tmp_path)
    model.lm_head.weight.data[5] = torch.nan
    with pytest.raises(RuntimeError, match="probability tensor"):
        ours(model, PROMPTS, do_sample=True, max_new_tokens=2)


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules="all-linear", init_lora_weights=False)])
def test_mixed_precision_casts_a_weight_once_and_leaves_the_fp32_weights(tiny_model, shared, adapter):
    plain = AutoModelForCausalLM.from_pretrained(tiny_model)
    model = get_peft_model(plain, adapter) if adapter else plain
    # Forced tokens, since rounding would tip a near tie.
    settings = {"max_new_tokens": 5, "sequence_bias": [[[50], 100.0]]}
    with torch.autocast("cpu", torch.bfloat16):
        _, wanted = stock(plain, PROMPTS, **settings)
    with torch.profiler.profile(record_shapes=True) as profile:
        _, logits = ours(model, PROMPTS, shared, torch.bfloat16, **settings)
    casts = [event.input_shapes[0] for event in profile.events() if event.name == "aten::_to_copy"]
    assert casts.count(list(plain.lm_head.weight.shape)) == 1
    assert torch.equal(logits[..., 51:], logits[..., 51:].bfloat16().float())
    assert (logits - wanted).norm() < (0.02 if shared else 1e-9) * wanted[..., 51:].norm()
    assert {weight.dtype for weight in model.parameters()} == {torch.float32}


@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules="all-linear", init_lora_weights=False)])
def test_a_wide_model_gives_the_stock_logits_from_its_packed_weights(tmp_path, adapter):
    model = AutoModelForCausalLM.from_pretrained(
        save_tiny_model(tmp_path, hidden_size=512, num_attention_heads=8, num_hidden_layers=1)
    )
    if packed_copy(model) is model:
        pytest.skip("this CPU has no kernel to pack for")
    tuned = get_peft_model(model, adapter) if adapter else model
    settings = {"max_new_tokens": 36, "do_sample": True, "pad_token_id": 0, "suppress_tokens": [*ENDS, 0, 2]}
    stock_replies, stock_logits = stock(model, PROMPTS, top_k=0, **settings)
    unpacked_passes = []
    model.lm_head.register_forward_hook(lambda *_: unpacked_passes.append(1))
    replies, logits = ours(tuned, PROMPTS, **settings)
    assert len(unpacked_passes) < 36
    assert replies == stock_replies
    torch.testing.assert_close(logits, stock_logits, atol=1e-4, rtol=1e-4)


@pytest.mark.skipif(not has_native_bf16("cpu"), reason="this CPU has no bf16 kernel to pack for")
@pytest.mark.parametrize("mixed", [True, False])
@pytest.mark.parametrize("adapter", [None, LoraConfig(target_modules="all-linear", init_lora_weights=False)])
def test_packed_bf16_weights_give_the_logits_of_plain_ones(tmp_path, monkeypatch, mixed, adapter):
    folder = save_tiny_model(tmp_path, hidden_size=512, num_attention_heads=8, num_hidden_layers=1)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32 if mixed else torch.bfloat16)
    model = get_peft_model(model, adapter) if adapter else model
    settings = {"dtype": torch.bfloat16 if mixed else None, "max_new_tokens": 36, "sequence_bias": [[[50], 100.0]]}
    with torch.profiler.profile() as profile:
        _, logits = ours(model, PROMPTS, **settings)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    monkeypatch.setattr("timehc_trl.sampling.shared_prompt.decoding.packed_copy", lambda model: model)
    _, wanted = ours(model, PROMPTS, **settings)
    assert (logits - wanted)[..., 51:].norm() < 0.01 * wanted[..., 51:].norm()
