"""Stops a run whose loss or weights are no longer finite, before it saves them."""

from typing import Any

import torch
from accelerate.utils import gather_object
from transformers import TrainerCallback

from timehc_trl.errors import InputError


class DivergenceGuard(TrainerCallback):
    """transformers goes on, and logs the mean of the earlier losses in place of a NaN."""

    def __init__(self) -> None:
        self._losses: list[torch.Tensor] = []

    def watch(self, loss: torch.Tensor) -> torch.Tensor:
        self._losses.append(loss.detach())
        return loss

    def on_step_end(self, args: Any, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
        losses, self._losses = self._losses, []
        trained = [own_shard(parameter) for parameter in model.parameters() if parameter.requires_grad]
        # The norm also overflows for weights that are finite, but too large to compute with.
        norm = torch.nn.utils.get_total_norm(trained)
        finite = {"loss is": all(loss.isfinite().all() for loss in losses), "weights are": bool(norm.isfinite())}
        if found := gather_object([what for what, holds in finite.items() if not holds]):
            raise InputError(
                f"the {found[0]} not finite at step {state.global_step}, so training stopped and that step was not "
                f"saved. Lower learning_rate from {args.learning_rate:g}, check that every reward is finite, and "
                "prefer bf16 to fp16"
            )


def own_shard(parameter: Any) -> torch.Tensor:
    """This process's part, under ZeRO-3 or FSDP2."""
    shard = getattr(parameter, "ds_tensor", parameter).detach()
    return shard.to_local() if hasattr(shard, "to_local") else shard
