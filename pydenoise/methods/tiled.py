"""Running a restorer over a stack in batches and tiles, so that memory stays bounded."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from pydenoise.arrays.layout import Window
from pydenoise.arrays.overview import WHOLE_PIXELS, overview
from pydenoise.arrays.stack import Output, Stack
from pydenoise.arrays.tiles import Tile, tiles
from pydenoise.methods import restorers
from pydenoise.methods.options import Options, choose_groups
from pydenoise.networks.unet import LEAST_SIDE, STRIDE
from pydenoise.ops import native

# Elements at a time. A CPU is fastest while a batch stays in its cache.
BATCH = {"cpu": 1 << 19, "cuda": 1 << 24}
TILE = {"cpu": 4_200_000, "cuda": 1 << 25}
_MEMORY = {("fast", 1): 1, ("fast", 3): 3, ("best", 1): 2.2, ("best", 3): 4.6}  # elements a pixel

Survey = Callable[[Stack, Window], Tensor]
Results = Iterator[tuple[Window, Tensor | None]]


def halo(options: Options, channels: int) -> int:
    cpu = torch.device("cpu")
    return max(
        restorers.halo(options.network(group, cpu), options.quality)
        for group in options.groups(channels)
    )


def denoise_stack(
    stack: Stack,
    output: Output,
    options: Options,
    advance: Callable[[int], object] = lambda elements: None,
    survey: Survey = overview,
) -> None:
    layout, kind = stack.layout, "cuda" if stack.device.type == "cuda" else "cpu"
    groups = options.groups(layout.channels)
    pixels = layout.height * layout.width
    waste = max(LEAST_SIDE / max(layout.height, 1), 1) * max(LEAST_SIDE / max(layout.width, 1), 1)
    budget = BATCH[kind] / waste if pixels <= WHOLE_PIXELS else 0
    room = int(TILE[kind] / waste / _MEMORY[options.quality, max(groups)])
    for batch in layout.batches(int(budget), split_channels=groups == (1,)):
        if options.changes_nothing:
            results: Results = ((tile.core, None) for tile in tiles(batch, room, STRIDE, STRIDE))
        else:
            results = _restore(stack, batch, options, survey, room)
        for window, values in results:
            output.write(window, values)
            advance(layout.size(window))
            del values


def _restore(stack: Stack, batch: Window, options: Options, survey: Survey, room: int) -> Results:
    """Where a batch mixes colour with unrelated channels, it goes through both networks."""
    kind = restorers.Blind if options.sigma is None else restorers.KnownSigma
    seen = survey(stack, batch)
    is_whole = survey is overview and stack.layout.height * stack.layout.width <= WHOLE_PIXELS
    if is_whole and _is_blank(seen):
        yield batch, None
        return
    groups, joint = choose_groups(options.groups(stack.layout.channels), seen)
    ways = [kind(options, seen, batch.channels, group) for group in groups]

    def restore(tile: Tile) -> Tensor:
        pixels = seen if is_whole and tile.padded == batch else stack.read(tile.padded)
        first, *other = (way(pixels, tile.inside) for way in ways)
        return first if joint is None else torch.where(joint[:, None, None, None], first, *other)

    for tile in tiles(batch, room, max(way.halo for way in ways), STRIDE):
        yield tile.core, restore(tile)


def _is_blank(frames: Tensor) -> bool:
    """Whether each plane holds one value. The first row mostly settles it."""
    corner = frames[:, :, :1, :1]
    return not any(native.maybe(part != corner) for part in (frames[:, :, :1], frames))
