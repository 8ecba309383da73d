"""`denoise` for dask arrays: one task for each chunk, with its halo and its frame's overview."""

import itertools
from typing import Any

import dask.array as da
import numpy as np
from dask import delayed
from torch import Tensor

from pydenoise.arrays import overview as overviews
from pydenoise.arrays.layout import ChannelAxis, Layout, Window
from pydenoise.arrays.stack import Array, Output, Stack
from pydenoise.arrays.tiles import Tile, widen
from pydenoise.methods import tiled
from pydenoise.methods.options import Options
from pydenoise.networks.unet import STRIDE

_LEAST_CHUNK = 1024  # smaller chunks would be mostly halo


def denoise_lazily(
    image: da.Array,
    options: Options,
    channel_axis: ChannelAxis,
    invalid: Array,
    dtype: Any,
    out: Array,
) -> Array:
    stack = Stack(image, channel_axis, invalid)
    layout, result_dtype = stack.layout, np.dtype(image.dtype if dtype is None else dtype)
    if out is not None:
        target = Output(stack, dtype, out).array
        da.store(denoise_lazily(image, options, channel_axis, invalid, target.dtype, None), target)
        return out
    halo = tiled.halo(options, layout.channels)
    if 0 in layout.shape:
        return image.astype(result_dtype)
    arrays = [image, *(da.asarray(mask) for mask in stack.masks)]
    settings = options, layout.channel_axis, result_dtype
    meta = np.empty((0,) * image.ndim, result_dtype)
    inner_axes = dict.fromkeys(layout.order[len(layout.frames) :], -1)
    if layout.height * layout.width <= overviews.WHOLE_PIXELS:
        image = image.rechunk(inner_axes)
        masks = (mask.rechunk(image.chunks) for mask in arrays[1:])
        return da.map_blocks(_denoise_frames, image, *masks, settings=settings, meta=meta).rechunk(
            arrays[0].chunks
        )

    down, across = layout.order[-2:]
    row_cuts, column_cuts = (_cuts(image.chunks[axis]) for axis in (down, across))
    blocks = np.empty((*layout.frames, 1, len(row_cuts), len(column_cuts)), object)
    for place, frame in zip(np.ndindex(layout.frames), layout.batches(0), strict=True):
        patches = [layout.index(patch) for patch in overviews.patches(layout, [frame])]
        mosaic = delayed(tuple)([da.concatenate([a[p] for p in patches], across) for a in arrays])
        for (i, rows), (j, columns) in itertools.product(
            enumerate(row_cuts), enumerate(column_cuts)
        ):
            core = frame._replace(rows=rows, columns=columns)
            tile = Tile(core, widen(core, halo, layout.height, layout.width))
            pieces = [a[layout.index(tile.padded)] for a in arrays]
            task = delayed(_Chunk(settings, tile))(pieces, mosaic)
            shape = [cut.stop - cut.start for cut in layout.index(core)]
            blocks[*place, 0, i, j] = da.from_delayed(task, shape, meta=meta)
    blocks = blocks[..., 0, :, :] if layout.channel_axis is None else blocks
    return da.block(blocks.transpose(*np.argsort(layout.order)).tolist()).rechunk(image.chunks)


def _cuts(chunks: tuple[int, ...]) -> list[slice]:
    """The user's chunks, merged while they are small, and starting on the networks' stride."""
    edges, length = [0], sum(chunks)
    for end in itertools.accumulate(chunks[:-1]):
        if end - edges[-1] >= _LEAST_CHUNK:
            edges.append(end // STRIDE * STRIDE)
    return [slice(*pair) for pair in itertools.pairwise([*edges, length])]


Settings = tuple[Options, int | None, np.dtype[Any]]


def _denoise_frames(image: Array, invalid: Array = None, *, settings: Settings) -> Array:
    options, channel_axis, dtype = settings
    stack = Stack(image, channel_axis, invalid)
    output = Output(stack, dtype)
    tiled.denoise_stack(stack, output, options)
    return output.array


class _Chunk:
    """The task for one tile of a large frame. Each repeats the same small fit of the mosaic."""

    def __init__(self, settings: Settings, tile: Tile) -> None:
        self.settings, self.tile = settings, tile

    def __call__(self, pieces: list[Array], mosaic: tuple[Array, ...]) -> Array:
        options, channel_axis, dtype = self.settings
        stack = Stack(pieces[0], channel_axis, *pieces[1:])
        shared = Stack(mosaic[0], channel_axis, *mosaic[1:])

        def survey(stack: Stack, batch: Window) -> Tensor:
            seen = shared.read(_whole(shared.layout)._replace(channels=batch.channels))
            return seen if overviews.is_usable(seen) else overviews.overview(stack, batch)

        origin = self.tile.padded.rows.start, self.tile.padded.columns.start
        output = Output(stack, dtype, origin=origin)
        tiled.denoise_stack(stack, output, options, survey=survey)
        rows, columns = self.tile.inside
        return output.array[
            stack.layout.index(_whole(stack.layout)._replace(rows=rows, columns=columns))
        ]


def _whole(layout: Layout) -> Window:
    return next(layout.batches(0))
