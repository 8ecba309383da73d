"""Telling a colour image from three unrelated channels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.arrays.units import Units

_LEAST_CORRELATION = 0.3
_CHANCE = 5  # standard deviations
_MOST_NOISE_RATIO = 4


def related(pixels: Tensor) -> Tensor:
    """Whether each frame's three channels (B, 3, H, W) share their units, and detail or grain: (B).

    A camera's grain is shared even where saturated colours make its channels' detail disagree.
    """
    if min(pixels.shape[2:]) < 16:
        return torch.zeros(len(pixels), dtype=torch.bool, device=pixels.device)
    planes = pixels.detach().flatten(0, 1)[:, None]
    rows = planes[:, :, :: max(planes.shape[2] // 32, 1)]
    units = Units.of(rows)

    def bounded(x: Tensor) -> Tensor:  # so that a hot pixel outweighs no cell
        return units.inward(x).clamp_(-8, 8).view(-1, 3, *x.shape[2:])

    steps = bounded(rows).diff().flatten(2)
    noise = steps.abs().nanmean(2) * units.scale.view(-1, 3)
    grain = steps.sign().nan_to_num_()
    # A cell's two halves have the same detail, but neither the same noise nor the same hot pixels.
    columns = bounded(planes.unfold(2, 4, 4).mean(-1))
    halves = columns[..., :-1:2] + columns[..., 1::2]
    left, right = _detail(halves[..., :-1:2]), _detail(halves[..., 1::2])
    linked = _correlate(left, right) | _correlate(grain, grain)
    grey = (halves[:, 1:] - halves[:, :1]).abs().nan_to_num_().amax((1, 2, 3)) == 0  # saved as RGB
    return linked & ~grey & (noise.amax(1) < _MOST_NOISE_RATIO * noise.amin(1))


def _detail(cells: Tensor) -> Tensor:
    down, across = cells.diff(dim=2), cells[..., 2:] - cells[..., :-2]
    detail = torch.cat([down.flatten(2), across.flatten(2)], 2).nan_to_num_()
    bound = 3 * detail.abs().mean(2, keepdim=True)
    return detail.clamp(-bound, bound)


def _correlate(first: Tensor, second: Tensor) -> Tensor:
    """Whether the channels correlate, in what two measurements (B, 3, N) have in common."""
    first, second = (F.normalize(x - x.mean(2, keepdim=True), dim=2) for x in (first, second))
    own = (first * second).sum(2).abs()
    pairs = (first * second.roll(1, 1) + second * first.roll(1, 1)).sum(2).abs() / 2
    least = _LEAST_CORRELATION * (own * own.roll(1, 1)).sqrt()
    chance = _CHANCE / first.shape[2] ** 0.5
    return (pairs > least.clamp_min(chance)).sum(1) >= 2  # two pairs join all three
