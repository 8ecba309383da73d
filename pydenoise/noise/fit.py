"""Fitting the noise model to samples of a residual, as batched tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from pydenoise.ops import em

# Images are scaled to about one unit at the package's edge; float32 resolves nothing below this.
LEAST_SIGMA = 1e-6
LEAST_VARIANCE_FACTOR = 0.15
EM_STEPS = 12


class NoiseFit(NamedTuple):
    """Noise at intensity u is a mixture with variances `variances·(1 + slope·(u − level))`."""

    ratios: Tensor  # (B, C, K)
    variances: Tensor  # (B, C, K)
    level: Tensor  # (B, C, 1)
    slope: Tensor  # (B, C, 1)
    correlation: Tensor  # (B, C, 2): with the pixel below, and with the pixel to the right
    marks: Tensor  # (B, C, 3): the lowest and highest values, where clipping would be; the floor

    def factor(self, image: Tensor) -> Tensor:
        """The variance at each pixel of (B, C, H, W), over that at the level."""
        return variance_factor(image - self.level[..., None], self.slope[..., None])


class Sample(NamedTuple):
    """Pixels to fit, each (B, C, N). NaN noise is ignored."""

    noise: Tensor
    observed: Tensor
    intensity: Tensor
    scale: Tensor  # a rough local σ
    residual: Tensor  # with its neighbours below and to the right, for the correlation
    below: Tensor
    right: Tensor


def fit_noise(sample: Sample, marks: Tensor, components: int) -> NoiseFit:
    level, slope = fit_variance_line(sample.noise, sample.intensity, sample.scale)
    factor = variance_factor(sample.intensity - level, slope)
    ratios, variances = fit_mixture(sample.noise * factor.rsqrt(), components)
    correlation = _correlation(sample, typical_sigma(ratios, variances))
    return NoiseFit(ratios, variances, level, slope, correlation, marks)


def variance_factor(offset: Tensor, slope: Tensor) -> Tensor:
    """How many times larger the variance is at `offset` above the model's level."""
    return (1 + slope * offset).clamp_min(LEAST_VARIANCE_FACTOR)


def fit_variance_line(noise: Tensor, intensity: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    """The level and slope (..., 1) of variance against intensity, from samples (..., N).

    This is a regression with Student's t weights, so that impulses and the wide components of a
    mixture do not tilt the line. It starts from each sample's local `scale`. NaN is ignored.
    """
    counted = (noise == noise).to(noise.dtype)
    square = noise.nan_to_num().square()
    variance = scale.square()
    for _ in range(3):
        bounded = 3 * square / (2 + square / variance)
        weight = counted * (variance.amin(-1, keepdim=True) / variance).square()
        weight = weight / weight.sum(-1, keepdim=True).clamp_min(1e-30)
        level = (weight * intensity).sum(-1, keepdim=True)
        base = (weight * bounded).sum(-1, keepdim=True) + LEAST_SIGMA**2
        offset = intensity - level
        lever = weight * offset
        # The ridge keeps a flat field, which has no range of intensities, from fitting a slope.
        spread = (lever * offset).sum(-1, keepdim=True) + base
        slope = (lever * bounded).sum(-1, keepdim=True) / spread / base
        variance = base * variance_factor(offset, slope)
    return level, slope


def fit_mixture(noise: Tensor, components: int, steps: int = EM_STEPS) -> tuple[Tensor, Tensor]:
    """Ratios and ascending variances (..., K) of samples (..., N). NaN is ignored."""
    # Start with the variances spread from the typical sample's to past the mean square.
    square = noise.square() + LEAST_SIGMA**2
    narrow = square.log().nanmean(-1, keepdim=True).nan_to_num(-60) + 0.6
    wide = square.nanmean(-1, keepdim=True).log().nan_to_num(-60) + 0.6
    share = torch.linspace(0, 1, components, device=noise.device, dtype=noise.dtype)
    variances = torch.lerp(narrow, wide, share).exp()
    ratios = torch.full_like(variances, 1 / components)
    ratios, variances, _ = em.em_step(noise, ratios, variances, steps=steps)
    return ratios, variances.clamp_min(LEAST_SIGMA**2)


def _correlation(sample: Sample, sigma: Tensor) -> Tensor:
    trio = (torch.stack([sample.residual, sample.below, sample.right]) / sigma).nan_to_num_()
    power, down, across = (trio.clamp_(-3, 3) * trio[0]).mean(-1)
    return (torch.stack([down, across], -1) / (power[..., None] + 1e-6)).clamp(-1, 1)


def typical_sigma(ratios: Tensor, variances: Tensor) -> Tensor:
    """The geometric mean (..., 1) of the σs, which sparse outliers hardly move."""
    return (0.5 * (ratios * variances.log()).sum(-1, keepdim=True)).exp()


def lowest_tenth(planes: Tensor) -> Tensor:
    """The value (B, C, 1) that a tenth of each plane lies below. NaN is ignored."""
    ordered = planes.flatten(2).sort().values
    return ordered.gather(2, (ordered == ordered).sum(2, keepdim=True) // 10)


def check_components(components: int) -> None:
    if components not in range(1, em.MAX_COMPONENTS + 1):
        raise ValueError(f"components must be 1 to {em.MAX_COMPONENTS}, not {components}")
