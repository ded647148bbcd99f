from tests.training.commands import workspace  # noqa: F401
