"""`add_noise`: test images with any noise that the networks were trained on."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pydenoise.arrays.dtypes import exact_float
from pydenoise.arrays.layout import ChannelAxis
from pydenoise.arrays.stack import Array, Output, Stack
from pydenoise.arrays.units import Units
from pydenoise.noise.synthesis import Recipe, corrupt


def add_noise(
    image: Array,
    sigma: float | Sequence[float] = 0.0,
    *,
    channel_axis: ChannelAxis = "auto",
    limits: tuple[float, float] | None = None,
    dtype: Any = None,
    seed: int | np.random.Generator | None = None,
    **kinds: Any,
) -> Array:
    """A noisy copy, in the image's units. It holds floats, unless `dtype` says otherwise.

    Parameters
    ----------
    sigma, ratios
        Gaussian noise: one standard deviation, or a mixture's with the share of each.
    gain, gain_spread
        Shot noise, where this much intensity is one photon, and the relative standard deviation
        of that from photon to photon: about 0.4 in a photomultiplier, and 1 in an EMCCD.
    rician
        Take the magnitude of complex Gaussian noise, as MR scanners do.
    impulses, salt_pepper, salt
        The share of pixels replaced by a uniform value between the limits, or by a limit, and
        how often that is the upper one.
    hot_pixels, zingers, hot_level
        The share of pixels hit by bright spots, 1 or up to 3 pixels wide, that add a tenth to
        the whole of `hot_level` times the range.
    whole_pixels
        Impulses and bright spots hit all of a pixel's channels, not each on its own.
    variation
        The ratio of the highest local noise level to the lowest.
    blur, sharpen, blotches, demosaic
        Correlate the noise: a Gaussian's width in pixels, an unsharp mask's amount, the relative
        level of coarse noise, and Bayer interpolation.
    channel_correlation, channel_scales
        How much of the noise the channels share, and each one's relative level.
    clip, jpeg
        Clip to the limits, and compress at this quality.
    limits
        The range of intensities: 0 to 255 for uint8, and otherwise each frame's own.
    """
    stack, rng = Stack(image, channel_axis), np.random.default_rng(seed)
    recipe = Recipe(sigma, **kinds)
    output = Output(stack, exact_float(stack.dtype) if dtype is None else dtype)
    limits = (0, 255) if limits is None and stack.dtype == torch.uint8 else limits
    for window in stack.layout.batches(0):
        pixels = stack.read(window).detach()
        own = Units.of(pixels).limits
        frame_recipe = replace(recipe, limits=limits or (own.min().item(), own.max().item()))
        noisy = corrupt(pixels[0].nan_to_num(0, 0, 0).numpy(force=True), frame_recipe, rng)
        output.write(window, torch.where(pixels.isfinite(), pixels.new_tensor(noisy), torch.nan))
    return output.array
