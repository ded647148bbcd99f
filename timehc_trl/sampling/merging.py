"""An adapter folded into its base, as one model that any server can load."""

from pathlib import Path

from timehc_trl.sampling.chat_codec import ChatCodec
from timehc_trl.sampling.checkpoint import Checkpoint
from timehc_trl.task.prompts import PROMPT_FILE


def save_merged(checkpoint: Checkpoint, folder: Path) -> None:
    """Write the model and its tokenizer. The weights are float32, since 16 bits would round small updates away.

    A QLoRA adapter is added to the values that its base had in 4 or 8 bits, which are what it was trained to correct.
    """
    codec = ChatCodec.of(checkpoint)
    model = checkpoint.load_model({"dtype": "float32"}, dequantize=True, torch_device="cpu")
    merged = model.merge_and_unload(safe_merge=True)
    if checkpoint.adapter and (checkpoint.adapter / PROMPT_FILE).is_file():
        # An adapter's folder has no generation config, and its base may not stop where the adapter was taught to.
        merged.generation_config.eos_token_id = sorted(codec.end_ids)
    merged.save_pretrained(folder)
    codec.tokenizer.save_pretrained(folder)
