"""Which axes of an array are frames, channels, rows and columns."""

import itertools
import math
from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Literal, NamedTuple

from torch import Tensor

ChannelAxis = int | Literal["auto"] | None


class Window(NamedTuple):
    """A box of the array, which reads as (B, C, h, w)."""

    frames: tuple[slice, ...]
    channels: slice
    rows: slice
    columns: slice


class Layout:
    def __init__(self, shape: Sequence[int], channel_axis: ChannelAxis) -> None:
        self.shape = tuple(shape)
        self.channel_axis = _resolve(self.shape, channel_axis)
        *frame_axes, down, across = (a for a in range(len(shape)) if a != self.channel_axis)
        channel_axes = [] if self.channel_axis is None else [self.channel_axis]
        self.order = (*frame_axes, *channel_axes, down, across)
        self.frames = tuple(shape[axis] for axis in frame_axes)
        self.channels = math.prod(shape[axis] for axis in channel_axes)
        self.height, self.width = shape[down], shape[across]

    def batches(self, elements: int, split_channels: bool = False) -> Iterator[Window]:
        """Whole frames, as many at a time as have about this many elements."""
        if 0 in self.shape:
            return
        room = elements // (self.height * self.width)
        cuts: list[list[slice]] = []
        for length in (self.channels, *reversed(self.frames)):
            step = max(min(room, length), 1) if cuts or split_channels else length
            cuts.insert(0, [slice(i, min(i + step, length)) for i in range(0, length, step)])
            room //= length
        for *frames, channels in itertools.product(*cuts):
            yield Window(tuple(frames), channels, slice(0, self.height), slice(0, self.width))

    def index(self, window: Window) -> tuple[slice, ...]:
        channels = () if self.channel_axis is None else (window.channels,)
        cuts = (*window.frames, *channels, window.rows, window.columns)
        return tuple(cut for _, cut in sorted(zip(self.order, cuts, strict=True)))

    def size(self, window: Window) -> int:
        return math.prod(cut.stop - cut.start for cut in self.index(window))

    def to_planes(self, box: Tensor) -> Tensor:
        channels = 1 if self.channel_axis is None else box.shape[self.channel_axis]
        box = box.permute(self.order)
        return box.reshape(-1, channels, *box.shape[-2:])

    def from_planes(self, planes: Tensor, window: Window) -> Tensor:
        lengths = [cut.stop - cut.start for cut in self.index(window)]
        box = planes.reshape([lengths[axis] for axis in self.order])
        return box.permute([self.order.index(axis) for axis in range(len(lengths))])


def _resolve(shape: tuple[int, ...], axis: ChannelAxis) -> int | None:
    if len(shape) < 2:
        raise ValueError(f"an image needs at least 2 dimensions, but its shape is {shape}")
    if axis is None:
        return None
    if axis == "auto":
        short = (len(shape) + a for a in (-1, -3) if len(shape) > 2 and shape[a] <= 4)
        return next(short, None)
    if not isinstance(axis, Integral):
        raise TypeError(f"channel_axis must be an integer, None or 'auto', not {axis!r}")
    if len(shape) < 3 or not -len(shape) <= axis < len(shape):
        raise ValueError(f"an image of shape {shape} cannot have channel_axis={axis}")
    return int(axis) % len(shape)
