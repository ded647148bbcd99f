"""GRPO with twins, SFT, teacher traces, run folders and model cards."""
