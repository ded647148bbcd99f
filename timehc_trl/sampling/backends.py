"""The sampler for a model's settings. A backend is imported only when it is chosen."""

from importlib.util import find_spec

from timehc_trl.errors import InputError
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import Sampler


def load_sampler(model: ModelSettings) -> Sampler:
    """The sampler for `model`. Weights load in its `prepare`, once the prompts are known to fit."""
    backend = model.with_backend().backend
    if backend == "openai":
        from timehc_trl.sampling.openai_sampler import OpenAISampler

        return OpenAISampler(model)
    if backend == "vllm":
        if not find_spec("vllm"):
            raise InputError(
                'vLLM is not installed; add the extra with `pip install ".[vllm]"`, or use --backend transformers'
            )
        from timehc_trl.sampling.vllm_sampler import VllmSampler

        return VllmSampler(model)
    from timehc_trl.sampling.transformers_sampler import CheckpointSampler

    return CheckpointSampler(model)
