"""Algorithm 1 of CNN-EM, for one frame (C, H, W) of about unit scale."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.arrays.gaps import Scene
from pydenoise.noise.fit import LEAST_SIGMA
from pydenoise.ops import acwmf, em
from pydenoise.ops.tv import split_bregman

Smoother = Callable[[Tensor, Tensor], Tensor]  # an image (C, H, W) and each channel's σ (C, 1, 1)

# All in units of the prior's noise level s, so that they hold at any scale.
COUPLING = 0.8  # η·s²
PENALTY = 4.0  # λ·s², for each unit of the TV weight
BREGMAN_STEPS = 3
FIRST_EM_STEPS = 20
SAMPLE_PIXELS = 1 << 15

P = dict(s=1.0, floor=1.0, s0=1.0, si=1.0, decay=0.5, boost=0.0, eps=1.0, first=1.0, eta=0.8)


class Iteration(NamedTuple):
    change: float  # ‖u − previous u‖²/‖previous u − its mean‖², which the stopping rule tests
    log_likelihood: float  # of f − u, for each pixel
    ratios: Tensor  # (C, K)
    variances: Tensor


def solve(
    scene: Scene, smooth: Smoother, components: int, tv_weight: float, max_iter: int, tol: float
) -> tuple[Tensor, list[Iteration]]:
    """The clean image u, and each iteration's record. The first holds the starting fit."""
    f, observed = scene.filled[0], scene.masked(scene.filled)[0]
    v, impulses = _without_impulses(f)
    u = smooth(v, (P["s0"] if impulses is None else P["si"]) * _laplacian_sigma(v, observed))
    ratios, variances, likelihood = _first_fit(
        observed - u, components, impulses, _laplacian_sigma(f, observed)
    )
    history = [Iteration(torch.inf, likelihood.mean().item(), ratios, variances)]

    s0 = (ratios / variances).sum(1).rsqrt()[:, None, None] * P["s"]
    floor = variances * P["floor"]
    mu, state = torch.zeros_like(f), None
    for it in range(max_iter):
        s = s0 * (1 + P["boost"] * P["decay"] ** it) if impulses is not None else s0
        eta = P["eta"] / s.square()
        # Noise classification (15).
        precision = em.precision((observed - u), ratios, variances).nan_to_num_()
        # Synthesis (11, 12): the fidelity and the pull towards u merge into one weighted term.
        a = precision + eta
        target = torch.lerp(u - mu, f, precision / a)
        if tv_weight > 0:
            unit = s.mean().item()
            v, state, _ = split_bregman(
                target,
                state,
                a,
                target,
                tv_weight / unit,
                PENALTY * tv_weight / unit**2,
                0,
                BREGMAN_STEPS,
            )
        else:
            v = target
        # Noise put back (6e).
        mu += P["eps"] * (v - u)
        # Smoothness (7).
        previous, u = u, smooth(v + mu, s)
        # Noise parameter estimation (14). u absorbs some noise, so σ would shrink without a floor.
        ratios, variances, likelihood = em.em_step(_sample(observed - u), ratios, variances)
        variances = variances.maximum(floor)
        # Convergence checking.
        change = (u - previous).square().sum() / (
            previous - previous.mean((1, 2), True)
        ).square().sum().clamp_min(1e-30)
        history.append(Iteration(change.item(), likelihood.mean().item(), ratios, variances))
        if "log" in P:
            P["log"](u)
        if change < tol:
            break
    return u, history


def _sample(residual: Tensor) -> Tensor:
    flat = residual.flatten(1)
    return flat[:, :: flat.shape[1] // SAMPLE_PIXELS | 1]


def _laplacian_sigma(f: Tensor, observed: Tensor) -> Tensor:
    """White noise of variance σ² gives the five-point Laplacian a variance of 20σ²."""
    x = F.pad(f, [1, 1, 1, 1], mode="replicate")
    laplacian = x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:] - 4 * f
    squares = _sample(laplacian + 0 * observed).square()
    return (squares.nanmean(1).nan_to_num() / 20).sqrt().clamp_min(LEAST_SIGMA)[:, None, None]


def _without_impulses(f: Tensor) -> tuple[Tensor, Tensor | None]:
    """The ACWMF's output and mask (19), if its outliers are impulses. Otherwise f itself."""
    filtered, mask = acwmf(f)
    flagged = _sample(mask).flatten()
    values, medians = (
        _sample(x - filtered.mean((1, 2), True)).flatten()[flagged] for x in (f, filtered)
    )
    if len(values) < 8:
        return f, None
    at_limit = _sample((f == f.amin((1, 2), True)) | (f == f.amax((1, 2), True))).flatten()[flagged]
    if at_limit.float().mean() > 0.6:
        return acwmf(f, salt_pepper=True)
    # Additive noise rides on the image, but an impulse forgets the value that it replaced.
    medians = medians - medians.mean()
    forgets = (values * medians).sum() < 0.5 * medians.square().sum()
    return (filtered, mask) if forgets else (f, None)


def _first_fit(
    residual: Tensor, components: int, impulses: Tensor | None, sigma: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """EM from σ²/10 and 9σ²/10 (20), and from the share of impulses if there are any."""
    shares = torch.linspace(0, 1, components, dtype=sigma.dtype, device=sigma.device)
    variances = sigma[:, 0].square() * 9**shares / 10
    ratios = torch.full_like(variances, 1 / components)
    if impulses is not None and components > 1:
        wide = impulses.float().mean((1, 2))[:, None].clamp(1e-4, 0.9)
        ratios = torch.cat([(1 - wide).expand(-1, components - 1) / (components - 1), wide], 1)
    ratios, variances, likelihood = em.em_step(
        _sample(residual), ratios, variances, steps=FIRST_EM_STEPS
    )
    return ratios, variances.clamp_min(LEAST_SIGMA**2), likelihood
