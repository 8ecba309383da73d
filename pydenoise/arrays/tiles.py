"""Cutting a frame into tiles whose results are those of the whole."""

import itertools
import math
from typing import NamedTuple

from pydenoise.arrays.layout import Window

LONGEST_SIDE = 2560  # the convolution kernel's buffers grow with the width


class Tile(NamedTuple):
    core: Window  # what it gives
    padded: Window  # what it needs

    @property
    def inside(self) -> tuple[slice, slice]:
        """The core's rows and columns within the padded window."""
        rows, columns = (
            slice(core.start - padded.start, core.stop - padded.start)
            for core, padded in zip(self.core[2:], self.padded[2:], strict=True)
        )
        return rows, columns


def tiles(window: Window, pixels: int, halo: int, stride: int) -> list[Tile]:
    """The least work in tiles of about `pixels` each, halo included. Corners lie on the stride."""
    height, width = window.rows.stop, window.columns.stop
    if height * width <= pixels and width <= LONGEST_SIDE:
        return [Tile(window, window)]

    pixels = max(pixels, (3 * halo) ** 2)

    def cuts(length: int, count: int) -> list[int]:
        inner = (length - 2 * halo) / count  # the outer tiles need no halo on one side
        steps = (round((halo + i * inner) / stride) * stride for i in range(1, count))
        return [0, *steps, length]

    def needed(length: int, side: int) -> int:
        return 1 if length <= side else math.ceil((length - 2 * halo) / max(side - 2 * halo, halo))

    def grid(side: int) -> tuple[int, int]:
        across = needed(width, side)
        return needed(height, pixels * across // (width + 2 * halo * (across - 1))), across

    def work(counts: tuple[int, int]) -> int:
        return (height + 2 * halo * (counts[0] - 1)) * (width + 2 * halo * (counts[1] - 1))

    widest = min(LONGEST_SIDE, max(pixels // min(height, 3 * halo), 3 * halo))
    down, across = min(map(grid, range(widest, 3 * halo - 1, -stride * 4)), key=work)
    found = []
    for top, bottom in itertools.pairwise(cuts(height, down)):
        for left, right in itertools.pairwise(cuts(width, across)):
            core = window._replace(rows=slice(top, bottom), columns=slice(left, right))
            found.append(Tile(core, widen(core, halo, height, width)))
    return found


def widen(window: Window, halo: int, height: int, width: int) -> Window:
    rows, columns = (
        slice(max(cut.start - halo, 0), min(cut.stop + halo, length))
        for cut, length in zip(window[2:], (height, width), strict=True)
    )
    return window._replace(rows=rows, columns=columns)
