"""The dropout that TRL's `disable_dropout` misses."""

from collections.abc import Iterable

import torch

_NOISE = ("dropout", "dropout_p", "dropout_prob", "dropout_rate", "pdrop", "layerdrop", "jitter_noise")


def disable_dropout_rates(models: Iterable[torch.nn.Module]) -> None:
    """TRL zeroes `nn.Dropout` modules. Attention, in most models, keeps its rate as a plain number.

    The configs stay as they are, so a saved model has the dropout that it came with.
    """
    for model in models:
        for module in model.modules():
            for name, value in vars(module).items():
                if isinstance(value, float) and name.endswith(_NOISE):
                    setattr(module, name, 0.0)
