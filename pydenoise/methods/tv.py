"""`denoise_tv`: weighted total variation, by split Bregman."""

import math

import torch
from torch import Tensor

from pydenoise.arrays import gaps
from pydenoise.arrays.layout import ChannelAxis
from pydenoise.arrays.stack import Array, Output, Stack, broadcast
from pydenoise.arrays.units import Units
from pydenoise.ops.tv import split_bregman


@torch.no_grad()
def denoise_tv(
    image: Array,
    weight: float,
    *,
    precision: Array = None,
    channel_axis: ChannelAxis = "auto",
    invalid: Array = None,
    tol: float = 3e-3,
    max_iter: int = 2000,
) -> Array:
    """Minimise ½ Σ precision·(v − image)² + weight·TV(v) in each frame.

    TV is isotropic and coupled across channels. NaN and invalid pixels have no say, and come back
    unchanged. The result has the image's shape, dtype, units and device.

    Parameters
    ----------
    weight
        More gives a smoother image. Without `precision` it is in the image's units, and about the
        noise's standard deviation is a good start.
    precision
        Each pixel's weight, at least 0: one over its noise variance. At 0 it is inpainted.
    tol
        Stop when the objective is within about this share of its minimum.
    """
    if not 0 <= weight < math.inf or not tol >= 0 or max_iter < 1:
        raise ValueError(
            f"weight and tol must be at least 0, and max_iter 1: got {weight}, {tol} and {max_iter}"
        )
    stack = Stack(image, channel_axis, invalid)
    output = Output(stack)
    precision = None if precision is None else broadcast(precision, stack.layout, "precision")
    for window in stack.layout.batches(0):
        pixels = stack.read(window)
        units = Units.of(pixels)
        values = units.inward(pixels)
        ignored = values.isnan() if values.sum().isnan() else None
        a, typical = values.new_ones(1, 1, 1, 1), 1.0
        if precision is not None:
            a, typical = _relative(stack.part(precision, window, torch.float64), ignored)
        if weight == 0 or typical == 0:
            output.write(window, None)
            continue
        a = a if ignored is None else a * ~ignored
        start = gaps.fill(values.masked_fill(a == 0, torch.nan)) if a.min() == 0 else values
        f, strength = start[0], weight / typical / units.scale.item()
        v, _, _ = split_bregman(f, None, a[0], f, strength, penalty(f, strength), tol, max_iter)
        v = v[None] if ignored is None else v.masked_fill(ignored, torch.nan)
        output.write(window, units.outward(v))
    return output.array


def penalty(f: Tensor, weight: float) -> float:
    """The split-Bregman penalty that converges fastest, where the precision is about 1."""
    sample = f[:, :: max(f.shape[1] // 16, 1)] if f.shape[2] > 1 else f.mT
    gradient = sample.diff().abs().mean().item() if sample.shape[2] > 1 else 0
    return min(max(2.5 * weight / (gradient + 1e-12), 0.2), 200)


def _relative(precision: Tensor, ignored: Tensor | None) -> tuple[Tensor, float]:
    """Precision as a multiple of its mean, and that mean."""
    precision = precision if ignored is None else precision.masked_fill(ignored, 0)
    mean = precision.mean().item()
    if not (precision.min() >= 0 and mean < math.inf):
        raise ValueError("precision must be finite and at least 0")
    return (precision / mean).float(), mean
