"""TIFF, a few planes at a time.

Where it can, `rewrite` copies the file and puts new pixels in the place of the old. That keeps
every tag, even the private ones of microscopes, which point to other places in the file.
"""

import io
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, PHOTOMETRIC

from pydenoise.files import tiff_exif, tiff_pages
from pydenoise.files.picture import Metadata, Picture, Process
from pydenoise.files.tiff_pages import Plane

_LOSSLESS = {
    COMPRESSION[name]
    for name in ("NONE", "LZW", "ADOBE_DEFLATE", "DEFLATE", "PACKBITS", "ZSTD", "LZMA")
}
_BATCH_ELEMENTS = 1 << 19
_MAPPED_BYTES = 1 << 27
_ORIENTATION = ExifTags.Base.Orientation
# The writer sets these itself, or they describe the old encoding.
_NOT_COPIED = {254, 270, 292, 293, 296, 305, 320, 347}.union(
    range(280, 284), range(512, 522), range(529, 533)
)
_OME_TYPES = {"float32": "float", "float64": "double"}


def count(path: Path) -> int:
    with tiff_pages.opened(path) as file:
        return len(file.series)


def read(path: Path) -> Picture:
    with tiff_pages.opened(path) as file:
        tiff_pages.planes(file)
        series = file.series[0]
        page = series.keyframe
        pixels = series.asarray(out="memmap" if series.nbytes > _MAPPED_BYTES else None)
        picture = tiff_pages.picture(page, pixels, series.axes, tiff_pages.is_indexed(page))
        exif = Image.Exif()
        exif[_ORIENTATION] = int(page.tags.valueof(_ORIENTATION, 1))
        dpi = page.get_resolution("inch") if 282 in page.tags and page.resolutionunit != 1 else None
        return replace(picture, metadata=Metadata(page.iccprofile, exif.tobytes(), dpi))


def write(path: Path, picture: Picture) -> None:
    pixels, axis, metadata = picture.pixels, picture.channel_axis, picture.metadata
    last = axis is not None and axis % pixels.ndim == pixels.ndim - 1
    samples = pixels.shape[-1] if last else pixels.shape[-3] if picture.space == "rgb" else 1
    colours = {"rgb": 3, "cmyk": 4}.get(picture.space, 1)
    exif = Image.Exif()
    exif.load(metadata.exif or b"")
    tifffile.imwrite(
        path,
        pixels,
        photometric={1: "minisblack", 3: "rgb", 4: "separated"}[colours],
        planarconfig=None if samples == 1 else "contig" if last else "separate",
        extrasamples=[2 * (c in picture.alpha) for c in range(colours, samples)] or None,
        iccprofile=metadata.icc,
        resolution=metadata.dpi,
        extratags=[(_ORIENTATION, "H", 1, exif[_ORIENTATION], False)]
        if _ORIENTATION in exif
        else [],
    )


def rewrite(source: Path, target: Path, process: Process) -> None:
    with tiff_pages.opened(source) as file:
        planes = tiff_pages.planes(file)
        results = _processed(planes, process)
        if all(_keeps_encoding(plane.page, process) for plane in planes):
            shutil.copyfile(source, target)
            with tifffile.TiffFile(target, mode="r+", _multifile=False) as copy:
                for plane, pixels in results:
                    _replace_segments(copy, plane, pixels)
            return
        large = (
            sum(plane.page.size for plane in planes) * (process.dtype or np.dtype("u2")).itemsize
            > 1 << 31
        )
        with tifffile.TiffWriter(
            target,
            bigtiff=file.is_bigtiff or large,
            byteorder=file.byteorder,
            ome=False,
            shaped=False,
        ) as writer:
            for number, (plane, pixels) in enumerate(results):
                _write_anew(writer, plane.page, pixels, follows=file.is_imagej and number > 0)
        tiff_exif.carry_over([plane.page for plane in planes], target)


