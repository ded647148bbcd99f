import pytest
import torch
from transformers import AutoModelForCausalLM

from tests.tiny import CHATML_TEMPLATE, PREFILLING_TEMPLATE, tiny_tokenizer
from tests.training.scripting import (
    RIGHT,
    WRONG,
    Gradients,
    Script,
    config,
    relative_error,
    steps_seen,
    story,
    trained_advantages,
)
from timehc_trl import InputError, Step, TimeHCTrainer
from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.task.judging import Judgement
from timehc_trl.task.modes import DELIBERATE, MODES, SURFACE
from timehc_trl.training.grpo.options.mode_choice import choice_weights, opening_tokens
from timehc_trl.training.grpo.planning import plan_grpo

THOUGHT, GLANCE = DELIBERATE.write("box", "So it moved."), SURFACE.write("jar", "So.")
TRAINED = {"mode_choice": "trained", "prompts_per_step": 1, "max_completion_length": 64}


def trainer_for(model, folder, callbacks=None, tokenizer=None, **settings):
    args = config(folder, **TRAINED | settings)
    return TimeHCTrainer(model, None, args, [story("Ann")], processing_class=tokenizer, callbacks=callbacks)


def test_an_opening_ends_where_the_tags_part():
    codec, modes = ChatCodec(tiny_tokenizer()), list(MODES.values())
    assert [codec.tokenizer.decode(ids) for ids in opening_tokens(modes, codec)] == ["<answer", "<social", "<think"]
    codec.tokenizer.add_tokens(["<think>"])
    assert [len(ids) for ids in opening_tokens(modes, codec)] == [2, 2, 1]


@pytest.mark.parametrize("twins", ["always", "deferred"])
def test_stories_and_twins_start_in_every_mode_and_replies_compete_within_theirs(tiny_model, tmp_path, twins):
    sloppy = THOUGHT + " Done."
    with Script(
        [(story("Ann"), [RIGHT, WRONG, GLANCE, THOUGHT, sloppy], [WRONG, GLANCE, THOUGHT])]
    ).playing() as script:
        trainer = trainer_for(tiny_model, tmp_path, twins=twins, temporal_alpha=0.01, scale_rewards="none")
        found = trained_advantages(trainer)
    starts = [prompt.rpartition("<")[2] for call in script.calls for prompt in call]
    assert starts == (["answer"] * 3 + ["social"] * 2 + ["think"] * 3) * 2
    assert found == pytest.approx([1.17, -2.34, 1.17, 0, 0, 0.667, -1.333, 0.667], abs=1e-3)
    log = trainer.state.log_history[0]
    assert [log[f"modes/{name}/accuracy"] for name in MODES] == pytest.approx([2 / 3, 0, 1])
    assert log["temporal/twin_accuracy"] == 3 / 8


@pytest.mark.parametrize(("price", "expected"), [(0.0, [3.5, 0, 3.5]), (0.01, [3.6, 0, 2.6]), (0.1, [10, 5.5, 0])])
def test_an_opening_is_weighted_by_its_lead_over_the_worst_mode(tmp_path, price, expected):
    replies = [Judgement("wrong", None, None, tokens, "stop", "") for tokens in (0, 0, 10, 10, 100, 100)]
    rewards = {"accuracy": torch.tensor([[2, 2, -1.5, -1.5, 2, 2]])}
    step = Step([story("Ann")], [replies], rewards, [None], [[]], [name for name in MODES for _ in range(2)])
    assert choice_weights(step, config(tmp_path, token_price=price))[0, ::2].tolist() == pytest.approx(expected)


