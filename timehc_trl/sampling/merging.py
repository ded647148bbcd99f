"""An adapter folded into its base, as one model that any server can load."""

from pathlib import Path

from timehc_trl.sampling.checkpoint import Checkpoint


def save_merged(checkpoint: Checkpoint, folder: Path) -> None:
    """Write the weights and their config, in float32: 16 bits would round GRPO's small updates away."""
    model = checkpoint.load_model({"dtype": "float32"}, torch_device="cpu")
    model.merge_and_unload(safe_merge=True).save_pretrained(folder)
