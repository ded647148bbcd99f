"""The flags that choose a model and how to sample from it, shared by `timehc eval` and `timehc traces`."""

import argparse
import json
from dataclasses import fields, replace
from typing import Any

from timehc_trl.sampling.model_settings import BACKENDS, DTYPES, ModelSettings
from timehc_trl.sampling.sampler import SamplingSettings


def add_sampler_flags(parser: argparse.ArgumentParser, defaults: SamplingSettings, *, required: bool = True) -> None:
    """Add the flags that `model_settings` and `sampling_settings` read. One that is not given is None."""
    usual = ModelSettings("model")
    model = parser.add_argument_group("model").add_argument
    model("--model_name_or_path", required=required, help="a checkpoint, LoRA adapter, Hub id or a service's model")
    model(
        "--backend",
        type=str.lower,
        choices=BACKENDS,
        help="default: openai with --base_url, else vllm where it runs, else transformers",
    )
    model("--model_revision", help="a branch, tag or commit on the Hub")
    model("--dtype", type=str.lower, choices=DTYPES, help="default: float32 on a CPU, else the checkpoint's own")
    model("--trust_remote_code", action="store_true", default=None, help="run code that comes with the model")
    model("--batch_size", type=int, help=f"replies at a time in transformers (default: {usual.batch_size})")
    model("--tensor_parallel_size", type=int, help="GPUs for vLLM (default: 1)")
    model("--gpu_memory_utilization", type=float, help=f"vLLM's share (default: {usual.gpu_memory_utilization})")

    service = parser.add_argument_group("OpenAI-compatible service").add_argument
    service("--base_url", help="for example http://localhost:8000/v1")
    service("--api_key_env", metavar="NAME", help=f"the variable that holds the key (default: {usual.api_key_env})")
    service("--concurrency", type=int, help=f"requests in flight (default: {usual.concurrency})")
    service("--max_retries", type=int, help=f"after a 429, a 5xx or a lost connection (default: {usual.max_retries})")
    service("--timeout", type=float, help=f"seconds for one request (default: {usual.timeout:g})")
    service("--extra_body", type=json_object, metavar="JSON", help='more fields, as in {"reasoning_effort": "low"}')

    sampling = parser.add_argument_group("sampling").add_argument
    sampling("--max_new_tokens", type=int, help=f"the limit of one reply (default: {defaults.max_new_tokens})")
    sampling("--temperature", type=float, help=f"0 is greedy (default: {defaults.temperature:g})")
    sampling("--top_p", type=float, help=f"default: {defaults.top_p:g}")
    sampling("--top_k", type=int, help=f"0 is off (default: {defaults.top_k})")
    sampling("--seed", type=int, help=f"default: {defaults.seed}")


def model_settings(arguments: argparse.Namespace) -> ModelSettings:
    return ModelSettings(**given_flags(arguments, ModelSettings))


def sampling_settings(arguments: argparse.Namespace, defaults: SamplingSettings) -> SamplingSettings:
    return replace(defaults, **given_flags(arguments, SamplingSettings))


def given_flags(arguments: argparse.Namespace, settings: type) -> dict[str, Any]:
    """The fields of the dataclass `settings` that the user gave as flags."""
    return {each.name: value for each in fields(settings) if (value := getattr(arguments, each.name)) is not None}


def json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError('it must be a JSON object, such as \'{"reasoning_effort": "low"}\'')
    return value
