"""The flags that choose a model and how it replies, shared by `timehc eval`, `timehc ask` and `timehc traces`."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from timehc_trl.commands.flags import PathOrId, flag
from timehc_trl.sampling.model_settings import ModelSettings
from timehc_trl.sampling.sampler import SamplingSettings
from timehc_trl.task.paradigms import PARADIGMS

_MODEL, _SERVICE, _SAMPLING = "model", "OpenAI-compatible service", "sampling"
_PROMPT, _SCALING = "prompt", "test-time scaling"


@dataclass(frozen=True, kw_only=True)
class SamplerFlags:
    """A command with other defaults declares those fields again."""

    model_name_or_path: PathOrId | None = flag(
        "a checkpoint, a LoRA adapter, a Hub id or a service's model", None, group=_MODEL
    )
    backend: Literal["transformers", "vllm", "openai"] | None = flag(
        "default: openai with --base_url, else vllm where it runs, else transformers", None, group=_MODEL
    )
    model_revision: str | None = flag("a branch, tag or commit on the Hub", None, group=_MODEL)
    dtype: Literal["auto", "float32", "bfloat16", "float16"] = flag(
        "auto is the faster one on a CPU, and else the checkpoint's own", ModelSettings.dtype, group=_MODEL
    )
    trust_remote_code: bool = flag("run code that comes with the model", False, group=_MODEL)
    batch_size: int = flag("replies at a time in transformers", ModelSettings.batch_size, group=_MODEL)
    tensor_parallel_size: int = flag("GPUs for vLLM", ModelSettings.tensor_parallel_size, group=_MODEL)
    gpu_memory_utilization: float = flag("vLLM's share of a GPU", ModelSettings.gpu_memory_utilization, group=_MODEL)

    base_url: str | None = flag("for example http://localhost:8000/v1", None, group=_SERVICE)
    api_key_env: str | None = flag(
        "the variable that holds the key (default: OPENAI_API_KEY for its own service, and no key for any other)",
        None,
        metavar="NAME",
        group=_SERVICE,
    )
    allow_sources: list[str] = flag(
        "opentom, if the service does not train on its input", [], metavar="SOURCE", group=_SERVICE
    )
    concurrency: int = flag("requests in flight", ModelSettings.concurrency, group=_SERVICE)
    max_retries: int = flag("after a 429, a 5xx or a lost connection", ModelSettings.max_retries, group=_SERVICE)
    timeout: float = flag("seconds for one attempt at a request", ModelSettings.timeout, group=_SERVICE)
    extra_body: dict[str, Any] = flag(
        'more fields, as in {"reasoning_effort": "low"}', {}, metavar="JSON", group=_SERVICE
    )

    max_new_tokens: int | None = flag(
        "the limit of one reply (default: enough for what the model was taught, and at least 2048)",
        None,
        group=_SAMPLING,
    )
    temperature: float | None = flag("default: 0, which is greedy, or 1 with --votes", None, group=_SAMPLING)
    top_p: float = flag("", SamplingSettings.top_p, group=_SAMPLING)
    top_k: int = flag("0 is off", SamplingSettings.top_k, group=_SAMPLING)
    seed: int = flag("", SamplingSettings.seed, group=_SAMPLING)

    def values_for(self, settings: type) -> dict[str, Any]:
        """The flags that are fields of the dataclass `settings`, and that have a value."""
        values = {declared.name: getattr(self, declared.name) for declared in fields(settings)}
        return {name: value for name, value in values.items() if value is not None}

    def model_settings(self) -> ModelSettings:
        return ModelSettings(**self.values_for(ModelSettings))

    def sampling_settings(self) -> SamplingSettings:
        return SamplingSettings(**self.values_for(SamplingSettings))


@dataclass(frozen=True, kw_only=True)
class ReplyFlags(SamplerFlags):
    """With the fields of `ReplyOptions`."""

    paradigm: str | None = flag(
        f"how to prompt it: {', '.join(PARADIGMS)} (default: as it was taught, else timehc)", None, group=_PROMPT
    )
    system_prompt: str | None = flag("replaces the paradigm's; '' sends none", None, group=_PROMPT)
    modes: list[str] = flag("what the model chooses among (default: as it was taught)", [], group=_PROMPT)
    mode: str | None = flag(
        "start every reply in this mode: intuitive, surface, deliberate or one of --modes", None, group=_PROMPT
    )
    chat_template_kwargs: dict[str, Any] | None = flag("default: as it was taught", None, metavar="JSON", group=_PROMPT)
    number_lines: bool | None = flag("number a story's lines (default: as it was taught)", None, group=_PROMPT)

    votes: int = flag("the majority of N replies", 1, metavar="N", group=_SCALING)
    waits: int = flag('extend the reasoning with "Wait", M times', 0, metavar="M", group=_SCALING)
    answer_tokens: int | None = flag(
        "kept for the answer with --waits (default: 64, and at most a quarter of the limit)", None, group=_SCALING
    )
