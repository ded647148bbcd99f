"""What vLLM reads from the environment, for the engines of evaluation and of training alike."""

import os


def prepare_vllm_environment() -> None:
    """Call this before an engine is built. A value that the user has set stays."""
    # FlashInfer's sampler compiles on first use, which the warm-up reaches, and fails where there is no CUDA toolkit.
    os.environ.setdefault("VLLM_USE_FLASHINFER_SAMPLER", "0")
