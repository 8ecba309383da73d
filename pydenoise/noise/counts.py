"""Images of a few photons a pixel, where a network takes the rarer counts for impulses."""

import torch
import torch.nn.functional as F
from torch import Tensor

_CELL = 8
REACH = 3 * _CELL
_MOST_NOISE = 1.5  # in counts: above this the networks keep the mean themselves
_HOT = 8  # counts above the mean that no shot noise of that level reaches


def find_step(observed: Tensor, residual: Tensor, marks: Tensor) -> Tensor:
    """The size of one count (B, C, 1), from samples (B, C, N) in rows. 0 where none is needed."""
    jumps = (observed - observed.roll(1, 2)).abs_()
    step = torch.where(jumps > 0, jumps, torch.inf).amin(2, keepdim=True)
    noise = residual.abs().clamp_max_(_HOT * step).nanmean(2, keepdim=True)
    more_than_two_values = marks[..., 1:2] - marks[..., :1] > 1.5 * step
    return torch.where((noise < _MOST_NOISE * step) & more_than_two_values, step, 0)


def restore_means(noisy: Tensor, clean: Tensor, step: Tensor) -> Tensor:
    """Give back the local mean of what was removed, hot pixels aside."""
    removed = noisy - clean
    removed = removed * (removed.abs() < _HOT * step[..., None])
    cells = F.avg_pool2d(F.pad(F.avg_pool2d(removed, _CELL), [1] * 4, mode="replicate"), 3, 1)
    return clean + F.interpolate(cells, scale_factor=_CELL, mode="bilinear")
