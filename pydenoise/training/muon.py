"""Muon (Jordan et al., 2024) for convolutions, which torch's own Muon does not take."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 0.02


class Muon:
    """Nesterov momentum, orthogonalised over each flattened kernel. Biases follow RMSprop."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        by_shape = defaultdict(list)  # kernels of one shape are orthogonalised as one batch
        for parameter in parameters:
            by_shape[parameter.shape].append(parameter)
        self._groups = [
            (group, group[0].new_zeros(1 if len(shape) == 4 else 2, len(group), *shape))
            for shape, group in by_shape.items()
        ]

    def moments(self) -> list[Tensor]:
        return [moments for _, moments in self._groups]

    @torch.no_grad()
    def step(self, rate: Tensor) -> None:
        """A gradient that is not finite counts as 0."""
        decay = 1 - rate * WEIGHT_DECAY
        for group, moments in self._groups:
            gradient = torch.stack([p.grad for p in group if p.grad is not None]).contiguous()
            gradient.nan_to_num_(0, 0, 0)
            velocity = moments[0].lerp_(gradient, 1 - MOMENTUM)
            if gradient.ndim == 5:
                steps = _orthogonalise(gradient.lerp_(velocity, MOMENTUM).flatten(2))
            else:
                steps = velocity / (4 * moments[1].lerp_(gradient.square(), 0.01).sqrt() + 1e-8)
            for parameter, step in zip(group, (rate * steps).view(gradient.shape), strict=True):
                parameter.mul_(decay).sub_(step)


def _orthogonalise(x: Tensor) -> Tensor:
    """Newton-Schulz steps that take every singular value close to 1, on the small Gram matrix."""
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = x @ x.mT
    product = identity = torch.eye(x.shape[1], device=x.device)
    for step in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315) + 3.4445 * identity
        product = factor @ product if step else factor
        gram = factor @ gram @ factor if step < 4 else gram
    return product @ x
