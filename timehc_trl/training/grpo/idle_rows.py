"""Without a KL term, a reply whose advantage is zero has no gradient, and is left out of the pass."""

import torch

from timehc_trl.training.grpo.shared_prompt.sharing import Batch


def without_idle_rows(batch: Batch, keep_one: bool) -> Batch:
    """Masks their tokens and keeps the rows, so the loss is divided as before. A forced opening has a loss of its own.

    With `keep_one`, a batch that is all idle keeps its shortest reply.
    """
    mask, trained = batch["completion_mask"], batch["advantages"] != 0
    if keep_one and not trained.any():
        trained[mask.sum(dim=1).argmin()] = True
    forced = 1 - batch.get("tool_mask", torch.ones_like(mask))
    return batch | {"completion_mask": mask * (trained[:, None] | forced.bool())}