@pytest.mark.parametrize(
    "settings",
    [{}, {"share_prompt": False}, {"loss_type": "dapo", "per_device_train_batch_size": 2}, {"beta": 0.5}],
    ids=str,
)
def test_the_openings_gradient_is_its_weighted_log_probability_whatever_the_replys_length(
    tiny_model, tmp_path, settings
):
    gradients = Gradients()
    with Script([(story("Ann"), [WRONG, GLANCE, THOUGHT], None)]).playing() as script:
        options = {"paradigm": "hc", "token_price": 0.0, "choice_weight": 0.3, "max_grad_norm": 0.0}
        trainer = trainer_for(tiny_model, tmp_path, [gradients], **options, **settings)
        trainer.train()
    model = AutoModelForCausalLM.from_pretrained(tiny_model)
    ids = torch.tensor([trainer.processing_class.encode(script.calls[0][-1])])
    opening = model(ids).logits[0, -3:-1].log_softmax(-1)[range(2), ids[0, -2:]].sum()
    (-0.3 * 3.5 / 3 * opening).backward()
    assert relative_error(gradients.steps[0], torch.cat([each.grad.flatten() for each in model.parameters()])) < 1e-4
    assert trainer.state.log_history[0]["modes/deliberate/share"] == pytest.approx(opening.exp().item(), rel=1e-3)


def test_forced_tokens_are_not_in_the_denominator_of_dapo(tiny_model, tmp_path):
    """Both losses divide one sum: `dapo` by the tokens that the policy sampled, and `dr_grpo` by a constant."""
    gradients = {"dapo": Gradients(), "dr_grpo": Gradients()}
    for loss_type, recorder in gradients.items():
        options = {"paradigm": "hc", "choice_weight": 0.0, "max_grad_norm": 0.0, "loss_type": loss_type}
        with Script([(story("Ann"), [RIGHT, WRONG, GLANCE, THOUGHT], None)]).playing(), steps_seen() as steps:
            trainer = trainer_for(tiny_model, tmp_path / loss_type, [recorder], **options)
            trainer.train()
    sampled = sum(reply.tokens for reply in steps[0].replies[0]) - sum(map(len, trainer.mode_choice.openings))
    assert relative_error(gradients["dapo"].steps[0] * sampled, gradients["dr_grpo"].steps[0] * 8 * 64) < 1e-5


def test_an_opening_follows_the_channel_that_the_template_puts_before_a_reply(tiny_model, tmp_path):
    template = CHATML_TEMPLATE.replace(
        "{{ m.content }}", "{{ '<|bos|>final:' if m.role == 'assistant' }}{{ m.content }}"
    )
    trainer = trainer_for(tiny_model, tmp_path, tokenizer=tiny_tokenizer(template), max_completion_length=12)
    rollouts, _ = trainer.sampler.sample([story("Ann")])
    assert trainer.processing_class.decode(rollouts[0].completion.ids).startswith("<|bos|>final:<answer")
    assert rollouts[0].judgement.reply.startswith("<answer")


def test_a_forced_start_counts_towards_the_replys_limit(tiny_model, tmp_path):
    trainer = trainer_for(tiny_model, tmp_path, max_completion_length=5)
    with steps_seen() as steps:
        trainer.train()
    assert trainer.state.log_history[0]["completions/max_length"] == 5
    assert [reply.reply[:6] for reply in steps[0].replies[0][2:6]] == ["<answe", "<socia", "<socia", "<think"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"paradigm": "system2"}, "one mode"),
        ({"num_generations": 4}, "6 or more"),
        ({"use_vllm": True, "top_k": 5}, "forced token"),
        (
            {
                "use_vllm": True,
                "top_k": 0,
                "vllm_structured_outputs_regex": ".*",
                "vllm_importance_sampling_correction": False,
            },
            "structured output",
        ),
        ({"token_price": -1.0}, "at least 0"),
        ({"tokenizer": tiny_tokenizer(PREFILLING_TEMPLATE)}, "opens every reply"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_what_cannot_work_is_refused(tiny_model, tmp_path, settings, cause):
    settings = TRAINED | settings
    tokenizer = settings.pop("tokenizer", None)
    with pytest.raises(InputError, match=cause):
        plan_grpo(tiny_model, config(tmp_path, **settings), [story("Ann")], tokenizer=tokenizer)
