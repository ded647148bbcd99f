"""The user's own trainer, which follows its timed steps with steps that compare one path with another.

Each probe is a real step with another loss, so its passes go through whatever engine holds the weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import torch
from accelerate.utils import gather_object
from trl.trainer.utils import pad

from timehc_trl.check import timing
from timehc_trl.check.results import Result, judged, skipped
from timehc_trl.sampling.sampler import Request
from timehc_trl.training.grpo.engine import Generated, sampling_kwargs
from timehc_trl.training.grpo.trainer import TimeHCTrainer
from timehc_trl.training.trl_adapter.grpo import Batch

SHARED, VLLM_BEFORE, VLLM_AFTER = NAMES = ("shared prompt", "vLLM", "vLLM after update")
# Raised until the update shows, since a recipe's own moves no token by more than rounding does.
_RATES = [1e-5 * 3**power for power in range(8)]
MOST_STEPS = timing.STEPS + 5 + len(_RATES)
_PROMPTS, _GROUP, _TOKENS, _VALUES_KEPT = 4, 2, 64, 4096
_TIMES_THE_NOISE = 3


class _Difference(NamedTuple):
    gap: float
    """The mean gap in a token's log-probability."""
    gradient_error: float
    """Relative to the gradient's length."""


_LEAST_LIMITS = {"float32": _Difference(1e-3, 1e-3), "16 bits": _Difference(0.05, 0.2)}


@dataclass(frozen=True)
class _Rows:
    ids: torch.Tensor
    mask: torch.Tensor
    scored: torch.Tensor
    """Which of the last columns are a reply's."""
    from_vllm: torch.Tensor | None
    candidates: torch.Tensor | None
    """Under top_k and its like, the tokens that vLLM drew each one from."""


@dataclass
class _Probe:
    """A step to take, and then what its pass gave."""

    rows: _Rows
    path: Literal["ours", "stock", "stock, row by row"] = "ours"
    learning_rate: float = 0.0
    log_probs: torch.Tensor = field(init=False)
    gradients: dict[str, torch.Tensor] = field(default_factory=dict)


class ProbesDone(Exception):
    """Ends `train`, which offers no other way out at the start of a step."""


