"""Pixels that carry no measurement: NaN, and saturated or zero-filled areas."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.ops import native

CONSTANT_SIDE = 16
_WINDOW_RADIUS = 4
_HIDDEN_EDGE = 16
REACH = 40  # those three, in whole strides
_ICON_PIXELS = 100
_FILL_RADII = (1, 2, 5)


class Scene(NamedTuple):
    """An image (B, C, H, W) as the methods take it."""

    filled: Tensor  # with NaN, and the edges of constant areas, made up from the pixels around
    ignored: Tensor | None  # pixels that stay as they are and tell nothing of the noise

    @classmethod
    def of(cls, values: Tensor, keep_drawings: bool = False) -> "Scene":
        ignored = constant_areas(values)
        if keep_drawings and (drawn := drawings(values)) is not None:
            ignored = drawn.expand_as(values) if ignored is None else ignored | drawn
        if ignored is not None:
            return cls(_without_cliffs(values, ignored), ignored | values.isnan())
        if native.maybe(values.sum().isnan()):
            return cls(fill(values), values.isnan())
        return cls(values, None)

    def masked(self, values: Tensor) -> Tensor:
        """NaN at the ignored pixels."""
        return values if self.ignored is None else values.masked_fill(self.ignored, torch.nan)


def drawings(values: Tensor) -> Tensor | None:
    """The planes (B, C, 1, 1) that show no sign of noise, if there are any.

    In pixel art and charts, every pixel equals a neighbour. An icon is too small to tell.
    """

    def has_twin(x: Tensor) -> Tensor:
        down, across = x[:, :, 1:] == x[:, :, :-1], x[..., 1:] == x[..., :-1]
        paired = F.pad(down, [0, 0, 1, 0]) | F.pad(down, [0, 0, 0, 1])
        return paired | F.pad(across, [1, 0]) | F.pad(across, [0, 1])

    if values.shape[2:].numel() <= _ICON_PIXELS:
        return values.new_ones(1, 1, 1, 1, dtype=torch.bool)
    if not native.is_recorded(values):  # most images fail in their corner
        if not has_twin(values[:, :, :9, :9])[:, :, :8, :8].flatten(2).all(2).any():
            return None
    drawn = has_twin(values).flatten(2).all(2)[..., None, None]
    return drawn if native.maybe(drawn) else None


def constant_areas(values: Tensor) -> Tensor | None:
    """The pixels of every 16×16 square that holds one value, if there are any."""
    height, width = (min(side, CONSTANT_SIDE) for side in values.shape[2:])
    if height * width < 2 * CONSTANT_SIDE and values.shape[2:].numel() > height * width:
        return None  # in a thin image, so few pixels can agree by chance
    if not native.is_recorded(values):
        # Most images fail a far cheaper test: such a square holds 3×3 points of this lattice.
        lattice = values[:, :, ::5, ::5].contiguous()
        if not _squares(lattice, max(height // 5, 1), max(width // 5, 1)).any():
            return None
    squares = _squares(values, height, width)
    if not native.maybe(squares):
        return None
    outside = F.pad(~squares, [width - 1] * 2 + [height - 1] * 2, value=True)
    return ~boxes(outside, height, width)


def _squares(values: Tensor, height: int, width: int) -> Tensor:
    """The top left corners of the boxes that hold one value."""
    rows = _run(values[..., 1:] == values[..., :-1], width - 1, 3)
    first_column = values[..., : rows.shape[3]]
    columns = _run(first_column[:, :, 1:] == first_column[:, :, :-1], height - 1, 2)
    return _run(rows, height, 2) & columns


def boxes(mask: Tensor, height: int, width: int) -> Tensor:
    """The top left corners of the boxes that are set throughout."""
    return _run(_run(mask, height, 2), width, 3)


def _run(mask: Tensor, length: int, dim: int) -> Tensor:
    """Where `length` elements in a row are set, from each start."""
    if length == 0:
        return mask.new_ones([n + (axis == dim) for axis, n in enumerate(mask.shape)])
    covered = 1
    while covered < length:
        step = min(covered, length - covered)
        count = mask.shape[dim] - step
        mask, covered = mask.narrow(dim, 0, count) & mask.narrow(dim, step, count), covered + step
    return mask


def _without_cliffs(values: Tensor, constant: Tensor) -> Tensor:
    """Fill NaN, and constant areas where they cut the image off: such a cliff blinds a network.

    Where the image fades out, and around a lone hot pixel, they are the true background, and stay.
    """
    hidden = constant & _around(_cliffs(values, constant), _HIDDEN_EDGE)
    if not native.maybe(hidden | values.isnan()):
        return values
    lone = ~constant & (_count(constant) > 3 * (2 * _WINDOW_RADIUS + 1) ** 2 // 4)
    hidden = hidden & ~_around(lone, _WINDOW_RADIUS) | values.isnan()
    return torch.where(hidden, fill(values.masked_fill(constant | lone, torch.nan)), values)


def _cliffs(values: Tensor, constant: Tensor) -> Tensor:
    """Where several steps out of a constant area are far larger than the steps after them."""
    jumps = torch.zeros_like(constant)
    for dim in (2, 3):
        length, steps = values.shape[dim] - 2, values.diff(dim=dim).abs_()
        for outer, inner in [(0, 1), (1, 0)] * (length > 0):
            first, second = (steps.narrow(dim, i, length) for i in (outer, inner))
            leaves = constant.narrow(dim, 2 * outer, length) & (second > 0) & (first > 3 * second)
            jumps.narrow(dim, 1, length).logical_or_(leaves)
    return _count(jumps) > _WINDOW_RADIUS


def _count(mask: Tensor) -> Tensor:
    return _box(mask.to(torch.uint8), _WINDOW_RADIUS)


def _around(mask: Tensor, radius: int) -> Tensor:
    clear = F.pad(~mask, [radius] * 4, value=True)
    return ~boxes(clear, 2 * radius + 1, 2 * radius + 1)


def fill(values: Tensor) -> Tensor:
    """Grow local means into the NaN. Only nearby pixels count, so that tiles agree."""
    for radius in _FILL_RADII:
        missing = values.isnan()
        if not native.maybe(missing):
            return values
        total, count = (_box(x, radius) for x in (values.nan_to_num(), (~missing).to(values.dtype)))
        mean = torch.where(count > 0, total / count.clamp_min(1), torch.nan)
        values = torch.where(missing, mean, values)
    return values.nan_to_num()


def _box(x: Tensor, radius: int) -> Tensor:
    if x.is_cuda:  # one launch; on a CPU, pooling is far slower than shifted sums
        floats = x if x.is_floating_point() else x.float()
        return F.avg_pool2d(floats, 2 * radius + 1, 1, radius, divisor_override=1)
    for dim in (2, 3):
        length, total = x.shape[dim], x.clone()
        for shift in range(1, min(radius, length - 1) + 1):
            total.narrow(dim, shift, length - shift).add_(x.narrow(dim, 0, length - shift))
            total.narrow(dim, 0, length - shift).add_(x.narrow(dim, shift, length - shift))
        x = total
    return x
