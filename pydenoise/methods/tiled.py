"""Running a restorer over a stack in batches and tiles, so that memory stays bounded."""

from collections.abc import Callable

import torch
from torch import Tensor

from pydenoise.arrays.layout import Window
from pydenoise.arrays.overview import WHOLE_PIXELS, overview
from pydenoise.arrays.stack import Output, Stack
from pydenoise.arrays.tiles import Tile, tiles
from pydenoise.methods import restorers
from pydenoise.methods.options import Options, choose_groups
from pydenoise.networks.unet import LEAST_SIDE, STRIDE

# Elements at a time. A CPU is fastest while a batch stays in its cache.
BATCH = {"cpu": 1 << 19, "cuda": 1 << 24}
TILE = {"cpu": 9 << 19, "cuda": 1 << 25}

Survey = Callable[[Stack, Window], Tensor]


def halo(options: Options, channels: int) -> int:
    cpu = torch.device("cpu")
    return max(restorers.halo(options.network(group, cpu)) for group in options.groups(channels))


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
    room = int(TILE[kind] / waste / max(groups) / (1 if options.quality == "fast" else 1.3))
    reach = halo(options, layout.channels)
    for batch in layout.batches(int(budget), split_channels=groups == (1,)):
        restore = (
            _nothing
            if options.changes_nothing
            else _restorer(stack, batch, options, groups, survey)
        )
        for tile in tiles(batch, room, reach, STRIDE):
            output.write(tile.core, restore(tile))
            advance(layout.size(tile.core))


def _nothing(tile: Tile) -> Tensor | None:
    return None


def _restorer(
    stack: Stack, batch: Window, options: Options, groups: tuple[int, ...], survey: Survey
) -> Callable[[Tile], Tensor | None]:
    kind = restorers.Blind if options.sigma is None else restorers.KnownSigma
    seen = survey(stack, batch)
    is_whole = survey is overview and stack.layout.height * stack.layout.width <= WHOLE_PIXELS
    ways = [
        (kind(options, seen, batch.channels, group), frames)
        for group, frames in choose_groups(groups, seen).items()
    ]

    def restore(tile: Tile) -> Tensor:
        pixels = seen if is_whole and tile.padded == batch else stack.read(tile.padded)
        result = ways[0][0](pixels, tile.inside)
        for other, frames in ways[1:]:
            assert frames is not None
            result = torch.where(frames[:, None, None, None], other(pixels, tile.inside), result)
        return result

    return restore
