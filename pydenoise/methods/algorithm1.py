"""Algorithm 1 of CNN-EM, for one frame (C, H, W) of about unit scale."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pydenoise.arrays.gaps import Scene
from pydenoise.methods import starting
from pydenoise.ops import em
from pydenoise.ops.tv import split_bregman

Smoother = Callable[[Tensor, Tensor], Tensor]  # an image (C, H, W) and each channel's σ (C, 1, 1)

PENALTY = 4.0  # λ·s², for each unit of the TV weight
BREGMAN_STEPS = 3
FULL_STEPS = 4  # later steps shrink, because a CNN is no proximal map and the iteration drifts


class Iteration(NamedTuple):
    change: float  # what the stopping rule tests
    log_likelihood: float  # of f − u, for each pixel
    ratios: Tensor  # (C, K)
    variances: Tensor


def solve(
    scene: Scene, smooth: Smoother, components: int, tv_weight: float, max_iter: int, tol: float
) -> tuple[Tensor, list[Iteration]]:
    """The clean image u, and each iteration's record. The first holds the starting fit."""
    f, observed = scene.filled[0], scene.masked(scene.filled)[0]
    start = starting.Start(f, observed)
    u = smooth(start.image, start.sigma)
    ratios, variances, likelihood = start.fit(observed - u, components)
    history = [Iteration(torch.inf, likelihood.mean().item(), ratios, variances)]

    s = start.settings.level * (ratios / variances).sum(1).rsqrt()[:, None, None]
    eta, unit, floor = start.settings.coupling / s.square(), s.mean().item(), variances
    total_variation = tv_weight / unit, PENALTY * tv_weight / unit**2, 0, BREGMAN_STEPS
    mu, bregman = torch.zeros_like(f), None
    while len(history) <= max_iter and not history[-1].change < tol:
        step = min(FULL_STEPS / len(history), 1) ** 4

        # Noise classification (15), as each pixel's weight Σ wₖ/σₖ².
        precision = em.precision(observed - u, ratios, variances)
        precision = precision if scene.ignored is None else precision * ~scene.ignored[0]

        # Synthesis (11, 12). The fidelity and the pull towards u − μ merge into one term.
        a = precision + eta
        v = torch.lerp(u - mu, f, precision / a)
        if tv_weight > 0:
            v, bregman, _ = split_bregman(v, bregman, a, v, *total_variation)

        # Noise put back (6e).
        mu.add_(v - u, alpha=step)

        # Smoothness (7).
        previous, u = u, u.lerp(smooth(v + mu, s), step)

        # Noise parameter estimation (14). u absorbs noise, so σ would shrink without a floor.
        ratios, variances, likelihood = em.em_step(starting.sample(observed - u), ratios, variances)
        variances = variances.maximum(floor)

        history.append(Iteration(_change(previous, u), likelihood.mean().item(), ratios, variances))
    return u, history


def _change(previous: Tensor, u: Tensor) -> float:
    """Relative to the variance, not the paper's ‖u‖², so that an offset changes nothing."""
    spread = (previous - previous.mean((1, 2), keepdim=True)).square().sum()
    return ((u - previous).square().sum() / spread.clamp_min(1e-30)).item()
