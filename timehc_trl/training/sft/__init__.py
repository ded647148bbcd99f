"""The SFT baselines and the format warm-up, on TRL's `SFTTrainer`."""

# Stored checkpoints name the config's class by this path.
from timehc_trl.training.sft.config import TimeHCSFTConfig
from timehc_trl.training.sft.trainer import TimeHCSFTTrainer, plan_sft

__all__ = ["TimeHCSFTConfig", "TimeHCSFTTrainer", "plan_sft"]
