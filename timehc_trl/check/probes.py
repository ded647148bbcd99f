"""The user's own trainer, which follows its timed steps with steps that compare one path with another.

Each probe is a real step with another loss, so its passes go through whatever engine holds the weights.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from accelerate.utils import gather_object
from trl import GRPOTrainer
from trl.trainer.utils import pad

from timehc_trl.check import timing
from timehc_trl.check.results import Result, judged, skipped
from timehc_trl.replacing import replacing
from timehc_trl.sampling.sampler import Request
from timehc_trl.training.grpo.trainer import TimeHCTrainer

SHARED, VLLM_BEFORE, VLLM_AFTER = NAMES = ("shared prompt", "vLLM", "vLLM after update")
# Raised until the update shows, since a recipe's own moves no token by more than rounding does.
_RATES = [1e-5 * 3**power for power in range(8)]
MOST_STEPS = timing.STEPS + 4 + len(_RATES)
# The mean gap in a token's log-probability, and the gradient's relative error.
_TOLERANCES = {"float32": (1e-3, 1e-3), "16 bits": (0.05, 0.2)}
_PROMPTS, _GROUP, _TOKENS, _VALUES_KEPT = 2, 2, 32, 4096


@dataclass(frozen=True)
class _Rows:
    ids: torch.Tensor
    mask: torch.Tensor
    scored: torch.Tensor
    """Which of the last columns are a reply's."""
    from_vllm: torch.Tensor | None


@dataclass
class _Probe:
    """A step to take, and then what its pass gave."""

    rows: _Rows
    stock: bool = False
    learning_rate: float = 0.0
    log_probs: Any = None
    gradients: Any = None


