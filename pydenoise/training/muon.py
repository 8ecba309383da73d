"""Muon (Jordan et al., 2024) for convolutions, which torch's own Muon does not take."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised over each flattened kernel."""

    def __init__(self, kernels: Iterable[Tensor], lr: float, precision: torch.dtype) -> None:
        by_shape = defaultdict(list)  # kernels of one shape are orthogonalised as one batch
        for kernel in kernels:
            by_shape[kernel.shape].append(kernel)
        groups = [{"params": group} for group in by_shape.values()]
        super().__init__(groups, {"lr": lr, "momentum": 0.9, "weight_decay": 0.02})
        self.precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels = group["params"]
            gradient = torch.stack([kernel.grad.permute(0, 2, 3, 1) for kernel in kernels])
            velocity = self.state[kernels[0]].setdefault("velocity", torch.zeros_like(gradient))
            velocity.lerp_(gradient, 1 - group["momentum"])
            update = gradient.lerp_(velocity, group["momentum"]).flatten(2).to(self.precision)
            steps = _orthogonalise(update).view(gradient.shape).permute(0, 1, 4, 2, 3)
            for kernel, step in zip(kernels, steps, strict=True):
                kernel.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=group["lr"])


def _orthogonalise(x: Tensor) -> Tensor:
    """Newton-Schulz steps that take every singular value close to 1."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
