"""Telling the frames that suit the networks for white noise, before any network has run.

Small networks denoise better the less they have to know. These ones learn what passes here.
"""

import torch
from torch import Tensor

from pydenoise.noise.fit import quantile

_LEAST_SIDE = 96  # in smaller frames, chance would decide
_CELL, _MOST_CELLS = 16, 12  # a side, and along each axis
_SMOOTH_SHARE = 0.25
_MOST_COLOUR = 1.35  # between the powers of two bands
_MOST_UNEVEN = 2.6  # between the powers of a rough cell and a quiet one
_MOST_GROWTH = 1.3  # between the powers of the brighter and the darker cells
_MOST_RANGE = 40  # times the noise: beyond it lie stars, hot pixels and nearly clean images
_LEAST_CONTRAST = 0.8  # times the noise: in fainter scenes, these networks would see ripples
_MOST_GAPS = 0.06  # of the cells: beside a filled gap, these networks leave more noise
_STILL, _MOST_STILL = 1 / 250, 0.25  # a step of next to nothing, over the range, and their share


def frames(observed: Tensor, limits: Tensor) -> Tensor:
    """Which frames (B) to give to the white networks, by their planes' `limits` (B, C, 2)."""
    if min(observed.shape[2:]) < _LEAST_SIDE:
        return observed.new_zeros(len(observed), dtype=torch.bool)
    return is_white(observed, limits.diff().amax((1, 2)))


def is_white(
    observed: Tensor, span: Tensor, slack: float = 1, least_contrast: float = _LEAST_CONTRAST
) -> Tensor:
    """Whether each frame's noise (B) is white, even, and strong beside its `span` of values (B).

    The scene must show through it. `observed` (B, C, H, W) is NaN where it is ignored.
    """
    cells = observed.detach()
    for dim in (2, 3):
        cells = cells.unfold(dim, _CELL, max(cells.shape[dim] // _MOST_CELLS, _CELL))
    coarse, *bands = _haar(cells.permute(0, 4, 5, 1, 2, 3).flatten(4))
    means, down, across, diagonal = _haar(coarse)
    # Cells are chosen by other bands than those compared, or the choice would tilt the spectrum.
    roughness = _power(down) + _power(across)
    powers = torch.cat([_power(band) for band in (diagonal, *bands)], 1)
    smooth = roughness <= quantile(roughness, _SMOOTH_SHARE)
    spectrum = powers.masked_fill(~smooth, torch.nan).nanmean(2)
    finest = powers[:, -1:]
    even = quantile(finest, 0.75) < slack * _MOST_UNEVEN * quantile(finest, 0.1)
    # Shot noise on a dim specimen can be that even, but it grows with the light.
    light = means.nanmean((1, 2, 3))[:, None] / 4  # each Haar step doubles a mean
    bright = light > quantile(light, 0.5)
    lit, dark = (quantile(finest.masked_fill(other, torch.nan), 0.5) for other in (~bright, bright))
    even &= lit < slack * _MOST_GROWTH * dark
    flat = spectrum.amax(1) < slack * _MOST_COLOUR * spectrum.amin(1)
    sigma = spectrum[:, -1].sqrt()
    strong = span < slack * _MOST_RANGE * sigma
    shows = (quantile(light, 0.9) - quantile(light, 0.1)).flatten() >= least_contrast * sigma
    whole = light.isnan().float().mean((1, 2)) < _MOST_GAPS
    # Halftones and speckle have a flat spectrum too, but no noise between their dots.
    steps = bands[-1].flatten(1).abs()
    still = (steps < _STILL * span[:, None]).sum(1) / (steps == steps).sum(1)
    return even.flatten() & flat & strong & shows & whole & (still < slack * _MOST_STILL)


def _haar(cells: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The mean and the three differences of each 2×2 in (B, y, x, C, cells)."""
    upper, lower = cells[:, 0::2] / 2, cells[:, 1::2] / 2
    (a, b), (c, d) = ((x[:, :, 0::2], x[:, :, 1::2]) for x in (upper + lower, upper - lower))
    return a + b, c + d, a - b, c - d


def _power(band: Tensor) -> Tensor:
    return band.square().nanmean((1, 2, 3))[:, None]
