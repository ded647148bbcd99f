from itertools import combinations_with_replacement

import pytest
import torch

from tests.training.scripting import RIGHT, SLOPPY_RIGHT, SLOPPY_WRONG, WRONG, Script, config, group, story
from timehc_trl import TimeHCTrainer

MAKE_UPS = [list(each) for each in combinations_with_replacement([RIGHT, SLOPPY_RIGHT, WRONG, SLOPPY_WRONG], 8)]


def step(model, folder, twin_right, **settings):
    """One scored batch of all 165 make-ups of a group, without a forward pass."""
    script = Script([(story(f"N{at}."), replies, group(twin_right)) for at, replies in enumerate(MAKE_UPS)])
    args = config(folder, prompts_per_step=len(MAKE_UPS), beta=0.0, system_prompt="", **settings)
    trainer = TimeHCTrainer(model, args=args, train_dataset=script.examples)
    trainer.model.train()
    with script.playing():
        batch = trainer._generate_and_score_completions([row for row in trainer.train_dataset for _ in range(8)])
    return batch["advantages"], {name: values[0] for name, values in trainer._metrics["train"].items()}


@pytest.mark.parametrize(
    ("settings", "twins_needed"),
    [
        ({}, 119),
        ({"scale_rewards": "none"}, 147),
        ({"scale_rewards": "batch"}, 147),
        ({"scale_rewards": "batch", "temporal_mu": 1.0}, 156),
        ({"multi_objective_aggregation": "normalize_then_sum"}, 147),
        *(
            ({"temporal_mode": "advantage", "temporal_mu": 1.0, "scale_rewards": each}, 147)
            for each in ("group", "batch", "none")
        ),
    ],
    ids=str,
)
def test_when_needed_gives_the_advantages_of_always_for_all_165_make_ups(tiny_model, tmp_path, settings, twins_needed):
    assert len(MAKE_UPS) == 165
    scale = {name: value for name, value in settings.items() if not name.startswith("temporal")}
    unpaid, _ = step(tiny_model, tmp_path, 0, paradigm="hc", **scale)
    # A twin that is always wrong opens every gate that can open, and one that is always right shuts what can shut.
    for twin_right in (0, 8):
        always, logged = step(tiny_model, tmp_path, twin_right, **settings)
        needed, needed_log = step(tiny_model, tmp_path, twin_right, twins="when_needed", **settings)
        torch.testing.assert_close(needed, always, atol=1e-3, rtol=0)
        assert needed_log["temporal/twins_skipped"] == pytest.approx(1 - twins_needed / 165)
        assert logged["temporal/advantage_shift"] == pytest.approx((always - unpaid).abs().max().item(), abs=1e-3)
