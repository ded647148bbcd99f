"""TimeHC-RL, its baselines and its evaluation, on TRL."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `timehc --help` and the data commands need no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
