"""An image as a file holds it, and what it takes to denoise that."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch

from pydenoise.arrays import dtypes

MAX_FRAME_PIXELS = 1 << 30
MAX_FRAME_SAMPLES = 1 << 32  # over all its channels


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Called on a header's claim, before anything is allocated."""
    if height * width > MAX_FRAME_PIXELS or height * width * channels > MAX_FRAME_SAMPLES:
        raise ValueError(
            f"its header claims a frame of {width}×{height}×{channels}, over the limit of "
            f"{MAX_FRAME_PIXELS:,} pixels or {MAX_FRAME_SAMPLES:,} samples"
        )


@dataclass
class Metadata:
    """What carries over from one format to another."""

    icc: bytes | None = None
    exif: bytes | None = None
    dpi: tuple[float, float] | None = None


@dataclass
class Picture:
    """Stored values, with rows and columns as the last axes but for the channels."""

    pixels: np.ndarray
    channel_axis: int | None = None
    axes: str | None = None  # tifffile's letters, where the file names them
    space: str = "plain"  # "rgb", "cmyk", or "inverted" for min-is-white
    alpha: tuple[int, ...] = ()  # channels that pass through
    channel: int | None = None  # which of its file's channels this is, if it is only one
    bits: int | None = None  # if fewer than the dtype has
    blank: float | None = None  # the stored value of pixels without data
    scaling: tuple[float, float] = (1.0, 0.0)  # physical value = slope · stored + intercept
    metadata: Metadata = field(default_factory=Metadata)

    @property
    def colours(self) -> tuple[Any, ...]:
        """An index that leaves out alpha."""
        if not self.alpha or self.channel_axis is None:
            return (...,)
        kept = [c for c in range(self.pixels.shape[self.channel_axis]) if c not in self.alpha]
        return (*[slice(None)] * (self.channel_axis % self.pixels.ndim), kept)

    def physical(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The values to denoise, and where they are invalid."""
        values = self.pixels[self.colours]
        invalid = None if self.blank is None else values == self.blank
        if self.scaling == (1, 0):
            return values.view(np.uint8) if values.dtype == bool else values, invalid
        slope, intercept = self.scaling
        whole = (
            values.dtype.kind in "iu" and values.itemsize <= 2 and slope == 1 and intercept % 1 == 0
        )
        result = values.astype(np.float32 if whole and abs(intercept) < 2**20 else np.float64)
        result *= slope
        result += intercept
        return result, invalid


class Method(Protocol):
    """Denoises a picture's physical values into `out`, which sets the dtype."""

    def __call__(
        self, picture: Picture, values: np.ndarray, invalid: Any, out: np.ndarray
    ) -> None: ...


@dataclass(frozen=True)
class Process:
    """What a format applies to each picture of a file."""

    method: Method
    dtype: np.dtype[Any] | None = None

    def converts(self, dtype: np.dtype[Any]) -> bool:
        return self.dtype is not None and self.dtype.name != dtype.name

    def __call__(
        self, picture: Picture, allocate: Callable[..., np.ndarray] = np.empty
    ) -> np.ndarray:
        """The values to store. In a new dtype they are physical, and NaN where they were blank."""
        pixels = picture.pixels
        dtypes.torch_dtype(np.uint8 if pixels.dtype == bool else pixels.dtype, "the image")
        converts = self.converts(pixels.dtype)
        result = allocate(pixels.shape, self.dtype if converts else pixels.dtype)
        values, invalid = picture.physical()
        coarse = pixels.dtype == bool or (picture.bits or 8) < 8
        indirect = not converts and (coarse or picture.scaling != (1, 0))
        if indirect:
            clean = np.empty(values.shape, np.result_type(values, np.float32))
        else:
            clean = np.empty(values.shape, result.dtype) if picture.alpha else result
        self.method(picture, values, invalid, clean)
        if indirect:
            clean = _stored(clean, picture, coarse)
        if picture.bits and not converts and pixels.dtype != bool:
            np.minimum(clean, 2**picture.bits - 1, out=clean)
        if invalid is not None:
            _keep_blanks(clean, invalid, picture, converts)
        if picture.alpha:
            result[...] = alpha_as(pixels, result.dtype)
        if clean is not result:
            result[picture.colours] = clean
        return result


def alpha_as(pixels: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Opacity is a share of the dtype's range, unlike intensity, which keeps its units."""
    if pixels.dtype == dtype:
        return pixels
    old, new = (np.iinfo(d).max if d.kind in "iu" else 1 for d in (pixels.dtype, dtype))
    share = np.clip(np.nan_to_num(pixels / old), 0, 1)
    return share if dtype.kind == "f" else np.rint(share * math.nextafter(new, 0))


def _stored(clean: np.ndarray, picture: Picture, coarse: bool) -> np.ndarray:
    slope, intercept = picture.scaling
    clean -= intercept
    clean /= slope
    if coarse:  # with so few levels, dither would be the loudest noise
        return np.rint(clean).clip(0, 2 ** (picture.bits or 1) - 1).astype(picture.pixels.dtype)
    if picture.pixels.dtype.kind == "f":
        return clean
    # Scaling there and back must not move an unchanged value to the next integer.
    values = torch.from_numpy(clean).mul_(256).round_().div_(256)
    return dtypes.convert(
        values, dtypes.torch_dtype(picture.pixels.dtype, "the image"), 0, 0
    ).numpy()


def _keep_blanks(clean: np.ndarray, invalid: np.ndarray, picture: Picture, converts: bool) -> None:
    if not converts:  # and let no other pixel become one
        np.copyto(clean, picture.pixels[picture.colours], where=invalid | (clean == picture.blank))
    elif clean.dtype.kind == "f":
        clean[invalid] = np.nan
    elif invalid.any():
        raise ValueError(f"it has blank pixels, which {clean.dtype} cannot mark: use float32")


def require_simple(
    picture: Picture, name: str, kinds: tuple[str, ...], channels: tuple[int, ...]
) -> np.ndarray:
    """The picture as (H, W) or (H, W, C), for a format that holds one plain image."""
    pixels, axis = picture.pixels, picture.channel_axis
    pixels = pixels[..., None] if axis is None else np.moveaxis(pixels, axis, -1)
    count = pixels.shape[-1]
    if pixels.dtype.name not in kinds:
        raise ValueError(f"{name} cannot hold {pixels.dtype.name} data: write a TIFF (.tif)")
    if math.prod(pixels.shape[:-3]) != 1:
        raise ValueError(f"{name} cannot hold a stack of frames: write a TIFF (.tif)")
    has_alpha = count in (2, 4) and picture.space != "cmyk"
    if (
        count not in channels
        or has_alpha != bool(picture.alpha)
        or (picture.space == "cmyk" and name != "JPEG")
    ):
        raise ValueError(f"{name} cannot hold these {count} channels: write a TIFF (.tif)")
    pixels = np.ascontiguousarray(pixels.reshape(pixels.shape[-3:]), pixels.dtype.name)
    return pixels[..., 0] if count == 1 else pixels
