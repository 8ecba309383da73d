"""`estimate_noise`: the noise model on its own."""

import os

import numpy as np
import torch

from pydenoise.arrays.layout import ChannelAxis
from pydenoise.arrays.overview import pooled_overview
from pydenoise.arrays.stack import Array, Stack
from pydenoise.methods.options import Options, choose_groups
from pydenoise.methods.restorers import Blind
from pydenoise.noise import conversion
from pydenoise.noise.fit import check_components
from pydenoise.noise.model import NoiseModel


@torch.no_grad()
def estimate_noise(
    image: Array,
    *,
    channel_axis: ChannelAxis = "auto",
    components: int = 2,
    invalid: Array = None,
    rgb: bool = True,
    model: str | os.PathLike[str] | None = None,
) -> NoiseModel:
    """Fit each channel's noise with a mixture of `components` Gaussians, from 1 to 8.

    A stack's frames are pooled. For one frame, `denoise(f, noise=estimate_noise(f))` equals
    `denoise(f)`. The other parameters are those of `denoise`.
    """
    check_components(components)
    stack, options = Stack(image, channel_axis, invalid), Options(rgb=rgb, model=model)
    layout = stack.layout
    if 0 in layout.shape:
        raise ValueError(f"an empty image, of shape {layout.shape}, has no noise to estimate")
    groups, parts = options.groups(layout.channels), []
    for first in range(0, layout.channels, max(groups)):
        channels = slice(first, first + max(groups))
        with torch.autocast(stack.device.type, enabled=False):
            overview = pooled_overview(stack, channels)
            (group,), _ = choose_groups(groups, overview)
            blind = Blind(options, overview, channels, group, components)
            parts.append(
                conversion.to_arrays(
                    blind.measured(), blind.fit, blind.guards, blind.is_white, blind.units
                )
            )
    arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    joint = group == 3 if layout.channels == 3 else None
    return NoiseModel.from_channels(arrays, layout.channel_axis is not None, joint)
