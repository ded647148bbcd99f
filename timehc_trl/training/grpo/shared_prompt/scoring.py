"""Log-probabilities of replies from one packed pass through TRL's fused head."""

from typing import Any

import torch

from timehc_trl.sampling.shared_prompt.attention import packed_inputs
from timehc_trl.sampling.shared_prompt.tree import PrefixTree

_IGNORED = -100


def score_replies(
    model: Any, backbone: Any, input_ids: torch.Tensor, attention_mask: torch.Tensor, reply_width: int
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Log-probabilities and entropies of the last `reply_width` columns, zero where the mask is.

    `model` is called exactly once, whatever the rows hold, which keeps sharded ranks in step.
    `backbone` is the module inside it that gives the hidden states.
    """
    device, present = input_ids.device, attention_mask.bool()
    scored = present[:, -reply_width:]
    rows = [ids[mask].tolist() for ids, mask in zip(input_ids.cpu(), present.cpu(), strict=True)]
    replies = [(row, length) for row, length in zip(rows, scored.sum(dim=1).tolist(), strict=True) if length]
    # A row's last token predicts nothing, and a row without a reply needs no prompt.
    tree = PrefixTree([row[:-1] for row, _ in replies] or [rows[0][:1]], device)

    # Slot 0 is never scored. It is what masked columns read, and it keeps a batch without replies in the graph.
    slot_of = {(0, _IGNORED): 0}
    slots = [
        slot_of.setdefault((path[at - 1], row[at]), len(slot_of))
        for (row, length), path in zip(replies, tree.paths, strict=False)
        for at in range(len(row) - length, len(row))
    ]
    places, labels = torch.tensor(list(slot_of), device=device).unbind(dim=1)

    def keep_scored_places(_module: Any, _args: Any, output: Any) -> Any:
        output.last_hidden_state = output.last_hidden_state[:, places]
        return output

    with backbone.register_forward_hook(keep_scored_places):
        outputs = model(
            **packed_inputs(tree.tokens, tree.positions, tree), shift_labels=labels[None], fused_lm_head=True
        )
    index = torch.zeros_like(scored, dtype=torch.long)
    index[scored] = torch.tensor(slots, dtype=torch.long, device=device)
    return outputs.log_probs[0][index], None if outputs.entropy is None else outputs.entropy[0][index]
