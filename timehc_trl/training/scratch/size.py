"""The size of a model from scratch."""

from dataclasses import dataclass

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_ranges

MOST_WEIGHTS, MOST_LAYERS = 500_000_000, 128


@dataclass(frozen=True)
class ModelSize:
    """Named as in `LlamaConfig`."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int

    def check(self) -> None:
        check_ranges(**vars(self))
        if self.num_hidden_layers > MOST_LAYERS:
            raise InputError(f"num_hidden_layers is {self.num_hidden_layers}; the limit is {MOST_LAYERS}")
        in_a_layer = self.hidden_size * (4 * self.hidden_size + 3 * self.intermediate_size)
        if in_a_layer * self.num_hidden_layers > MOST_WEIGHTS:
            raise InputError(
                f"the layers would hold more than the limit of {MOST_WEIGHTS:,} weights;"
                " lower hidden_size, intermediate_size or num_hidden_layers"
            )
        if self.hidden_size % (2 * self.num_attention_heads):
            raise InputError(
                f"hidden_size is {self.hidden_size}; it must be a multiple of {2 * self.num_attention_heads},"
                " twice num_attention_heads"
            )
