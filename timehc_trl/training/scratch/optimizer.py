"""Muon for a model's hidden matrices and AdamW for the rest, as the one optimizer that `Trainer` expects."""

from collections import defaultdict
from operator import attrgetter
from typing import Any

import torch

_MOMENTUM = 0.95
# The quintic Newton-Schulz iteration of `torch.optim.Muon`.
_COEFFICIENTS, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ROWS_FOR_EIGENVALUES = 512
"""At about this size, one decomposition takes a CPU a half to a third as long as the iteration's products."""


class MuonWithAdamW(torch.optim.AdamW):
    """It takes `torch.optim.Muon`'s step, but in fp32 and for all matrices of one shape at once.

    Torch's own goes matrix by matrix in bf16, which most CPUs emulate. On one core of an AMD EPYC without bf16, its
    step took 72 ms for the test bed's model, against 6 ms for this one.
    """

    def __init__(self, model: Any, args: Any) -> None:
        ends = {id(layer.weight) for layer in (model.get_input_embeddings(), model.get_output_embeddings())}
        matrices: list[torch.Tensor] = []
        rest: list[torch.Tensor] = []
        for parameter in filter(attrgetter("requires_grad"), model.parameters()):
            (matrices if parameter.ndim == 2 and id(parameter) not in ends else rest).append(parameter)
        groups = [
            {"params": rest, "weight_decay": 0.0},
            {"params": matrices, "weight_decay": args.weight_decay, "lr": args.muon_learning_rate},
        ]
        super().__init__(groups, args.learning_rate, (args.adam_beta1, args.adam_beta2), args.adam_epsilon, fused=True)

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        muon = self.param_groups[1]
        gradients = {matrix: matrix.grad for matrix in muon["params"] if matrix.grad is not None}
        by_shape = defaultdict(list)
        for matrix in gradients:
            by_shape[matrix.shape].append(matrix)
            matrix.grad = None  # AdamW passes over a parameter that has no gradient.
        super().step()
        for matrix, gradient in gradients.items():
            matrix.grad = gradient
        for (rows, columns), matrices in by_shape.items():
            updates = _orthogonal(torch.stack([self._with_momentum(matrix) for matrix in matrices]))
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(1 - muon["lr"] * muon["weight_decay"])
                matrix.sub_(update, alpha=muon["lr"] * max(1, rows / columns) ** 0.5)

    def _with_momentum(self, matrix: Any) -> torch.Tensor:
        if not self.state[matrix]:
            # AdamW looks for a step in each state that it loads.
            self.state[matrix].update(step=torch.zeros(()), momentum=torch.zeros_like(matrix))
        return matrix.grad.lerp(self.state[matrix]["momentum"].lerp_(matrix.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonal(matrices: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with singular values near 1."""
    if matrices.size(1) > matrices.size(2):
        return _orthogonal(matrices.mT).mT
    a, b, c = _COEFFICIENTS
    result = matrices.float() / matrices.float().norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    if result.device.type == "cpu" and result.size(1) >= _ROWS_FOR_EIGENVALUES:
        # The iteration only scales singular values, so it can run on them alone.
        squares, vectors = torch.linalg.eigh(result @ result.mT)
        gains = torch.ones_like(squares)
        for _ in range(_ITERATIONS):
            scaled = squares * gains**2
            gains *= a + b * scaled + c * scaled**2
        return (vectors * gains[:, None]) @ vectors.mT @ result
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = torch.baddbmm(result, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), result, beta=a)
    return result
