"""Fitting the noise model to samples of a residual, as batched tensors."""

from typing import NamedTuple

from torch import Tensor

from pydenoise.ops import em, noise_fit

# Images are scaled to about one unit at the package's edge; float32 resolves nothing below this.
LEAST_SIGMA = 1e-6
LEAST_VARIANCE_FACTOR = 0.15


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
    residual: Tensor  # in rows, and with the pixels below them, for the correlation
    below: Tensor


def fit_noise(sample: Sample, marks: Tensor, components: int) -> NoiseFit:
    noise, _, intensity, scale, residual, below = sample
    model = noise_fit.fit_noise(noise, intensity, scale, residual, below, components)
    return NoiseFit(*model, marks)


def variance_factor(offset: Tensor, slope: Tensor) -> Tensor:
    """How many times larger the variance is at `offset` above the model's level."""
    return (1 + slope * offset).clamp_min(LEAST_VARIANCE_FACTOR)


def typical_sigma(ratios: Tensor, variances: Tensor) -> Tensor:
    """The geometric mean (..., 1) of the σs, which sparse outliers hardly move.

    In float32, its last bit would depend on a frame's place in the batch.
    """
    return (0.5 * (ratios * variances.double().log()).sum(-1, keepdim=True)).exp().to(ratios.dtype)


def is_lit(image: Tensor, marks: Tensor) -> Tensor:
    """Where an image is above its lowest value. Where no photon came, there is no noise to see."""
    return (image != marks[..., :1, None]) & ~image.isnan()


def quantile(planes: Tensor, share: float) -> Tensor:
    """The value (B, C, 1) that this share of each plane lies below. NaN is ignored."""
    ordered = planes.flatten(2).sort().values
    return ordered.gather(2, (share * (ordered == ordered).sum(2, keepdim=True)).long())


def check_components(components: int) -> None:
    if components not in range(1, em.MAX_COMPONENTS + 1):
        raise ValueError(f"components must be 1 to {em.MAX_COMPONENTS}, not {components}")
