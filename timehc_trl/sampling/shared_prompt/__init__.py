"""Passes that compute each distinct prefix once, for evaluation and for training."""
