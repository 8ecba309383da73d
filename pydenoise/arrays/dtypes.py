"""Real dtypes of NumPy and torch, and conversion to and from floats."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Roberts' R2 sequence: every small window holds evenly spread values.
_DITHER_STEPS = (0.7548776662466927, 0.5698402909980532)


def torch_dtype(dtype: Any, name: str) -> torch.dtype:
    """The torch dtype that carries these values, if they are real numbers."""
    if isinstance(dtype, torch.dtype):
        if not dtype.is_complex and dtype != torch.bool:
            return dtype
    elif (dtype := np.dtype(dtype)).kind in "iuf":
        return getattr(torch, dtype.name, torch.float64)
    raise TypeError(f"{name} must hold integers or real floats, not {dtype}")


def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return np.dtype(str(dtype).removeprefix("torch."))


def exact_float(dtype: torch.dtype) -> torch.dtype:
    """The smaller of float32 and float64 that keeps these values."""
    return torch.float32 if dtype.itemsize <= 2 or dtype == torch.float32 else torch.float64


def as_tensor(chunk: Any, dtype: torch.dtype) -> Tensor:
    if isinstance(chunk, Tensor):
        return chunk.to(dtype)
    return torch.from_numpy(np.require(chunk, numpy_dtype(dtype), ["C", "A", "W", "E"]))


def convert(values: Tensor, dtype: torch.dtype, top: int, left: int) -> Tensor:
    """Floats (..., h, w) at this place in their frame, as `dtype`. Nothing wraps around.

    Integers are dithered, because rounding would turn a smooth 0.3 counts into 0.
    """
    if dtype.is_floating_point:
        largest = torch.finfo(dtype).max
        return (
            values if values.dtype == dtype else values.double().clamp(-largest, largest).to(dtype)
        )
    values = values.detach().to(torch.promote_types(values.dtype, exact_float(dtype)))
    rows, columns = (
        (torch.arange(start, start + length, dtype=torch.float64, device=values.device) * step)
        .frac_()
        .to(values.dtype)
        for start, length, step in zip((top, left), values.shape[-2:], _DITHER_STEPS, strict=True)
    )
    rounded = torch.add(values, (rows[:, None] + columns).frac_().clamp_max_(0.996)).floor_()
    lowest, highest = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    ceiling = float(highest) if dtype.itemsize < 8 else math.nextafter(highest, 0)
    return rounded.clamp_(float(lowest), ceiling).to(dtype)


def select(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """torch.where, which has no kernels for the wide unsigned integers."""
    if chosen.is_floating_point():
        return torch.where(mask, chosen, other)
    signed = getattr(torch, f"int{8 * chosen.itemsize}")
    return torch.where(mask, chosen.view(signed), other.view(signed)).view(chosen.dtype)
