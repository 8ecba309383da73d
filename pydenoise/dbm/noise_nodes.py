"""The paper's denoiser: hidden units that answer to noise are set to their clean mean."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pydenoise.dbm.machines import DBM, DBN

_THRESHOLDS = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05)


class Pairs(NamedTuple):
    """Images (N, pixels) in 0…1."""

    clean: Tensor
    noisy: Tensor


def mean_psnr(result: Tensor, clean: Tensor) -> float:
    return -10 * (result - clean).square().flatten(1).mean(1).clamp_min(1e-10).log10().mean().item()


class NoiseNodes(nn.Module):
    """A threshold of 1 marks no node, since relative activity is at most that."""

    clean_means: Tensor  # ψ(clean), of all the hidden layers in a row
    activity: Tensor  # ψ* = |ψ(clean) − ψ(noisy)|
    thresholds: Tensor  # T, for each hidden layer

    def __init__(self, machine: DBM | DBN, sizes: Sequence[int]) -> None:
        super().__init__()
        self.machine, self.hidden = machine, list(sizes[1:])
        for name in ("clean_means", "activity"):
            self.register_buffer(name, torch.zeros(sum(self.hidden), dtype=torch.float32))
        self.register_buffer("thresholds", torch.ones(len(self.hidden), dtype=torch.float32))

    def forward(self, noisy: Tensor) -> Tensor:
        return self.machine.generate(self.machine.infer(noisy)[-1], self._substitute)

    def find(self, train: Pairs, held_out: Pairs, layers: int, threshold: float | None) -> None:
        """Mark nodes in the top few `layers`, each with the T that does best on held-out pairs."""
        clean, noisy = (torch.cat([m.mean(0) for m in self.machine.infer(x)]) for x in train)
        self.clean_means, self.activity = clean, (clean - noisy).abs()
        self.thresholds.fill_(1)
        top = self.machine.infer(held_out.noisy)[-1]

        def score(layer: int, candidate: float) -> float:
            self.thresholds[layer] = candidate
            return mean_psnr(self.machine.generate(top, self._substitute), held_out.clean)

        for layer in range(-1, -layers - 1, -1):
            candidates = _THRESHOLDS if threshold is None else (threshold,)
            self.thresholds[layer] = max((score(layer, t), t) for t in candidates)[1]

    def _substitute(self, layer: int, means: Tensor) -> Tensor:
        """Equation 11."""
        is_noise = self.activity.split(self.hidden)[layer] > self.thresholds[layer]
        return torch.where(is_noise, self.clean_means.split(self.hidden)[layer], means)
