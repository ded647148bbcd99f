import logging
import random

import pytest
import torch
from peft import LoraConfig
from transformers import AutoModelForCausalLM

from tests.tiny import save_tiny_model
from tests.training.scripting import RIGHT, SLOPPY_WRONG, WRONG, Gradients, Script, config, relative_error, story
from timehc_trl import TimeHCTrainer
from timehc_trl.sampling.shared_prompt import attention
from timehc_trl.sampling.shared_prompt.decoding import shared_decoding
from timehc_trl.sampling.shared_prompt.live_rows import LiveRows
from timehc_trl.sampling.shared_prompt.tree import PrefixTree

# Large weights make attention sharp, so that a wrong mask or position would show.
SHARP = {"initializer_range": 0.15, "num_attention_heads": 4, "num_key_value_heads": 2}
LONG = "<think>" + "It may be in the jar, or not. " * 20 + "</think>" + RIGHT
SCRIPT = [
    (story("Ann"), [RIGHT, RIGHT, WRONG, LONG], [WRONG]),
    (story("Bartholomew"), [SLOPPY_WRONG, RIGHT + " and more", RIGHT, ""], [RIGHT]),
    (story("Cy", story=["Cy had a pear."]), [WRONG, "<think>Hm.</think>" + RIGHT, WRONG, WRONG], None),
    (story("Dee"), [RIGHT, WRONG, SLOPPY_WRONG, LONG[:90]], [WRONG]),
]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    saved = {}

    def get(model_type):
        if model_type not in saved:
            plain = {"sliding_window": None} if model_type == "mistral" else {}
            saved[model_type] = save_tiny_model(tmp_path_factory.mktemp(model_type), model_type, **SHARP, **plain)
        return saved[model_type]

    return get


def run(model, folder, lora=False, **settings):
    gradients = Gradients()
    # Plain SGD and a strong KL term, so that the second step tests the reference pass too.
    defaults = {"prompts_per_step": 4, "num_generations": 4, "max_steps": 2, "optim": "sgd", "learning_rate": 0.02}
    args = config(folder, beta=0.5, max_grad_norm=0, **defaults | settings)
    adapter = LoraConfig(target_modules="all-linear", init_lora_weights=False) if lora else None
    script = Script(SCRIPT)
    trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples, peft_config=adapter, callbacks=[gradients])
    with script.playing():
        trainer.train()
    return trainer, gradients.steps


def assert_same_update(model, folder, **settings):
    ours, our_gradients = run(model, folder / "on", **settings)
    stock, stock_gradients = run(model, folder / "off", share_prompt=False, **settings)
    assert ours.shares_prompt
    assert not stock.shares_prompt
    assert len(our_gradients) == ours.args.max_steps
    for step, pair in enumerate(zip(our_gradients, stock_gradients, strict=True)):
        assert relative_error(*pair) <= 1e-4
        assert ours.state.log_history[step]["loss"] == pytest.approx(
            stock.state.log_history[step]["loss"], rel=1e-4, abs=1e-6
        )


@pytest.mark.parametrize("model_type", attention.MODEL_TYPES)
def test_every_trusted_architecture_gets_the_stock_update(models, tmp_path, model_type):
    assert_same_update(models(model_type), tmp_path, per_device_train_batch_size=8, max_steps=1)


@pytest.mark.parametrize("model_type", ["llama", "qwen2"])
@pytest.mark.parametrize(
    "settings",
    [
        {"per_device_train_batch_size": 16, "lora": True},
        {"per_device_train_batch_size": 2, "gradient_checkpointing": True},
        {"num_iterations": 2, "temperature": 0.7},
    ],
    ids=["lora, several groups", "checkpointing, split groups", "two iterations"],
)
def test_loss_and_gradients_equal_the_stock_paths(models, tmp_path, model_type, settings):
    assert_same_update(models(model_type), tmp_path, **settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": True}, "lora": True},
        {"prompts_per_step": 2, "steps_per_generation": 4},
        {"loss_type": "bnpo", "entropy_coef": 0.1},
        {"loss_type": "dapo", "pad_to_multiple_of": 16, "importance_sampling_level": "token"},
    ],
    ids=["reentrant", "two steps a generation", "per micro-batch loss", "padded"],
)
def test_other_trl_options_keep_the_update(models, tmp_path, settings):
    assert_same_update(models("qwen2"), tmp_path, **settings)


def test_mixed_precision_keeps_the_update_within_its_rounding(tiny_model, tmp_path):
    ours, stock = (run(tiny_model, tmp_path / str(on), bf16=True, share_prompt=on, max_steps=1) for on in (True, False))
    assert relative_error(ours[1][0], stock[1][0]) < 0.02


