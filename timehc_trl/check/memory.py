"""A run's bytes on each GPU, in host memory and on disk, from the model's config and the settings alone."""

import math
from dataclasses import dataclass
from typing import Any

from timehc_trl.sampling.precision import MOST_PACKED_WEIGHTS

GB = 1e9
ENGINES = ("ddp", "zero2", "zero3", "fsdp2", "zero3_offload")
"""Named as the files in `accelerate_configs/`. One process alone counts as ddp."""

# Allowances for what no formula gives. None has been measured on a GPU.
_CUDA_CONTEXT = 1 * GB
_VLLM_WORKSPACE = 1.5 * GB
_PROCESS = {"cpu": 0.6 * GB, "gpu": 3 * GB}
# DeepSpeed's defaults: the bucket that reduces gradients, and ZeRO-3's most live parameters.
_BUCKET, _LIVE_PARAMETERS = 5e8, 1e9
_LEAST_PACKED_WIDTH = 512
# TRL's fused head works on this many tokens by this many words at a time.
_HEAD_CHUNK = 4096, 32768


@dataclass(frozen=True, kw_only=True)
class Workload:
    """All that decides a run's size, with every reply at its limit."""

    config: Any
    """The text model's."""
    weights: int
    trained: int
    is_adapter: bool
    in_linear_layers: int
    """The weights that can be quantized."""
    loaded_bytes: float
    """Of a weight, as it is loaded."""
    quantized_bytes: float | None = None
    mixed_precision: bool
    moment_bytes: int
    """The optimizer's, for a trained weight in fp32."""
    on_gpu: bool
    engine: str
    processes: int
    batch: int
    """Rows in a pass."""
    prompt_tokens: int
    reply_tokens: int = 0
    sharing: int = 1
    """Rows that read one prompt once."""
    checkpointing: bool
    has_reference: bool = False
    rollouts: int = 0
    """Replies that a process draws at once with transformers."""
    vllm_share: float = 0
    vllm_sleeps: bool = False
    vllm_shards: int = 1
    saves: int
    save_total_limit: int | None
    spares_best: bool = False
    """Whether the best checkpoint stays beside the newest, even under a limit of 1."""
    warms_up: bool = False

    @property
    def is_deepspeed(self) -> bool:
        return self.engine.startswith("zero")

    @property
    def compute_bytes(self) -> int:
        return 2 if self.mixed_precision or self.loaded_bytes < 4 else 4

    @property
    def held_bytes(self) -> float:
        """Of a weight in training. DeepSpeed casts the model, and keeps a master copy apart."""
        return min(self.loaded_bytes, self.compute_bytes) if self.is_deepspeed else self.loaded_bytes

    @property
    def trained_bytes(self) -> float:
        """PEFT keeps an adapter in fp32."""
        return 4 if self.is_adapter else self.loaded_bytes

    @property
    def model_bytes(self) -> float:
        """One whole copy, as it is held in training."""
        adapter = self.trained if self.is_adapter and not self.is_deepspeed else 0
        quantized = self.in_linear_layers if self.quantized_bytes else 0
        others = self.weights - adapter - quantized
        return self.held_bytes * others + self.trained_bytes * adapter + (self.quantized_bytes or 0) * quantized


def device_bytes(run: Workload, card: float) -> dict[str, float]:
    """At one process's peak, by use. `card` is a GPU's whole memory."""
    vllm = run.vllm_share * card if run.on_gpu else vllm_bytes(run)
    passing = {"activations": activation_bytes(run) + _autocast_copy(run)}
    generating = {"generation": _generation(run), "decoding copy": decoding_copy_bytes(run)}
    # Generation and the passes take turns, and so does a vLLM that sleeps.
    turns = [passing, generating, {"vLLM": vllm if run.vllm_sleeps else 0}]
    parts = {"weights and optimizer": state_bytes(run), **max(turns, key=lambda turn: sum(turn.values()))}
    parts["buffers"] = _buffers(run) + (_CUDA_CONTEXT if run.on_gpu else 0)
    return parts | ({"vLLM": vllm} if vllm and not run.vllm_sleeps else {})


def vllm_bytes(run: Workload) -> float:
    """The least with which vLLM starts: its own copy of the weights, and the cache of one whole sequence."""
    if not run.vllm_share:
        return 0
    own = run.weights * run.compute_bytes + _cache_per_token(run) * (run.prompt_tokens + run.reply_tokens)
    return own / run.vllm_shards + _VLLM_WORKSPACE


def host_bytes(run: Workload, processes: int) -> float:
    """On a machine that runs this many of the processes."""
    if not run.on_gpu:
        return processes * (_PROCESS["cpu"] + sum(device_bytes(run, 0).values()))
    # A model passes through host memory. FSDP2 and ZeRO-2 leave the policy there until the reference has loaded too.
    models = 1 + (run.has_reference and run.engine in ("fsdp2", "zero2"))
    loading = 2 * run.weights if run.engine.startswith("zero3") else models * run.loaded_bytes * run.weights
    if run.quantized_bytes:  # It is quantized on the GPU, tensor by tensor.
        loading = run.model_bytes
    offloaded = (8 + run.moment_bytes) * run.trained / run.processes if run.engine == "zero3_offload" else 0
    gathered = _checkpoint(run) if run.engine == "fsdp2" else 0
    return processes * _PROCESS["gpu"] + max(processes * loading, processes * offloaded + gathered)


