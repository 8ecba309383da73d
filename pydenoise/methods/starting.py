"""How CNN-EM starts: with the ACWMF if the noise has impulses, and otherwise from the image."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import LEAST_SIGMA
from pydenoise.ops import acwmf, em

EM_STEPS = 20
SAMPLE_PIXELS = 1 << 15


class Settings(NamedTuple):
    """Relative to the noise, so that they hold in any units. Chosen on validation images."""

    first_level: float  # the CNN's first σ, over the Laplacian's estimate
    level: float  # its later σ, s, over (Σ rₖ/σₖ²)^(−1/2)
    coupling: float  # η·s²


MIXTURE, IMPULSES = Settings(1.05, 1.0, 0.8), Settings(2.0, 1.1, 0.9)


class Start:
    """`observed` is f (C, H, W) with NaN where it is ignored."""

    def __init__(self, f: Tensor, observed: Tensor) -> None:
        self.image, self.impulses = _without_impulses(f)
        self.settings = MIXTURE if self.impulses is None else IMPULSES
        self.overall = _laplacian_sigma(f, observed)
        rest = self.overall if self.impulses is None else _laplacian_sigma(self.image, observed)
        self.sigma = self.settings.first_level * rest[..., None]

    def fit(self, residual: Tensor, components: int) -> tuple[Tensor, Tensor, Tensor]:
        """EM from variances of σ²/10 to 9σ²/10 (20), and from the share of impulses (19)."""
        spread = torch.linspace(0, 1, components, dtype=residual.dtype, device=residual.device)
        variances = self.overall.square() * 9**spread / 10
        ratios = torch.full_like(variances, 1 / components)
        if self.impulses is not None and components > 1:
            ratios[:, -1] = self.impulses.float().mean((1, 2)).clamp(1e-4, 0.9)
            ratios[:, :-1] = (1 - ratios[:, -1:]) / (components - 1)
        ratios, variances, likelihood = em.em_step(
            sample(residual), ratios, variances, steps=EM_STEPS
        )
        return ratios, variances.clamp_min(LEAST_SIGMA**2), likelihood


def sample(planes: Tensor) -> Tensor:
    flat = planes.flatten(1)
    return flat[:, :: flat.shape[1] // SAMPLE_PIXELS | 1]


def _laplacian_sigma(f: Tensor, observed: Tensor) -> Tensor:
    """(C, 1). White noise of variance σ² gives the five-point Laplacian a variance of 20σ²."""
    x = F.pad(f, [1, 1, 1, 1], mode="replicate")
    laplacian = x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:] - 4 * f
    squares = (sample(laplacian) + 0 * sample(observed)).square()
    return (squares.nanmean(1, keepdim=True).nan_to_num() / 20).sqrt().clamp_min(LEAST_SIGMA)


def _without_impulses(f: Tensor) -> tuple[Tensor, Tensor | None]:
    """The ACWMF's output and mask, if what it finds are impulses. Otherwise f itself."""
    filtered, mask = acwmf(f)
    centre = filtered.mean((1, 2), keepdim=True)
    at_limit = (f == f.amin((1, 2), keepdim=True)) | (f == f.amax((1, 2), keepdim=True))
    values, medians, at_limit = (
        sample(x)[sample(mask)] for x in (f - centre, filtered - centre, at_limit)
    )
    if len(values) < 8:
        return f, None
    if at_limit.float().mean() > 0.6:
        return acwmf(f, salt_pepper=True)
    # Additive noise rides on the image, but an impulse forgets the value that it replaced.
    medians = medians - medians.mean()
    forgets = (values * medians).sum() < 0.5 * medians.square().sum()
    # Hot pixels are additive too, but far rarer and wider than a mixture's second class.
    towering = (f - filtered).square().mean() > 25 * _laplacian_sigma(filtered, f).square().mean()
    return (filtered, mask) if forgets or towering else (f, None)