def _processed(planes: list[Plane], process: Process) -> Iterator[tuple[Plane, np.ndarray]]:
    """Planes that are alike go through together while they are small."""
    for _, alike in itertools.groupby(
        planes, lambda p: (p.page.hash, p.channel, tiff_pages.is_indexed(p.page) and p.page.offset)
    ):
        run = list(alike)
        page = run[0].page
        step = max(_BATCH_ELEMENTS // max(page.size, 1), 1)
        for batch in (run[i : i + step] for i in range(0, len(run), step)):
            pixels = (
                np.stack([plane.read() for plane in batch])
                if len(batch) > 1
                else batch[0].read()[None]
            )
            picture = tiff_pages.picture(page, pixels, "I" + page.axes, tiff_pages.is_indexed(page))
            is_mask = page.photometric == PHOTOMETRIC.MASK
            clean = pixels if is_mask else process(replace(picture, channel=run[0].channel))
            yield from zip(batch, clean, strict=True)


def _keeps_encoding(page: Any, process: Process) -> bool:
    plain = page.fillorder == 1 and page.imagedepth == 1 and not tiff_pages.is_indexed(page)
    return plain and page.compression in _LOSSLESS and not process.converts(page.dtype)


def _layout(page: Any) -> dict[str, Any]:
    """The writer's arguments that arrange samples as this page does."""
    return {
        "photometric": "rgb" if tiff_pages.is_ycbcr_jpeg(page) else page.photometric,
        "planarconfig": page.planarconfig if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "colormap": page.colormap if page.photometric == PHOTOMETRIC.PALETTE else None,
        "tile": page.tile,
        "rowsperstrip": page.rowsperstrip or None,
        "volumetric": page.imagedepth > 1,
        "metadata": None,
    }


def _encode(page: Any, pixels: np.ndarray) -> list[Any]:
    """The strips or tiles of these pixels, coded as the page's are."""
    packed = page.bitspersample != 8 * pixels.itemsize  # tifffile does not compress these
    options: dict[str, Any] = _layout(page) | {"colormap": None, "byteorder": page.parent.byteorder}
    if page.photometric == PHOTOMETRIC.PALETTE:
        options["photometric"] = "minisblack"
    if packed:
        options["bitspersample"] = page.bitspersample
    elif page.compression != COMPRESSION.NONE:
        options |= {"compression": page.compression, "predictor": page.predictor}
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    stream.seek(0)
    coded = tifffile.TiffFile(stream).pages.first
    places = zip(coded.dataoffsets, coded.databytecounts, strict=True)
    segments = [stream.getbuffer()[offset : offset + size] for offset, size in places]
    if packed and page.compression != COMPRESSION.NONE:
        return [tifffile.TIFF.COMPRESSORS[page.compression](bytes(s)) for s in segments]
    return segments


def _replace_segments(copy: Any, plane: Plane, pixels: np.ndarray) -> None:
    page, file = plane.page, copy.filehandle
    offsets, sizes = list(page.dataoffsets), list(page.databytecounts)
    shared = len(set(offsets)) < len(offsets)  # some writers store equal tiles once
    for i, segment in zip(range(len(offsets)), _encode(page, pixels), strict=True):
        fits = len(segment) <= sizes[i] and not shared
        file.seek(offsets[i] + plane.shift) if fits else file.seek(0, os.SEEK_END)
        offsets[i] = file.tell() - plane.shift
        file.write(segment)
        file.write(bytes(sizes[i] - len(segment) if fits else 0))
        sizes[i] = len(segment)
    if (tuple(offsets), tuple(sizes)) != (page.dataoffsets, page.databytecounts):
        for code, values in zip(
            (324, 325) if page.is_tiled else (273, 279), (offsets, sizes), strict=True
        ):
            tag = tifffile.TiffTag.fromfile(copy, offset=page.tags[code].offset)
            tag.overwrite(values, dtype="Q" if copy.is_bigtiff else "I")


def _write_anew(writer: Any, page: Any, pixels: np.ndarray, follows: bool) -> None:
    """For a new dtype, a palette turned to RGB, or a codec that would lose detail again."""
    options = _layout(page)
    if page.photometric == PHOTOMETRIC.PALETTE and (
        tiff_pages.is_indexed(page) or pixels.dtype != page.dtype
    ):
        options |= {
            "photometric": "rgb" if pixels.ndim > page.ndim else "minisblack",
            "colormap": None,
        }
    if page.compression != COMPRESSION.NONE:
        options["compression"] = page.compression if page.compression in _LOSSLESS else "zlib"
    elif follows:  # ImageJ reads a stack as one block
        options["contiguous"] = True
    if (
        pixels.dtype == page.dtype
        and page.bitspersample < 8 * pixels.itemsize
        and pixels.ndim == page.ndim
    ):
        options |= {"bitspersample": page.bitspersample, "compression": None}
    description = "" if page.is_shaped and pixels.ndim > page.ndim else page.description
    if page.is_ome:
        kind = _OME_TYPES.get(pixels.dtype.name, pixels.dtype.name)
        description = re.sub(r'(<(?:\w+:)?Pixels\b[^>]*\sType=")\w+', rf"\g<1>{kind}", description)
        description = re.sub(r'\sSignificantBits="\d+"', "", description)
    skipped = _NOT_COPIED | tifffile.TIFF.TAG_FILTERED
    writer.write(
        pixels,
        description=description.encode() or None,
        software=page.software.encode() or False,
        subfiletype=page.subfiletype,
        subifds=len(page.subifds or ()) or None,
        resolution=page.resolution if 282 in page.tags else None,
        resolutionunit=page.resolutionunit if 282 in page.tags else None,
        extratags=[(*tag.astuple()[:4], False) for tag in page.tags if tag.code not in skipped]
        + tiff_exif.placeholders(page, writer.tiff.is_bigtiff),
        **options,
    )
