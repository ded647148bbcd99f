"""How much of the vocabulary TRL's fused head scores at once."""

from contextlib import AbstractContextManager, nullcontext

import torch
from trl.trainer import utils

from timehc_trl.replacing import replacing

_WORDS_IN_A_CPU_TILE = 512


def head_tiles_for(device: torch.device) -> AbstractContextManager[None]:
    """TRL's tile is sized for a GPU. A CPU passes over it about twenty times, so there it should fit in the cache."""
    if device.type != "cpu":
        return nullcontext()
    return replacing(utils, _CHUNKED_LOGPROB_CHUNK_SIZE=_WORDS_IN_A_CPU_TILE)
