"""Which model to sample from, and through which backend."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from timehc_trl.errors import InputError
from timehc_trl.ranges import check_keywords, check_ranges, one_of

BACKENDS = ("transformers", "vllm", "openai")
DTYPES = ("auto", "float32", "bfloat16", "float16")
NOT_FOR_SERVICES = ("opentom",)
"""The benchmarks whose terms bar any service that trains on its input."""

# With these in `extra_body`, the record would name another model or prompt, or the reply could not be read.
_NOT_EXTRA = ("model", "messages", "n", "stream")


@dataclass(frozen=True)
class ModelSettings:
    """A model and how to run it. The fields are the flags of `timehc eval` and `timehc traces`."""

    model_name_or_path: str
    backend: str | None = None
    """None takes openai if there is a `base_url`, vllm where it runs, and else transformers."""
    model_revision: str | None = None
    dtype: str = "auto"
    """auto is float32 on a CPU, and the checkpoint's own on an accelerator."""
    trust_remote_code: bool = False
    batch_size: int = 16
    tensor_parallel_size: int = 1
    gpu_memory_utilization: float = 0.9
    base_url: str | None = None
    api_key_env: str | None = None
    """None sends OPENAI_API_KEY to its own service, and no key to any other."""
    concurrency: int = 16
    max_retries: int = 5
    timeout: float = 600.0
    extra_body: dict[str, Any] = field(default_factory=dict)
    allow_sources: Sequence[str] = ()
    """Those of `NOT_FOR_SERVICES` that this service may be sent, since it does not train on its input."""

    def __post_init__(self) -> None:
        if not self.model_name_or_path.strip():
            raise InputError("model_name_or_path is empty")
        check_ranges(**vars(self))
        check_keywords(self, {"dtype": " ".join(DTYPES)} | ({"backend": " ".join(BACKENDS)} if self.backend else {}))
        if self.backend not in (None, "openai") and (self.base_url or self.extra_body):
            raise InputError(f"base_url and extra_body are for the openai backend, not {self.backend}")
        if self.base_url is not None:
            _check_base_url(self.base_url)
        if taken := [name for name in _NOT_EXTRA if name in self.extra_body]:
            raise InputError(f"extra_body cannot set {taken[0]!r}, which the sampler decides")
        named = [self.allow_sources] if isinstance(self.allow_sources, str) else self.allow_sources
        allowed = tuple(one_of("allow_sources", source, NOT_FOR_SERVICES) for source in named)
        object.__setattr__(self, "allow_sources", allowed)

    @property
    def is_served(self) -> bool:
        return self.backend == "openai" or self.base_url is not None

    def with_backend(self) -> "ModelSettings":
        """These settings with the backend decided, and with the address that the openai client would take."""
        backend = self.backend or ("openai" if self.base_url else _local_backend())
        inherited = os.environ.get("OPENAI_BASE_URL") if backend == "openai" else None
        return replace(self, backend=backend, base_url=self.base_url or inherited or None)

    def identity(self) -> dict[str, Any]:
        """The values that decide what the model replies, and so may not change when a run resumes."""
        decided = self.with_backend()
        record: dict[str, Any] = {"model_name_or_path": self.model_name_or_path, "backend": decided.backend}
        if decided.backend == "openai":
            base_url = decided.base_url and decided.base_url.rstrip("/")
            return record | {"base_url": base_url, "extra_body": self.extra_body}
        return record | {"model_revision": self.model_revision, "dtype": self.dtype}


def _local_backend() -> str:
    if not find_spec("vllm"):
        return "transformers"
    import torch

    # Unlike `is_available`, counting devices leaves CUDA usable in the process that vLLM forks.
    return "vllm" if torch.cuda.device_count() or version("vllm").endswith("cpu") else "transformers"


def _check_base_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError("base_url must be an address such as http://localhost:8000/v1")
    # The address is stored with the results, so it must hold no secret.
    if parts.username or parts.password or parts.query:
        raise InputError("base_url must hold no password or query; put the key in the variable that api_key_env names")
