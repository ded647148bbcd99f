"""What sampling needs of transformers' private names. The trainers' adapters lie in a layer that it cannot import."""

from transformers import PreTrainedModel


def attention_of(model: PreTrainedModel) -> str:
    """transformers has a public setter for this, and no getter."""
    return model.config._attn_implementation


def is_stateful(model: PreTrainedModel) -> bool:
    """Whether the model carries a recurrent state from token to token."""
    return model._is_stateful
