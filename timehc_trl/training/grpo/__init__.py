"""GRPO: examples → rollouts → judgements → `Step` → advantages → TRL's loss."""
