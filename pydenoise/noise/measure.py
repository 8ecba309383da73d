"""Unbiased noise parameters, measured where the image is smoothest."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import LEAST_SIGMA, NoiseFit, variance_factor

_STEPS = 40
_CANDIDATES = 1 << 17
_SMOOTH_SHARE = 1 / 3  # fewer would favour pixels whose noise happens to be low
_LEAST_SAMPLES = 4096
_TRUST = 100  # the samples, spread over all intensities, that the first slope is worth
_SMOOTH_ERROR = 0.6  # the local mean's error in smooth parts, as a share of the pilot's doubt


def measure(start: NoiseFit, observed: Tensor, clean: Tensor, doubt: Tensor) -> NoiseFit:
    """Improve a fit, given an image that is NaN where ignored, its denoised copy and the doubt.

    Each pixel is compared with the mean of its denoised neighbours, which holds next to none of
    its own noise.
    """
    intensity, doubt = _blur(clean, 5), _blur(doubt, 15)
    residual = observed - (9 * _blur(clean, 3) - clean) / 8
    factor = start.factor(intensity)
    roughness = torch.where(residual.isnan(), torch.nan, doubt * factor.rsqrt())
    step = observed.shape[2:].numel() // _CANDIDATES | 1
    roughness, *samples = (
        x.flatten(2)[..., ::step] for x in (roughness, residual, doubt, intensity)
    )
    counted = (~roughness.isnan()).sum(2, keepdim=True)
    wanted = (counted * _SMOOTH_SHARE).clamp_min(_LEAST_SAMPLES)
    count = min(int(wanted.max()), roughness.shape[2])
    smoothest = roughness.nan_to_num(torch.inf).topk(count, largest=False).indices
    residual, doubt, intensity = (x.gather(2, smoothest) for x in samples)
    residual = residual.masked_fill(torch.arange(count, device=wanted.device) >= wanted, torch.nan)
    return _fit_with_doubt(
        start,
        residual,
        _SMOOTH_ERROR * doubt,
        intensity,
        _TRUST * samples[2].double().var(2, correction=0)[..., None, None],
    )


def _blur(x: Tensor, side: int) -> Tensor:
    x = F.pad(x, [side // 2] * 4, mode="replicate")
    return x.unfold(2, side, 1).mean(-1).unfold(3, side, 1).mean(-1)


def _fit_with_doubt(
    start: NoiseFit, residual: Tensor, doubt: Tensor, intensity: Tensor, trust: Tensor
) -> NoiseFit:
    """The likeliest mixture and slope, if each sample (B, C, N) is noise plus N(0, doubt²).

    This is EM with Fisher scoring for the variances. NaN is ignored. Smooth parts may all have
    one intensity, so the slope is drawn to that of `start`, with the weight `trust`.
    """
    counted = residual.isfinite()[:, :, None].double()
    square, extra = (x.double().nan_to_num().square()[:, :, None] for x in (residual, doubt))
    offset = (intensity - start.level).double()[:, :, None]
    ratios, variances, slope = (
        x.double()[..., None] for x in (start.ratios, start.variances, start.slope)
    )
    for _ in range(_STEPS):
        noise = variances * variance_factor(offset, slope)
        total = noise + extra
        weights = counted * (ratios.log() - (total.log() + square / total) / 2).softmax(2)
        mass = weights.sum(3, keepdim=True) + 1e-9
        ratios = mass / mass.sum(2, keepdim=True)

        share, excess = noise / total, square / total - 1
        information = weights * share.square()
        score = weights * share * excess
        growth = score.sum(3, keepdim=True) / (information.sum(3, keepdim=True) + 1)
        lever = offset * variances / noise
        lever = lever - (information * lever).sum(3, keepdim=True) / (
            information.sum(3, keepdim=True) + 1
        )
        # The ridge keeps a flat field, which has no range of intensities, from fitting a slope.
        ridge = (information * noise).sum((2, 3), keepdim=True) / 100 + LEAST_SIGMA**2
        tilt = (score * lever).sum((2, 3), keepdim=True) - trust * (slope - start.slope[..., None])
        slope = slope + 0.5 * tilt / (
            (information * lever.square()).sum((2, 3), keepdim=True) + ridge + trust
        )
        variances = (variances * (1 + growth.clamp(-0.5, 1))).clamp_min(LEAST_SIGMA**2)

    variances, order = variances[..., 0].float().sort()
    ratios = ratios[..., 0].float().gather(2, order)
    return start._replace(ratios=ratios, variances=variances, slope=slope[..., 0].float())
