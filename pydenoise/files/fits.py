"""FITS. The first image is denoised, with those named like it: not variance or quality planes."""

import string
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from pydenoise.files.picture import Picture, Process, check_size


def count(path: Path) -> int:
    with _opened(path) as hdus:
        return len(_science(hdus))


def read(path: Path) -> Picture:
    with _opened(path) as hdus:
        return _picture(_science(hdus)[0])


def write(path: Path, picture: Picture) -> None:
    pixels, axis = picture.pixels, picture.channel_axis
    pixels = pixels if axis is None else np.moveaxis(pixels, axis, -3)
    fits.PrimaryHDU(
        pixels.astype(np.float32) if pixels.dtype.name == "float16" else pixels
    ).writeto(path)


def rewrite(source: Path, target: Path, process: Process) -> None:
    with _opened(source) as hdus:
        summed = any("CHECKSUM" in hdu.header or "DATASUM" in hdu.header for hdu in hdus)
        for hdu in _science(hdus):
            picture = _picture(hdu)
            if process.converts(picture.pixels.dtype):
                for keyword in ("BSCALE", "BZERO", "BLANK"):
                    hdu.header.remove(keyword, ignore_missing=True)
                hdus[hdus.index(hdu)] = hdu = type(hdu)(process(picture), hdu.header)
            else:
                hdu.data[...] = process(picture)  # a private copy: the file is open for reading
            if isinstance(hdu, fits.CompImageHDU) and hdu.data.dtype.kind == "f":
                hdu.compression_type, hdu.quantize_level = "GZIP_2", 0.0  # the default loses bits
        hdus.writeto(target, output_verify="ignore", checksum=summed)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    with fits.open(path, do_not_scale_image_data=True, uint=False) as hdus:
        yield hdus


def _science(hdus: Any) -> list[Any]:
    images = [hdu for hdu in hdus if hdu.is_image and len(hdu.shape) >= 2]
    if not images:
        raise ValueError("it holds no image")
    names = [hdu.name.removeprefix("PRIMARY").rstrip(string.digits) for hdu in images]
    wanted = "SCI" if "SCI" in names else names[0]
    return [hdu for hdu, name in zip(images, names, strict=True) if name == wanted]


def _picture(hdu: Any) -> Picture:
    check_size(*hdu.shape[-2:])
    header = hdu.header
    scaling = float(header.get("BSCALE", 1)), float(header.get("BZERO", 0))
    try:
        return Picture(
            hdu.data, blank=header.get("BLANK") if header["BITPIX"] > 0 else None, scaling=scaling
        )
    except TypeError:
        raise ValueError("the file is truncated") from None
