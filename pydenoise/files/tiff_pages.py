"""A TIFF file as a sequence of planes, and what each one's tags mean."""

import logging
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from pydenoise.files.picture import Picture, check_size

_SPACES = {
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.MINISBLACK: "plain",
    PHOTOMETRIC.PALETTE: "plain",
    PHOTOMETRIC.MASK: "plain",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_NO_DATA_TAG = 42113


class Plane(NamedTuple):
    page: Any
    shift: int = 0  # bytes past the page's data, in a stack that has tags for its first plane only
    channel: int | None = None

    def read(self) -> np.ndarray:
        page, file = self.page, self.page.parent.filehandle
        if self.shift == 0:
            return page.asarray()
        stored = page.dtype.newbyteorder(page.parent.byteorder)
        return file.read_array(stored, page.size, page.dataoffsets[0] + self.shift).reshape(
            page.shape
        )


class _Damage(logging.Handler):
    """tifffile logs a broken chain of pages, and goes on with the part that it found."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.thread, self.found = threading.get_ident(), False

    def emit(self, record: logging.LogRecord) -> None:
        self.found |= record.thread == self.thread and "TiffPages" in record.getMessage()


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    damage = _Damage()
    tifffile.logger().addHandler(damage)
    try:
        with tifffile.TiffFile(path, _multifile=False) as file:
            if len(file.pages) == 0 or damage.found:
                raise ValueError("the file is truncated or damaged: pages are missing")
            yield file
    finally:
        tifffile.logger().removeHandler(damage)


def planes(file: Any) -> list[Plane]:
    """Every plane in the file's order, each followed by its reduced copies. All are checked."""
    pages = [page.aspage() for page in file.pages]
    for page in pages:
        _check(page)
    first, found = file.series[0], []
    if first.is_truncated and len(pages) == 1:
        found = [Plane(pages[0], i * pages[0].nbytes) for i in range(first.size // pages[0].size)]
        _check(pages[0], found[-1].shift)
    elif file.is_imagej and len(pages) < file.imagej_metadata.get("images", 1):
        raise ValueError("the file is truncated: it has fewer images than its description says")
    found = found or [Plane(page) for page in pages]
    leading = first.shape[: first.ndim - first.keyframe.ndim]
    if "C" in first.axes[: len(leading)] and len(found) == math.prod(leading):
        channels = np.indices(leading)[first.axes.index("C")].ravel().tolist()
        found = [plane._replace(channel=c) for plane, c in zip(found, channels, strict=True)]
    return [
        each
        for plane in found
        for each in (
            plane,
            *(Plane(_check(p.aspage()), 0, plane.channel) for p in plane.page.pages or ()),
        )
    ]


def _check(page: Any, shift: int = 0) -> Any:
    check_size(page.imagelength, page.imagewidth, page.samplesperpixel * page.imagedepth)
    ends = (
        offset + count for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True)
    )
    if max(ends, default=0) + shift > page.parent.filehandle.size:
        raise ValueError("the file is truncated")
    if page.dtype is None or not isinstance(page.bitspersample, int):
        raise ValueError(f"its samples of {page.bitspersample} bits are not supported")
    if page.photometric not in _SPACES and not is_ycbcr_jpeg(page):
        name = getattr(page.photometric, "name", page.photometric)
        raise ValueError(f"its photometric interpretation, {name}, is not supported")
    return page


def is_ycbcr_jpeg(page: Any) -> bool:
    """These decode to RGB."""
    jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    return jpeg and page.photometric == PHOTOMETRIC.YCBCR


def is_indexed(page: Any) -> bool:
    """Whether values only name colours. A ramp, or a microscopist's LUT, shows intensities."""
    if page.photometric != PHOTOMETRIC.PALETTE or page.parent.is_imagej or page.parent.is_ome:
        return False
    steps = np.diff(page.colormap.astype(int))
    return not ((steps >= 0).all() or (steps <= 0).all()) or (steps == 0).all(0).mean() > 0.1


def picture(page: Any, pixels: np.ndarray, axes: str, colours: bool) -> Picture:
    """`colours` looks each value up in the palette."""
    if colours:
        palette = page.colormap if page.colormap.max() < 256 else page.colormap >> 8
        return Picture(
            palette.T.astype(np.uint8).take(pixels.astype(np.uint16), 0), -1, axes + "S", "rgb"
        )
    labelled_apart = page.parent.is_imagej and page.parent.imagej_metadata.get("channels", 1) > 1
    space = (
        "plain"
        if labelled_apart and page.photometric == PHOTOMETRIC.RGB
        else _SPACES.get(page.photometric, "rgb")
    )
    first_extra = page.samplesperpixel - len(page.extrasamples)
    extras = enumerate(page.extrasamples, first_extra)
    return Picture(
        pixels,
        next((axes.index(letter) for letter in "SC" if letter in axes), None),
        axes,
        space,
        alpha=tuple(i for i, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED),
        bits=page.bitspersample
        if page.bitspersample < 8 * page.dtype.itemsize and page.dtype.kind in "ub"
        else None,
        blank=page.nodata if _NO_DATA_TAG in page.tags else None,
    )