def test_micro_batches_hold_whole_groups(models, tmp_path):
    trainer, _ = run(models("qwen2"), tmp_path, max_steps=1)
    assert [len(batch["prompt_ids"].unique(dim=0)) for batch in trainer._buffered_inputs] == [1, 1, 1, 1]


def test_a_batch_whose_replies_are_all_masked_still_runs_backward(tiny_model, tmp_path):
    gradients = Gradients()
    args = config(tmp_path, prompts_per_step=1, max_completion_length=2, mask_truncated_completions=True)
    TimeHCTrainer(tiny_model, args=args, train_dataset=[story("Ann")], callbacks=[gradients]).train()
    assert gradients.steps[0].count_nonzero() == 0


@pytest.mark.parametrize(
    ("model_type", "model_config", "loading", "reason"),
    [
        ("mistral", {"sliding_window": 16}, {}, "sliding-window"),
        ("qwen2", {"use_sliding_window": True, "max_window_layers": 1}, {}, "sliding-window"),
        ("gpt_neox", {}, {}, "tested only on"),
        ("qwen2", {}, {"attn_implementation": "eager"}, "eager, not sdpa"),
    ],
)
def test_other_models_take_the_stock_path_and_say_so_once(tmp_path, caplog, model_type, model_config, loading, reason):
    model = save_tiny_model(tmp_path / "model", model_type, **model_config)
    with caplog.at_level(logging.WARNING):
        trainer, gradients = run(model, tmp_path / "run", model_init_kwargs=loading, max_steps=1)
    assert not trainer.shares_prompt
    assert caplog.text.count("share_prompt is off") == 1
    assert reason in caplog.text
    assert gradients[0].norm() > 0


def test_an_ordinary_kernel_cannot_run_a_packed_pass(models):
    model = AutoModelForCausalLM.from_pretrained(models("llama"))
    tree = PrefixTree([[5, 6, 7], [5, 6, 8]], torch.device("cpu"))
    with pytest.raises(RuntimeError):
        model(**attention.packed_inputs(tree.tokens, tree.positions, tree))


@pytest.mark.parametrize("seed", range(20))
def test_the_tree_holds_each_prefix_exactly_once(seed):
    draw = random.Random(seed)
    rows = [draw.choices(range(2), k=draw.randint(1, 6)) for _ in range(draw.randint(1, 12))]
    tree = PrefixTree(rows, torch.device("cpu"))
    assert [tree.tokens[path].tolist() for path in tree.paths] == rows
    assert [tree.positions[path].tolist() for path in tree.paths] == [list(range(len(row))) for row in rows]
    assert len(tree.tokens) == len({tuple(row[: end + 1]) for row in rows for end in range(len(row))})


@pytest.mark.parametrize("seed", range(20))
def test_each_token_attends_to_its_own_row_and_to_no_other(seed):
    draw = random.Random(seed)
    prompts = [[7] * draw.randint(0, 9) + draw.choices(range(3), k=draw.randint(1, 30)) for _ in range(3)]
    rows = [prompt + draw.choices(range(3), k=draw.choice([0, 2, 5, 40])) for prompt in prompts for _ in range(8)]
    tree = PrefixTree(rows, torch.device("cpu"))
    packed = torch.randn(3, 1, 2, len(tree.tokens), 4, generator=torch.Generator().manual_seed(seed))
    output = tree.attend(torch.nn.Module(), *packed)
    for path in tree.paths:
        alone = torch.nn.functional.scaled_dot_product_attention(*packed[..., path, :], is_causal=True)
        torch.testing.assert_close(output[:, path], alone.transpose(1, 2))


@pytest.mark.parametrize(("reply_tokens", "calls"), [(12, 2), (2048, 8)])
def test_short_replies_share_an_attention_call_and_long_ones_need_no_mask(reply_tokens, calls):
    tree = PrefixTree([[9] * 200 + [reply] * reply_tokens for reply in range(8)], torch.device("cpu"))
    assert len(tree._masks) == calls
    assert sum(mask.numel() for mask in tree._masks if mask is not None) < 200**2


def generate(model, input_ids, **options):
    """The replies, and the logits that each of their tokens was chosen from."""
    logits = []

    def record(_ids, scores):
        logits.append(scores.clone())
        return scores

    torch.manual_seed(0)
    rows = model.generate(input_ids, attention_mask=input_ids != 0, logits_processor=[record], **options)
    return rows[:, input_ids.size(1) :], torch.stack(logits, dim=1)


