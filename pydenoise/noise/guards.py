"""Corrections for what a network cannot see in the part of an image that it looks at.

- At a few photons a pixel, it takes the rarer counts for impulses, and the image darkens.
- In a nearly clean image, it takes grass or sand for noise.
- On a page with no noise at all, it takes dots and small print for impulses.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import NoiseFit, Sample, is_lit, quantile
from pydenoise.noise.pages import is_page
from pydenoise.ops import native

_CELL = 8
REACH = 3 * _CELL
_MOST_COUNTS = 3  # noise, in counts, above which the networks keep the mean themselves
_ROUNDING = 1e-4  # smaller differences are float32's, not counts
_HOT = 16  # counts from the mean that shot noise of that level does not reach
_CLEAN, _NOISY = 0.02, 0.045  # noise over contrast: where the allowance is tightest, and gone
_TIGHTEST = 1.3
_CERTAIN = 6  # a change of so many times the pilot's doubt is an impulse
_NOTHING = 1e-9  # an allowance of 0 would mean no limit
_TOWERING = 16  # times the contrast: no ink is so far from its paper


class Guards(NamedTuple):
    """Each is (B, C, 1), and 0 where it does not apply."""

    step: Tensor  # the size of one count
    allowance: Tensor  # the local RMS that may be removed, at the noise model's level
    ink: Tensor  # on a page with no noise, the size below which a speck is no impulse


def find(
    sample: Sample, fit: NoiseFit, observed: Tensor, estimate: Tensor, doubt: Tensor
) -> Guards:
    """From the pilot's work on an image (B, C, H, W) that is NaN where it is ignored."""
    step = _step(sample.observed, sample.residual, fit.marks)
    contrast = sample.intensity.std(2, correction=0, keepdim=True)
    allowance = _allowance(fit, contrast, observed, estimate, doubt)
    page = is_page(observed, sample.observed)
    return Guards(step, allowance.masked_fill(page, _NOTHING), page * _TOWERING * contrast)


def _allowance(
    fit: NoiseFit, contrast: Tensor, observed: Tensor, estimate: Tensor, doubt: Tensor
) -> Tensor:
    floor = fit.marks[..., 2:]
    smooth = floor < 2 * _NOISY * contrast
    if not native.maybe(smooth):
        return torch.zeros_like(contrast)
    removed = observed - estimate
    factor = fit.factor(estimate)
    power = removed.square().masked_fill(_is_impulse(removed, doubt), 0)
    noise = _smoothest_rms((power / factor).masked_fill_(~is_lit(observed, fit.marks), torch.nan))
    # A dark background can be quiet while all that is lit is noisy.
    overall = 0.6 * power.flatten(2).nanmean(2, keepdim=True).sqrt()
    tightness = ((_NOISY - noise.maximum(overall) / contrast) / (_NOISY - _CLEAN)).clamp_max(1)
    # The pilot removes less than all of the noise, and the floor misses what is correlated.
    least = 0.5 * floor * factor.mean((2, 3))[..., None].clamp_min(1).rsqrt()
    allowance = _TIGHTEST * noise.maximum(least) / tightness
    return torch.where(smooth & (tightness > 0), allowance, 0)


def _step(observed: Tensor, residual: Tensor, marks: Tensor) -> Tensor:
    """From samples (B, C, N) that lie in rows."""
    jumps = (observed - observed.roll(1, 2)).abs_()
    step = torch.where(jumps > _ROUNDING, jumps, torch.inf).amin(2, keepdim=True)
    noise = residual.abs().clamp_max_(_HOT * step).nanmean(2, keepdim=True)
    more_than_two_values = marks[..., 1:2] - marks[..., :1] > 1.5 * step
    return torch.where((noise < _MOST_COUNTS * step) & more_than_two_values, step, 0)


def _smoothest_rms(power: Tensor) -> Tensor:
    """The root of the mean power in the tenth where it is lowest. NaN is ignored."""
    counted = (power == power).float()
    total, share = (
        F.avg_pool2d(x, 2 * _CELL, ceil_mode=True) for x in (power.nan_to_num(), counted)
    )
    return quantile(torch.where(share > 0.5, total / share, torch.nan), 0.1).nan_to_num().sqrt()


def correct(noisy: Tensor, clean: Tensor, doubt: Tensor, factor: Tensor, guards: Guards) -> Tensor:
    """`factor` is each pixel's variance over that at the noise model's level."""
    removed, step, allowance = noisy - clean, guards.step[..., None], guards.allowance[..., None]
    if native.maybe(allowance > 0):
        impulses = _is_impulse(removed, doubt) & (removed.abs() > guards.ink[..., None])
        power = _local_mean(removed.square().masked_fill(impulses, 0) / factor).detach()
        share = (allowance.square() / (power + 1e-30)).clamp_max(1)
        clean = torch.lerp(noisy, clean, share.masked_fill(impulses | (allowance == 0), 1))
    step = step * (allowance == 0)
    if native.maybe(step > 0):
        clean = clean + _local_mean(removed * (removed.abs() < _HOT * step))
    return clean


def _is_impulse(removed: Tensor, doubt: Tensor) -> Tensor:
    """Changes far beyond the doubt of the pixel, or the typical doubt of its cell."""
    cells = F.avg_pool2d(doubt.log(), _CELL, ceil_mode=True).exp()
    typical = F.interpolate(cells, scale_factor=_CELL)[:, :, : doubt.shape[2], : doubt.shape[3]]
    return removed.abs() > _CERTAIN * doubt.minimum(typical)


def _local_mean(x: Tensor) -> Tensor:
    cells = F.avg_pool2d(F.pad(F.avg_pool2d(x, _CELL), [1] * 4, mode="replicate"), 3, 1)
    return F.interpolate(cells, scale_factor=_CELL, mode="bilinear")
