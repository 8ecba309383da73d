"""Reading any array a window at a time, and writing results in its image."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays import dtypes
from pydenoise.arrays.layout import ChannelAxis, Layout, Window
from pydenoise.ops import native

Array = Any  # NumPy, torch, or anything with shape, dtype and slicing: memmap, zarr, HDF5, dask


class Stack:
    """The user's image, which is never written to. It is read to `device`, by default its own."""

    def __init__(
        self,
        image: Array,
        channel_axis: ChannelAxis,
        invalid: Array = None,
        device: torch.device | None = None,
    ) -> None:
        self.array = as_array(image)
        self.dtype = dtypes.torch_dtype(self.array.dtype, "image")
        self.layout = Layout(self.array.shape, channel_axis)
        self.device = device or (image.device if isinstance(image, Tensor) else torch.device("cpu"))
        self.masks = [] if invalid is None else [broadcast(invalid, self.layout, "invalid")]
        if np.ma.is_masked(image):
            self.masks.append(image.mask)

    def original(self, window: Window) -> Tensor:
        return self.part(self.array, window, self.dtype)

    def read(self, window: Window) -> Tensor:
        """Floats (B, C, h, w) in the image's units, NaN where pixels are to be ignored."""
        exact = dtypes.exact_float(self.dtype)
        pixels = self.original(window).to(exact, memory_format=torch.contiguous_format).contiguous()
        for mask in self.masks:
            pixels = pixels.masked_fill(self.part(mask, window, torch.bool), torch.nan)
        return pixels

    def part(self, array: Array, window: Window, dtype: torch.dtype) -> Tensor:
        """A window of any array that has the image's shape."""
        box = dtypes.as_tensor(array[self.layout.index(window)], dtype)
        return self.layout.to_planes(box).to(self.device)


class Output:
    """An array like a stack's. `origin` is where the stack starts in a larger frame."""

    def __init__(
        self, stack: Stack, dtype: Any = None, out: Array = None, origin: tuple[int, int] = (0, 0)
    ) -> None:
        self.stack, self.origin = stack, origin
        self.array = _allocate(stack, dtype) if out is None else _checked(out, stack, dtype)
        self.dtype = dtypes.torch_dtype(self.array.dtype, "out")

    def write(self, window: Window, values: Tensor | None) -> None:
        """Store floats (B, C, h, w). Where they are NaN, or if None, the original stays."""
        corner = self.origin[0] + window.rows.start, self.origin[1] + window.columns.start
        if values is None:
            result = self._unchanged(window, corner)
        else:
            result = dtypes.convert(values, self.dtype, *corner)
            if native.maybe(values.sum().isnan()):
                result = dtypes.select(values.isnan(), self._unchanged(window, corner), result)
        layout = self.stack.layout
        box = layout.from_planes(result, window)
        target = self.array.data if np.ma.isMaskedArray(self.array) else self.array
        # torch interleaves channels faster than NumPy does.
        stored = box if isinstance(target, Tensor) else box.contiguous().numpy(force=True)
        target[layout.index(window)] = stored

    def _unchanged(self, window: Window, corner: tuple[int, int]) -> Tensor:
        original = self.stack.original(window)
        if original.dtype == self.dtype:
            return original
        if self.dtype.is_floating_point:
            return original.to(self.dtype)
        if original.double().isnan().any():
            raise ValueError(f"the image has NaN, which {self.array.dtype} cannot hold")
        return dtypes.convert(original.double(), self.dtype, *corner)


def as_array(image: Array) -> Array:
    """Arrays that can be sliced stay where they are, on disk or on a GPU."""
    sliceable = all(hasattr(image, name) for name in ("shape", "dtype", "__getitem__"))
    return image if sliceable else np.asarray(image)


def broadcast(values: Array, layout: Layout, name: str) -> Array:
    """Values for each pixel. They may leave out the frame axes, the channel axis or both."""
    values = as_array(values)
    if tuple(values.shape) == layout.shape:
        return values
    values = values if isinstance(values, Tensor) else np.asarray(values)
    if layout.channel_axis is not None:
        plain = [n for axis, n in enumerate(layout.shape) if axis != layout.channel_axis]
        after = len(layout.shape) - 1 - layout.channel_axis
        if after < values.ndim and list(values.shape) == plain[len(plain) - values.ndim :]:
            values = values[(..., None, *[slice(None)] * after)]
    try:
        spread = torch.broadcast_to if isinstance(values, Tensor) else np.broadcast_to
        return spread(values, layout.shape)
    except (RuntimeError, ValueError):
        raise ValueError(
            f"{name} has shape {tuple(values.shape)}, but the image has {layout.shape}"
        ) from None


def _allocate(stack: Stack, dtype: Any) -> Array:
    image = stack.array
    kind = dtypes.torch_dtype(image.dtype if dtype is None else dtype, "dtype")
    if isinstance(image, Tensor):
        return torch.empty_like(image, dtype=kind)
    dtype = dtypes.numpy_dtype(kind) if isinstance(dtype, torch.dtype) else dtype
    result = np.empty(image.shape, image.dtype if dtype is None else dtype)
    if np.ma.isMaskedArray(image):
        fill = image.fill_value if result.dtype == image.dtype else None
        return np.ma.MaskedArray(result, np.copy(image.mask), fill_value=fill)
    return result


def _checked(out: Array, stack: Stack, dtype: Any) -> Array:
    if not all(hasattr(out, name) for name in ("shape", "dtype", "__setitem__")):
        raise TypeError(f"out must be an array that can be written to, not {type(out).__name__}")
    if tuple(out.shape) != stack.layout.shape:
        raise ValueError(
            f"out has shape {tuple(out.shape)}, but the image has {stack.layout.shape}"
        )
    kind = dtypes.torch_dtype(out.dtype, "out")
    if dtype is not None and dtypes.torch_dtype(dtype, "dtype") != kind:
        raise ValueError(f"out holds {out.dtype}, but dtype is {dtype}")
    if dtype is None and stack.dtype.is_floating_point and not kind.is_floating_point:
        raise TypeError(
            f"out holds {out.dtype}, which would round a float image: pass it as dtype too"
        )
    if isinstance(out, np.ndarray) and not out.flags.writeable:
        raise ValueError("out is read-only")
    if _overlap(out, stack.array):
        raise ValueError("out shares its storage with the image, which must not be written to")
    return out


def _overlap(a: Array, b: Array) -> bool:
    """Tiles read around themselves, so a result written in place would feed its neighbours."""
    if isinstance(a, Tensor) and isinstance(b, Tensor) and a.is_cuda:
        return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() != 0
    a, b = (_host_view(x) for x in (a, b))
    if isinstance(a, np.memmap) and isinstance(b, np.memmap) and a.filename == b.filename:
        return True
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.shares_memory(a, b)
    if hasattr(a, "store_path") and hasattr(b, "store_path"):  # zarr
        return str(a.store_path) == str(b.store_path)
    return a is b or (hasattr(a, "id") and hasattr(b, "id") and a.id == b.id)  # HDF5


def _host_view(array: Array) -> Array:
    if isinstance(array, Tensor) and array.is_cpu:
        return array.detach().view(getattr(torch, f"int{8 * array.itemsize}")).numpy()
    return array