def tokens_computed(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(lambda _, inputs, __: counts.append(inputs[0].numel()))
    return counts


PROMPTS = torch.tensor([[0, 0, 0, 9, 8, 7, 30], [9, 8, 7, 20, 21, 22, 23], [0, 0, 0, 0, 0, 0, 40]])
SAMPLING = {"do_sample": True, "top_k": 3, "max_new_tokens": 40, "eos_token_id": list(range(100, 130))}


@pytest.mark.parametrize("model_type", attention.MODEL_TYPES)
@pytest.mark.parametrize("rows", [[0] * 4 + [1] * 4 + [2] * 4, [0, 1, 1, 0, 1, 2, 1]], ids=["groups", "scattered"])
def test_generation_gives_the_stock_logits_for_fewer_tokens(models, model_type, rows):
    model = AutoModelForCausalLM.from_pretrained(models(model_type))
    stock_replies, stock_logits = generate(model, PROMPTS[rows], **SAMPLING)
    stock_state, tokens = torch.get_rng_state(), tokens_computed(model)
    model.config._attn_implementation = attention.ATTENTION
    with shared_decoding(model):
        replies, logits = generate(model, PROMPTS[rows], **SAMPLING)
    assert torch.equal(replies, stock_replies)
    assert torch.equal(torch.get_rng_state(), stock_state)
    torch.testing.assert_close(logits[replies != 0], stock_logits[replies != 0], atol=2e-4, rtol=1e-4)
    assert tokens[0] == 9
    assert sum(tokens[1:]) <= (replies[:, 1:] != 0).sum()


def test_a_row_that_is_stopped_costs_no_more_and_changes_no_other(models):
    model = AutoModelForCausalLM.from_pretrained(models("qwen2"), attn_implementation=attention.ATTENTION)
    prompts, seen = PROMPTS.repeat_interleave(4, dim=0), {}
    with shared_decoding(model):
        whole, _ = generate(model, prompts, **SAMPLING)
    lengths, tokens = (whole != 0).sum(dim=1), tokens_computed(model)
    first = int(lengths.min())
    # All that read the longest prompt, so that it is dropped too.
    with shared_decoding(model, lambda ended: seen.update(ended) or range(4, 8)):
        replies, _ = generate(model, prompts, **SAMPLING)
    assert lengths[4:8].max() > first
    whole[4:8, first:] = 0
    assert torch.equal(replies, whole[:, : replies.size(1)])
    assert max(tokens[first:]) <= 8
    assert all(seen[row] == whole[row, : lengths[row]].tolist() for row in (*range(4), *range(8, 12)))


def test_a_row_that_ends_gives_its_keys_back_and_so_does_its_prompt(models):
    model = AutoModelForCausalLM.from_pretrained(models("qwen2"), attn_implementation=attention.ATTENTION)
    batch = LiveRows(PROMPTS[[0, 0, 1, 1]], PROMPTS[[0, 0, 1, 1]] != 0)
    for live in ([0, 1, 2, 3], [0, 1, 2, 3], [1]):
        model(**batch.inputs(torch.arange(50, 54), live))
    assert {store.size(1) for store in batch._replies.values()} == {1}
    assert {(keys.size(0), keys.size(2)) for keys, _ in batch._prompts.values()} == {(1, 4)}


def test_logits_that_are_not_numbers_stop_generation(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model, attn_implementation=attention.ATTENTION)
    model.lm_head.weight.data[5] = torch.nan
    with shared_decoding(model), pytest.raises(RuntimeError, match="probability tensor"):
        generate(model, PROMPTS, do_sample=True, top_k=0, max_new_tokens=2)


@pytest.mark.parametrize("weights", [torch.float32, torch.bfloat16])
def test_generation_in_bf16_gives_the_stock_logits_within_its_rounding(tiny_model, weights):
    model = AutoModelForCausalLM.from_pretrained(tiny_model, dtype=weights)
    input_ids = torch.tensor([[0, 9, 8, 7]] * 2 + [[9, 8, 7, 20]] * 2)
    # Forced tokens, since rounding would tip a near tie.
    options = {"max_new_tokens": 5, "prefix_allowed_tokens_fn": lambda row, ids: [50 + row + len(ids)]}
    with torch.autocast("cpu", torch.bfloat16):
        _, stock = generate(model, input_ids, **options)
        model.config._attn_implementation = attention.ATTENTION
        with shared_decoding(model):
            _, ours = generate(model, input_ids, **options)
    assert relative_error(ours[ours.isfinite()], stock[stock.isfinite()]) < 0.02


def test_under_autocast_a_weight_is_cast_once_for_all_tokens(tiny_model):
    model = AutoModelForCausalLM.from_pretrained(tiny_model, attn_implementation=attention.ATTENTION)
    model.forward = torch.autocast("cpu", torch.bfloat16)(model.forward)  # As accelerate does.
    with shared_decoding(model), torch.profiler.profile(record_shapes=True) as profile:
        generate(model, PROMPTS, max_new_tokens=5, min_new_tokens=5)
    casts = [each.input_shapes[0] for each in profile.events() if each.name == "aten::_to_copy"]
    assert casts.count(list(model.lm_head.weight.shape)) == 1
