"""Telling clean text and line art from noise, which to a network they look like."""

import torch
from torch import Tensor

from pydenoise.arrays.gaps import boxes
from pydenoise.ops import native

_PAPER_RUN, _LEAST_PAPER = 16, 0.05
_WIDEST_STROKE, _MOST_WIDE = 7, 0.02  # of the ink
_LEAST_SOLID = 0.001  # of the ink
_MOST_DOTS, _MOST_DOTS_OF_SOLID = 0.001, 0.015


def is_page(image: Tensor, sampled_rows: Tensor) -> Tensor:
    """Whether each plane (B, C, 1) has blank paper, thin strokes of solid ink, and few lone dots.

    Dense noise leaves no blank runs, a noisy object is wider than a stroke, its extreme values
    do not repeat, and sparse noise is mostly dots. NaN counts as paper.
    """
    likely = (~(sampled_rows.diff().abs() > 0)).float().mean(2, keepdim=True) > 0.3
    if min(image.shape[2:]) <= _PAPER_RUN or not native.maybe(likely):
        return torch.zeros_like(likely)
    down, across = (~(image.diff(dim=dim).abs() > 0) for dim in (2, 3))
    paper = _share(boxes(across, 1, _PAPER_RUN)) + _share(boxes(down, _PAPER_RUN, 1))
    flat_down, flat_across = boxes(down, 2, 1)[..., 1:-1], boxes(across, 1, 2)[:, :, 1:-1]
    ink = ~(flat_down | flat_across)
    wide = boxes(ink, _WIDEST_STROKE, _WIDEST_STROKE)
    ring = flat_across[:, :, :-2, 1:-1] & flat_across[:, :, 2:, 1:-1]
    ring = ring & flat_down[:, :, 1:-1, :-2] & flat_down[:, :, 1:-1, 2:]
    dots = ring & ink[:, :, 1:-1, 1:-1]
    ends = (end.nan_to_num(-torch.inf) for end in (image, -image))
    solid = torch.minimum(*(_share(end == end.amax((2, 3), keepdim=True)) for end in ends))
    return (
        likely
        & (solid > _LEAST_SOLID * _share(ink) + 3 / image.shape[2:].numel())
        & (paper > _LEAST_PAPER)
        & (_share(wide) <= _MOST_WIDE * _share(ink))
        & (_share(dots) < _MOST_DOTS + _MOST_DOTS_OF_SOLID * solid)
    )


def _share(mask: Tensor) -> Tensor:
    return mask.flatten(2).float().mean(2, keepdim=True)
