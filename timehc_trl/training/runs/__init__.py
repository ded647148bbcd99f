"""A run's folder: its record, its log, its checkpoints, and the guard against divergence."""
