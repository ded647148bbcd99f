"""The sampler for a model's settings. A backend is imported only when it is chosen."""

from importlib.util import find_spec

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Sampler


def require_backend(model: ModelSettings) -> None:
    """What can be missing whatever the model is: vLLM, or a service's key."""
    model = model.with_backend()
    if model.backend == "vllm" and not find_spec("vllm"):
        raise InputError(
            'vLLM is not installed; add the extra with `pip install ".[vllm]"`, or use --backend transformers'
        )
    if model.backend == "openai":
        from timehc_trl.sampling.service_connection import service_key

        service_key(model)


def load_sampler(model: ModelSettings) -> Sampler:
    """The sampler for `model`. Weights load in its `prepare`, once the prompts are known to fit."""
    require_backend(model)
    backend = model.with_backend().backend
    if backend == "openai":
        from timehc_trl.sampling.openai_sampler import OpenAISampler

        return OpenAISampler(model)
    if backend == "vllm":
        from timehc_trl.sampling.vllm_sampler import VllmSampler

        return VllmSampler(model)
    from timehc_trl.sampling.transformers_sampler import CheckpointSampler

    return CheckpointSampler(model)