class ProbingTrainer(TimeHCTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.results: list[Result] = []
        self._script, self._probed_step = self._probes(), -1
        self._probe: _Probe | None = None

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        if self.state.global_step < timing.STEPS:
            return super().training_step(*args, **kwargs)
        if self._probed_step < self.state.global_step:
            self._probed_step, self._probe = self.state.global_step, next(self._script, None)
        if self._probe is None:
            raise ProbesDone
        for group in self.optimizer.param_groups:
            group["lr"] = self._probe.learning_rate
        with _keeping_gradients(self.model, self._probe.gradients):
            return super().training_step(*args, **kwargs)

    def next_micro_batch(self, rows: list[int]) -> Batch:
        return {} if self._probe else super().next_micro_batch(rows)

    def compute_loss(self, model: Any, inputs: Batch, return_outputs: bool = False, **options: Any) -> torch.Tensor:
        if self._probe is None:
            return super().compute_loss(model, inputs, return_outputs, **options)
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        log_probs = self._log_probs(model, self._probe)
        self._probe.log_probs = log_probs.detach().float()
        # In fp16, a fixed scale that is too small to overflow stands in for the scaler's.
        scale = 64 / self.accelerator.scaler.get_scale() if self.accelerator.scaler else 1
        return log_probs[::_GROUP][self._probe.rows.scored[::_GROUP]].mean() * scale

    def _probes(self) -> Iterator[_Probe]:
        yield (ours := _Probe(self._rows()))
        yield (stock := _Probe(ours.rows, "stock"))
        yield (unpadded := _Probe(ours.rows, "stock, row by row"))
        limits = self._limits(noise=_difference(unpadded, stock))
        if self.shares_prompt:
            self.results.append(_against_stock(_difference(ours, stock), limits))
        else:
            self.results += skipped([SHARED], "share_prompt is off")
        if reason := self._why_not_vllm():
            self.results += skipped([VLLM_BEFORE, VLLM_AFTER], reason)
            return
        self.results.append(_against_vllm(VLLM_BEFORE, ours, limits.gap))
        for rate in _RATES:
            yield (later := _Probe(ours.rows, learning_rate=rate))
            # The loss leaves each group's second reply out, so these move as a new reply would.
            moved = _mean((later.log_probs - ours.log_probs).abs()[1::_GROUP][ours.rows.scored[1::_GROUP]])
            if moved > 4 * limits.gap:
                yield (last := _Probe(self._rows()))
                self.results.append(_against_vllm(VLLM_AFTER, last, limits.gap, moved))
                return
        self.results += skipped([VLLM_AFTER], f"no update moved the model by more than {moved:.1e} a token")

    def _limits(self, noise: _Difference) -> _Difference:
        """`noise` is what stock TRL differs from itself by when only the padding changes, which is all rounding."""
        in_halves = self.accelerator.mixed_precision != "no" or self.args.bf16 or self.model.dtype != torch.float32
        least = _LEAST_LIMITS["16 bits" if in_halves else "float32"]
        return _Difference(*(max(limit, _TIMES_THE_NOISE * own) for limit, own in zip(least, noise, strict=True)))

    def _why_not_vllm(self) -> str:
        args = self.args
        if not args.use_vllm:
            return "use_vllm is off"
        if args.repetition_penalty != 1 or args.vllm_structured_outputs_regex or sampling_kwargs(args):
            return "a penalty, a grammar or generation_kwargs changes vLLM's log-probabilities, and not the trainer's"
        return ""

    def _rows(self) -> _Rows:
        """Groups of the policy's own replies to the shortest prompts, cut to unequal lengths."""
        plan, device = self.plan, self.accelerator.device
        shortest = sorted(range(len(plan.train.lengths)), key=plan.train.lengths.__getitem__)[:_PROMPTS]
        requests = [Request.about(plan.train.examples[row], plan.prompter) for row in shortest for _ in range(_GROUP)]
        prompts = [list(prompt.ids) for prompt in plan.codec.prompts(requests)]
        replies = [_cut(reply, _TOKENS - row) for row, reply in enumerate(self.engine.generate(prompts, _GROUP))]
        left = pad([torch.tensor(ids) for ids in prompts], -1, "left")
        right = pad([torch.tensor(reply.ids) for reply in replies], -1, "right")
        ids = torch.cat([left, right], dim=1).to(device)
        from_vllm = candidates = None
        if replies[0].log_probs:
            log_probs = [[torch.nan if value is None else value for value in row.log_probs or ()] for row in replies]
            from_vllm = pad([torch.tensor(row) for row in log_probs]).to(device)
        if replies[0].candidates:
            candidates = pad([pad([*map(torch.tensor, row.candidates or ())], -1) for row in replies], -1).to(device)
        return _Rows(ids.clamp(min=0), (ids >= 0).long(), (right >= 0).to(device), from_vllm, candidates)

    def _log_probs(self, model: Any, probe: _Probe) -> torch.Tensor:
        rows = probe.rows
        if probe.path != "stock, row by row":
            score = self.completion_log_probs if probe.path == "ours" else self.trl_log_probs
            return score(model, rows.ids, rows.mask, rows.scored.size(1), sampling_mask=rows.candidates)
        log_probs = []
        for row, length in enumerate(rows.scored.sum(dim=1).tolist()):
            ids = rows.ids[row][rows.mask[row].bool()][None]
            candidates = None if rows.candidates is None else rows.candidates[row : row + 1, :length]
            own = self.trl_log_probs(model, ids, torch.ones_like(ids), length, sampling_mask=candidates)
            log_probs.append(torch.nn.functional.pad(own, (0, rows.scored.size(1) - length)))
        return torch.cat(log_probs)


def _cut(reply: Generated, length: int) -> Generated:
    log_probs, candidates = reply.log_probs, reply.candidates
    return Generated(reply.ids[:length], log_probs and log_probs[:length], candidates and candidates[:length])


@contextmanager
def _keeping_gradients(model: torch.nn.Module, kept: dict[str, torch.Tensor]) -> Iterator[None]:
    """A sample of each, taken before an engine shards it. FSDP swaps the parameters in only for a pass."""
    hooks: dict[str, Any] = {}
    kept.clear()

    def keep(name: str, gradient: torch.Tensor) -> None:
        sample = gradient.flatten()[:: gradient.numel() // _VALUES_KEPT + 1].to(torch.float32, copy=True)
        kept[name] = kept.get(name, 0) + sample  # Reentrant checkpointing gives a gradient in parts.

    def watch(path: str, module: Any, _inputs: Any) -> None:
        for name, parameter in module.named_parameters(path, recurse=False):
            if parameter.requires_grad and name not in hooks:
                hooks[name] = parameter.register_hook(partial(keep, name))

    watching = [module.register_forward_pre_hook(partial(watch, path)) for path, module in model.named_modules()]
    try:
        yield
    finally:
        for hook in (*watching, *hooks.values()):
            hook.remove()


def _difference(probe: _Probe, stock: _Probe) -> _Difference:
    gap = _mean((probe.log_probs - stock.log_probs).abs()[probe.rows.scored])
    theirs = torch.cat(list(stock.gradients.values()))
    ours = torch.cat([probe.gradients.get(name, 0 * gradient) for name, gradient in stock.gradients.items()])
    return _Difference(gap, _mean((ours - theirs).norm() / theirs.norm()))


def _against_stock(found: _Difference, limits: _Difference) -> Result:
    detail = f"from stock TRL by {found.gap:.1e} in log-probability (limit {limits.gap:.2g})"
    detail += f" and {found.gradient_error:.1e} of the gradient (limit {limits.gradient_error:.2g})"
    holds = found.gap <= limits.gap and found.gradient_error <= limits.gradient_error
    remedy = "Train with --share_prompt false, and report this with --output_file."
    return judged(SHARED, holds, detail, remedy, gap=found.gap, gradient_error=found.gradient_error)


def _against_vllm(name: str, probe: _Probe, most_gap: float, moved: float | None = None) -> Result:
    gap = _mean((probe.log_probs - probe.rows.from_vllm).abs()[probe.rows.scored])  # type: ignore[operator]
    detail = f"from the trainer by {gap:.1e} in log-probability (limit {most_gap:.2g})"
    cause = "vLLM runs another model than the trainer"
    if moved:
        detail += f", after updates of {moved:.1e} or more"
        cause = "vLLM does not follow the updates"
    remedy = f"{cause}. Train with --use_vllm false, and report this with --output_file."
    return judged(name, gap <= most_gap, detail, remedy, gap=gap, moved=moved)


def _mean(values: torch.Tensor) -> float:
    """Over all processes, so that they decide alike."""
    means = gather_object([values.mean().item()])
    return sum(means) / len(means)
