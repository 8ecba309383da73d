"""NumPy's .npy, memory-mapped both ways. Its axes follow `channel_axis="auto"`."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from pydenoise.arrays.layout import Layout
from pydenoise.files.picture import Picture, Process, check_size


def read(path: Path) -> Picture:
    pixels = np.lib.format.open_memmap(path, "r")
    layout = Layout(pixels.shape, "auto")
    check_size(layout.height, layout.width)
    return Picture(pixels, layout.channel_axis, space="rgb" if layout.channels == 3 else "plain")


def write(path: Path, picture: Picture) -> None:
    with path.open("wb") as file:
        np.save(file, picture.pixels)


def rewrite(source: Path, target: Path, process: Process) -> None:
    def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
        result = np.lib.format.open_memmap(target, "w+", dtype, shape)
        if hasattr(os, "posix_fallocate"):  # a full disk must be an error now, not SIGBUS later
            with target.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, target.stat().st_size)
        return result

    process(read(source), allocate)