class ProbingTrainer(TimeHCTrainer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.results: list[Result] = []
        self._script, self._probed_step = self._probes(), -1
        self._probe: _Probe

    def training_step(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        if self.state.global_step < timing.STEPS:
            return super().training_step(*args, **kwargs)
        if self._probed_step < self.state.global_step:
            self._probed_step = self.state.global_step
            if not (probe := next(self._script, None)):
                raise ProbesDone
            self._probe = probe
        for group in self.optimizer.param_groups:
            group["lr"] = self._probe.learning_rate
        with self._keeping_gradients(), replacing(self, _prepare_inputs=lambda _: {}, compute_loss=self._probe_loss):
            return super().training_step(*args, **kwargs)

    def _probes(self) -> Iterator[_Probe]:
        in_halves = self.accelerator.mixed_precision != "no" or self.args.bf16 or self.model.dtype != torch.float32
        tolerances = _TOLERANCES["16 bits" if in_halves else "float32"]
        yield (first := _Probe(self._rows()))
        if self.shares_prompt:
            yield (stock := _Probe(first.rows, stock=True))
            self.results.append(_against_stock(first, stock, *tolerances))
        else:
            self.results += skipped([SHARED], "share_prompt is off")
        if not self.use_vllm:
            self.results += skipped([VLLM_BEFORE, VLLM_AFTER], "use_vllm is off")
            return
        self.results.append(_against_vllm(VLLM_BEFORE, first, tolerances[0]))
        for rate in _RATES:
            yield (later := _Probe(first.rows, learning_rate=rate))
            # The loss leaves each group's second reply out, so these move as a new reply would.
            moved = _mean((later.log_probs - first.log_probs).abs()[1::_GROUP][first.rows.scored[1::_GROUP]])
            if moved > 4 * tolerances[0]:
                yield (last := _Probe(self._rows()))
                self.results.append(_against_vllm(VLLM_AFTER, last, tolerances[0], moved))
                return
        self.results += skipped([VLLM_AFTER], f"no update moved the model by more than {moved:.1e} a token")

    def _rows(self) -> _Rows:
        """Groups of replies to the shortest prompts: vLLM's, or else given ones of unequal length."""
        plan, device = self.plan, self.accelerator.device
        shortest = sorted(range(len(plan.train.lengths)), key=plan.train.lengths.__getitem__)[:_PROMPTS]
        examples = [plan.train.examples[at] for at in shortest for _ in range(_GROUP)]
        prompts = [
            list(each.ids) for each in plan.codec.prompts([Request.about(each, plan.prompter) for each in examples])
        ]
        if self.use_vllm:
            whole_vocabulary = {"top_p": 1.0, "top_k": 0, "min_p": 0.0, "repetition_penalty": 1.0}
            length = min(_TOKENS, self.max_completion_length)
            with replacing(self.vllm_generation, max_completion_length=length, **whole_vocabulary):
                replies, log_probs, *_ = self._generate_single_turn(prompts, None, {}, _GROUP)
        else:
            texts = [f"<think>{each.question * (at % _GROUP)} {each.answer}" for at, each in enumerate(examples)]
            replies, log_probs = [ids[:_TOKENS] for ids in plan.codec.tokenize(texts)], None
        left = pad([torch.tensor(ids) for ids in prompts], -1, "left")
        right = pad([torch.tensor(ids) for ids in replies], -1, "right")
        ids = torch.cat([left, right], dim=1).to(device)
        from_vllm = log_probs and pad([torch.tensor(each) for each in log_probs]).to(device)
        return _Rows(ids.clamp(min=0), (ids >= 0).long(), (right >= 0).to(device), from_vllm)

    def _probe_loss(self, model: Any, *_: Any, **__: Any) -> torch.Tensor:
        probe, rows = self._probe, self._probe.rows
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):
                module.eval()
        score = (GRPOTrainer if probe.stock else TimeHCTrainer)._get_per_token_logps_and_entropies
        log_probs = score(self, model, rows.ids, rows.mask, rows.scored.size(1))[0]
        probe.log_probs = log_probs.detach().float()
        # In fp16, a fixed scale that is too small to overflow stands in for the scaler's.
        scale = 64 / self.accelerator.scaler.get_scale() if self.accelerator.scaler else 1
        return log_probs[::_GROUP][rows.scored[::_GROUP]].mean() * scale

    @contextmanager
    def _keeping_gradients(self) -> Iterator[None]:
        """A sample of each, taken before an engine shards it. FSDP swaps the parameters in only for a pass."""
        kept = self._probe.gradients = {}
        hooks: dict[str, Any] = {}

        def keep(name: str, gradient: torch.Tensor) -> None:
            kept[name] = gradient.flatten()[:: gradient.numel() // _VALUES_KEPT + 1].to(torch.float32, copy=True)

        def watch(path: str, module: Any, _inputs: Any) -> None:
            for name, parameter in module.named_parameters(path, recurse=False):
                if parameter.requires_grad and name not in hooks:
                    hooks[name] = parameter.register_hook(partial(keep, name))

        watching = [each.register_forward_pre_hook(partial(watch, path)) for path, each in self.model.named_modules()]
        try:
            yield
        finally:
            for hook in (*watching, *hooks.values()):
                hook.remove()


class ProbesDone(Exception):
    """Ends `train`, which offers no other way out at the start of a step."""


def _against_stock(shared: _Probe, stock: _Probe, most_gap: float, most_error: float) -> Result:
    gap = _mean((shared.log_probs - stock.log_probs).abs()[shared.rows.scored])
    theirs = torch.cat(list(stock.gradients.values()))
    ours = torch.cat([shared.gradients.get(name, 0 * each) for name, each in stock.gradients.items()])
    error = _mean((ours - theirs).norm() / theirs.norm())
    detail = f"from stock TRL by {gap:.1e} in log-probability (limit {most_gap:g})"
    detail += f" and {error:.1e} of the gradient (limit {most_error:g})"
    remedy = "Train with --share_prompt false, and report this with --output_file."
    return judged(SHARED, gap <= most_gap and error <= most_error, detail, remedy, gap=gap, gradient_error=error)


def _against_vllm(name: str, probe: _Probe, most_gap: float, moved: float | None = None) -> Result:
    gap = _mean((probe.log_probs - probe.rows.from_vllm).abs()[probe.rows.scored])
    detail = f"from the trainer by {gap:.1e} in log-probability (limit {most_gap:g})"
    cause = "vLLM does not follow the updates" if moved else "vLLM runs another model than the trainer"
    remedy = f"{cause}. Train with --use_vllm false, and report this with --output_file."
    detail += f", after updates of {moved:.1e} or more" if moved else ""
    return judged(name, gap <= most_gap, detail, remedy, gap=gap, moved=moved)


def _mean(values: torch.Tensor) -> float:
    """Over all processes, so that they decide alike."""
    means = gather_object([values.mean().item()])
    return sum(means) / len(means)