def disk_bytes(run: Workload) -> dict[str, float]:
    """A new checkpoint is written before the oldest is deleted."""
    kept = min(run.saves, max(run.save_total_limit or run.saves, 1 + run.spares_best) + 1)
    model = _saved_weights(run) * (run.held_bytes if run.is_deepspeed else run.trained_bytes)
    checkpoints = "1 checkpoint" if kept == 1 else f"{kept} checkpoints"
    return {checkpoints: kept * _checkpoint(run), "model": model * (1 + run.warms_up)}


def state_bytes(run: Workload) -> float:
    """Weights, the reference's weights, gradients and the optimizer's moments."""
    held = run.model_bytes * (1 + run.has_reference)
    if not run.is_deepspeed:
        learning = run.trained * run.trained_bytes * (1 + run.moment_bytes / 4)
        return (held + learning) / (run.processes if run.engine == "fsdp2" else 1)
    # A gradient in the model's dtype; then an fp32 master, its gradient and the moments.
    learning = run.trained * (run.held_bytes + (0 if run.engine == "zero3_offload" else 8 + run.moment_bytes))
    return held + learning / run.processes if run.engine == "zero2" else (held + learning) / run.processes


def _buffers(run: Workload) -> float:
    if run.is_deepspeed:
        live = min(run.weights, _LIVE_PARAMETERS) if run.engine != "zero2" else 0
        return run.compute_bytes * (live + 2 * min(run.trained, _BUCKET))
    if run.engine == "fsdp2":
        # TRL shards the reference as one unit, so its pass gathers all of it.
        return run.compute_bytes * (run.weights if run.has_reference else min(run.weights, _LIVE_PARAMETERS))
    # DDP keeps a second gradient.
    return run.trained * run.trained_bytes if run.processes > 1 else 0


def _autocast_copy(run: Workload) -> float:
    """Autocast keeps a 16-bit copy of each trained weight through a pass."""
    return 2 * run.trained if run.engine == "ddp" and run.mixed_precision and run.trained_bytes == 4 else 0


def decoding_copy_bytes(run: Workload) -> float:
    """Without vLLM, replies are decoded from copies of the linear layers: one in 16 bits, and one packed for a CPU."""
    if not run.rollouts or run.engine != "ddp":
        return 0
    adapter = run.trained if run.is_adapter else 0
    linear = run.config.hidden_size * run.config.vocab_size + (0 if run.quantized_bytes else run.in_linear_layers)
    cast = 2 * (adapter + (linear if run.loaded_bytes == 4 else 0)) if run.mixed_precision else 0
    is_packed = not run.on_gpu and run.config.hidden_size >= _LEAST_PACKED_WIDTH and run.weights <= MOST_PACKED_WEIGHTS
    return cast + (run.compute_bytes * (adapter + linear) if is_packed else 0)


def activation_bytes(run: Workload) -> float:
    hidden, layers, words = run.config.hidden_size, run.config.num_hidden_layers, run.config.vocab_size
    tokens = math.ceil(run.batch / run.sharing) * run.prompt_tokens + run.batch * run.reply_tokens
    # Between layers, autocast leaves the dtype of the weights.
    stream = run.compute_bytes if run.engine != "ddp" else max(run.loaded_bytes, 2)
    per_token = stream * hidden * layers + 1.5 * _layer(run) if run.checkpointing else layers * _layer(run)
    chunk = min(run.batch * (run.reply_tokens or run.prompt_tokens), _HEAD_CHUNK[0]) * min(words, _HEAD_CHUNK[1])
    head_gradient = 0 if run.is_adapter else 4 * hidden * words
    return tokens * per_token + 8 * chunk + head_gradient


def _generation(run: Workload) -> float:
    prompts = math.ceil(run.rollouts / run.sharing) * run.prompt_tokens
    cache = (prompts + run.rollouts * run.reply_tokens) * _cache_per_token(run)
    gathered = run.held_bytes * run.weights if run.rollouts and run.engine.startswith("zero3") else 0
    return cache + prompts * _layer(run) / 2 + gathered


def _layer(run: Workload) -> float:
    """What a Llama-like layer keeps of one token for its backward pass. Its two norms work in fp32."""
    hidden = run.config.hidden_size
    return 16 * hidden + run.compute_bytes * (7 * hidden + 4 * getattr(run.config, "intermediate_size", 4 * hidden))


def _cache_per_token(run: Workload) -> float:
    config = run.config
    heads = getattr(config, "num_attention_heads", 1)
    width = getattr(config, "head_dim", None) or config.hidden_size // heads
    return (
        2
        * config.num_hidden_layers
        * (getattr(config, "num_key_value_heads", None) or heads)
        * width
        * run.compute_bytes
    )


def _checkpoint(run: Workload) -> float:
    if run.is_deepspeed:
        # Below stage 3, DeepSpeed stores the model again beside its optimizer.
        copies = 2 if run.engine == "zero2" else 1
        return copies * _saved_weights(run) * run.held_bytes + run.trained * (4 + run.moment_bytes)
    copies = 2 if run.engine == "fsdp2" else 1
    return run.trained_bytes * (copies * _saved_weights(run) + run.trained * run.moment_bytes / 4)


def _saved_weights(run: Workload) -> int:
    return run.trained if run.is_adapter else run.weights
