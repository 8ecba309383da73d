"""`denoise`: the function that most users need."""

import math
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import Tensor
from tqdm import tqdm

from pydenoise.arrays.layout import ChannelAxis
from pydenoise.arrays.stack import Array, Output, Stack
from pydenoise.methods.options import Options
from pydenoise.methods.tiled import denoise_stack
from pydenoise.noise.model import NoiseModel


def denoise(
    image: Array,
    *,
    channel_axis: ChannelAxis = "auto",
    rgb: bool = True,
    quality: Literal["fast", "best"] = "fast",
    model: str | os.PathLike[str] | None = None,
    noise: NoiseModel | None = None,
    sigma: float | Sequence[float] | None = None,
    impulses: bool = True,
    strength: float = 1.0,
    invalid: Array = None,
    dtype: Any = None,
    out: Array = None,
    progress: bool = False,
) -> Array:
    """Remove noise of an unknown kind and level, and keep shape, dtype, units and device.

    A pilot CNN makes a first estimate, EM fits a noise model to what that removed, and a refiner
    CNN returns the image. NaN, infinities and constant areas of at least 16×16 pixels stay as they
    are.

    Parameters
    ----------
    image
        A NumPy array, a torch tensor, or a memory-mapped, zarr or HDF5 array, of any real dtype
        and at least two dimensions. A dask array comes back lazy.
    channel_axis
        "auto" takes the last axis if it is at most 4 long, else axis −3 if that is. Of the other
        axes, the last two are rows and columns, and the rest are frames, each with its own noise.
    rgb
        Denoise three channels together where they share their detail or a camera's grain.
    quality
        "best" adds a larger network and a filter over similar patches, at six times the cost.
    model
        A file that `pydenoise train` wrote, in place of the shipped weights.
    noise
        A model from `estimate_noise`, in place of an estimate for each frame.
    sigma
        Take the noise to be white and Gaussian with this standard deviation, in the image's
        units: one value, or one for each channel.
    impulses
        False keeps isolated outliers, such as stars that are one pixel wide.
    strength
        The share of the noise to remove: the result is `image + strength · (clean − image)`.
    invalid
        True where a pixel is to be ignored and returned unchanged.
    dtype
        The result's dtype. Values keep their units, and are clamped to what it holds.
    out
        Where to write the result, a tile at a time. It must not share storage with `image`.
    progress
        Show a progress bar.
    """
    options = Options(rgb, quality, model, noise, sigma, impulses, strength)
    if "dask.array" in sys.modules and isinstance(image, sys.modules["dask.array"].Array):
        from pydenoise.methods.lazy import denoise_lazily

        return denoise_lazily(image, options, channel_axis, invalid, dtype, out)
    stack = Stack(image, channel_axis, invalid)
    output = Output(stack, dtype, out)
    no_autograd = (
        nullcontext()
        if isinstance(image, Tensor) or isinstance(out, Tensor)
        else torch.inference_mode()
    )
    with torch.autocast(stack.device.type, enabled=False), no_autograd:
        if progress:
            with tqdm(total=math.prod(stack.layout.shape), unit="px", unit_scale=True) as bar:
                denoise_stack(stack, output, options, bar.update)
        else:
            denoise_stack(stack, output, options)
    return output.array
