"""A bounded sample of an image, from which its units and its noise are taken."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays.layout import Layout, Window
from pydenoise.arrays.stack import Stack
from pydenoise.ops import native

WHOLE_PIXELS = 1 << 20  # a frame up to this size is its own overview
_MOSAIC_PIXELS = 1 << 18
_PATCH_SIDE = 128


def overview(stack: Stack, window: Window) -> Tensor:
    """Each frame of a batch, or a row of patches from each: (B, C, h, w)."""
    if stack.layout.height * stack.layout.width <= WHOLE_PIXELS:
        return stack.read(window)
    return _mosaic(stack, [window])


def pooled_overview(stack: Stack, channels: slice) -> Tensor:
    """One overview (1, C, h, w) of all the frames."""
    frames = [w._replace(channels=channels) for w in stack.layout.batches(0)]
    return overview(stack, frames[0]) if len(frames) == 1 else _mosaic(stack, frames)


def patches(layout: Layout, frames: Sequence[Window], count: int = 0) -> list[Window]:
    """Enough patches for a mosaic, or `count` of them, spread evenly over the frames."""
    height, width = _patch_shape(layout)
    down, across = -(-layout.height // height), -(-layout.width // width)
    total = len(frames) * down * across
    count = min(count or min(_MOSAIC_PIXELS // (height * width), 1024), total)
    chosen = []
    for i in range(count):
        # The golden ratio moves each patch along its share, so that no column is favoured.
        share = range(i * total // count, (i + 1) * total // count)
        place = share[int((0.5 + i * 0.6180339887) % 1 * len(share))]
        frame, row, column = map(int, np.unravel_index(place, (len(frames), down, across)))
        top, left = (
            min(row * height, layout.height - height),
            min(column * width, layout.width - width),
        )
        rows, columns = slice(top, top + height), slice(left, left + width)
        chosen.append(frames[frame]._replace(rows=rows, columns=columns))
    return chosen


def is_usable(mosaic: Tensor) -> bool:
    return _usable_share(mosaic) > 0.1


def _usable_share(pixels: Tensor) -> float:
    """The share of pixels that are finite and unlike their neighbour, in the worst plane."""
    steps = pixels.detach().flatten(2).diff()
    return float((steps.isfinite() & (steps != 0)).float().mean(2).nan_to_num().min())


def _patch_shape(layout: Layout) -> tuple[int, int]:
    width = min(layout.width, _PATCH_SIDE**2 // min(layout.height, _PATCH_SIDE))
    return min(layout.height, _PATCH_SIDE**2 // width), width


def _mosaic(stack: Stack, frames: Sequence[Window]) -> Tensor:
    pieces = [stack.read(window) for window in patches(stack.layout, frames)]
    mosaic = torch.cat(pieces, 3)
    if native.is_recorded(mosaic) or is_usable(mosaic):
        return mosaic
    # Nearly all of it was blank, so look further for the parts that hold data.
    windows = patches(stack.layout, frames, 1 << 14)
    windows.sort(key=lambda window: -_usable_share(stack.read(window)))
    return torch.cat([stack.read(window) for window in windows[: len(pieces)]], 3)
