"""Telling a colour image from three unrelated channels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.arrays.units import Units

_LEAST_CORRELATION = 0.3
_MOST_NOISE_RATIO = 4


def related(pixels: Tensor) -> Tensor:
    """Whether each frame's three channels (B, 3, H, W) share their detail and their units: (B)."""
    if min(pixels.shape[2:]) < 16:
        return torch.zeros(len(pixels), dtype=torch.bool, device=pixels.device)
    planes = pixels.detach().flatten(0, 1)[:, None]
    units = Units.of(planes)
    values = units.inward(planes).view_as(pixels).clamp(-30, 30)  # a hot pixel outweighs no cell
    lines = values[:, :, :: max(values.shape[2] // 32, 1)]
    noise = lines.diff().abs().nanmean((2, 3)) * units.scale.view(-1, 3)
    cells = F.avg_pool2d(values, 4)
    detail = torch.cat(
        [(cells[:, :, 2:] - cells[:, :, :-2]).flatten(2), cells.diff().flatten(2)], 2
    )
    detail = detail.nan_to_num_()
    bound = 3 * detail.abs().mean(2, keepdim=True)
    detail = detail.clamp(-bound, bound)
    detail = F.normalize(detail - detail.mean(2, keepdim=True), dim=2)
    pairs = (detail * detail.roll(1, 1)).sum(2).abs()
    chance = 5 / detail.shape[2] ** 0.5
    linked = pairs.median(1).values > max(_LEAST_CORRELATION, chance)  # two pairs join all three
    grey = (cells[:, 1:] - cells[:, :1]).abs().nan_to_num_().amax((1, 2, 3)) == 0  # saved as RGB
    return linked & ~grey & (noise.amax(1) < _MOST_NOISE_RATIO * noise.amin(1))
