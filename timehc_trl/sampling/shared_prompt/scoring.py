"""Log-probabilities of padded rows from one packed pass through TRL's fused head."""

from collections.abc import Callable
from typing import Any

import torch

from timehc_trl.sampling.shared_prompt.attention import packed_inputs
from timehc_trl.sampling.shared_prompt.tree import PrefixTree

NO_LABEL = -100


def score_rows(
    model: Callable[..., Any],
    input_ids: torch.Tensor,
    attention_mask: torch.Tensor,
    scored: torch.Tensor,
    merge_equal: bool = True,
) -> tuple[Any, torch.Tensor]:
    """The fused head's outputs for the tokens that `scored` marks, and an index into them, shaped like `scored`.

    `outputs.log_probs[0][index]` is zero where `scored` is False. With `merge_equal`, a token that several rows have
    after the same prefix is scored once. Without it the outputs hold each row's tokens, and so can be summed.

    `model` has had `enable_shared_prompts`. It is called exactly once, whatever the rows hold, which keeps sharded
    processes in step.
    """
    device, present = input_ids.device, attention_mask.bool().cpu()
    rows = [ids[mask].tolist() for ids, mask in zip(input_ids.cpu(), present, strict=True)]
    columns = [marks[mask].nonzero()[:, 0].tolist() for marks, mask in zip(scored.cpu(), present, strict=True)]
    wanted = [(row, row_columns) for row, row_columns in zip(rows, columns, strict=True) if row_columns]
    # A row's last scored token predicts nothing, and a row without any needs no prompt.
    tree = PrefixTree([row[: row_columns[-1]] for row, row_columns in wanted] or [rows[0][:1]], device)

    # Slot 0 has no label. It is what unscored columns read, and it keeps a batch without replies in the graph.
    slots = [(0, NO_LABEL)]
    slot_of: dict[tuple[int, int], int] = {}
    slot_numbers = []
    for (row, row_columns), path in zip(wanted, tree.paths, strict=False):
        for column in row_columns:
            slot = (path[column - 1], row[column])
            if not merge_equal or slot not in slot_of:
                slot_of[slot] = len(slots)
                slots.append(slot)
            slot_numbers.append(slot_of[slot])
    places, labels = torch.tensor(slots, device=device).unbind(dim=1)

    outputs = model(
        **packed_inputs(tree.tokens, tree.positions, tree),
        timehc_scored_places=places,
        shift_labels=labels[None],
        fused_lm_head=True,
    )
    index = torch.zeros_like(scored, dtype=torch.long)
    index[scored] = torch.tensor(slot_numbers, dtype=torch.long, device=device)
    return outputs, index
