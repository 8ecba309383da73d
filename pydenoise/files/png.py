"""PNG: libpng codes the pixels, all 16 bits of them, and pypng carries the other chunks over."""

import io
import zlib
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
import png
from PIL import PngImagePlugin

from pydenoise.files.picture import Metadata, Picture, Process, check_size, require_simple

Chunks = list[tuple[bytes, bytes]]
_TIED_TO_COLOUR_TYPE = (b"PLTE", b"tRNS", b"bKGD", b"sBIT", b"hIST")
_INCH = 0.0254


def read(path: Path) -> Picture:
    content = path.read_bytes()
    picture = _decode(content)
    info = PngImagePlugin.PngImageFile(io.BytesIO(content)).info
    exif = dict(_chunks(content)).get(b"eXIf")
    return replace(picture, metadata=Metadata(info.get("icc_profile"), exif, info.get("dpi")))


def write(path: Path, picture: Picture) -> None:
    metadata, kept = picture.metadata, []
    if metadata.icc:
        kept.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.exif:
        kept.append((b"eXIf", metadata.exif.removeprefix(b"Exif\0\0")))
    if metadata.dpi:
        kept.append(
            (b"pHYs", (np.array(metadata.dpi) / _INCH).round().astype(">u4").tobytes() + b"\1")
        )
    header, *rest = _encode(picture)
    _save(path, [header, *kept, *rest])


def rewrite(source: Path, target: Path, process: Process) -> None:
    content = source.read_bytes()
    picture, old = _decode(content), _chunks(content)
    header = _header(content)
    keyed = header.transparent is not None and not process.converts(picture.pixels.dtype)
    if keyed:  # one colour means transparent: keep that, in place of the alpha that libpng made
        colours = picture.pixels[picture.colours]
        picture = replace(picture, pixels=colours, alpha=())
    if header.greyscale and header.bitdepth < 8 and not picture.alpha and process.dtype is None:
        picture = replace(
            picture,
            pixels=picture.pixels // (255 // (2**header.bitdepth - 1)),
            bits=header.bitdepth,
        )
    clean = process(picture)
    if keyed:
        was, now = (
            (x == header.transparent).all(-1, keepdims=True) for x in (picture.pixels, clean)
        )
        clean = np.where(was | now, picture.pixels, clean)
    new = _encode(replace(picture, pixels=clean))
    same_type = new[0][1][8:10] == old[0][1][8:10]
    kept = [chunk for chunk in old[1:] if same_type or chunk[0] not in _TIED_TO_COLOUR_TYPE]
    place = [name for name, _ in kept].index(b"IDAT")
    after = [chunk for chunk in kept[place:] if chunk[0] != b"IDAT"]
    _save(target, [new[0], *kept[:place], *new[1:-1], *after])


def _header(content: bytes) -> png.Reader:
    reader = png.Reader(bytes=content)
    reader.preamble()
    return reader


def _chunks(content: bytes) -> Chunks:
    return list(png.Reader(bytes=content).chunks())


def _decode(content: bytes) -> Picture:
    header = _header(content)
    check_size(header.height, header.width)
    if b"acTL" in dict(_chunks(content)):
        raise ValueError("it is an animated PNG: save its frames as a TIFF stack")
    pixels = imagecodecs.png_decode(content)
    if pixels.ndim == 2:
        return Picture(pixels)
    count = pixels.shape[2]
    return Picture(
        pixels, 2, space="rgb" if count > 2 else "plain", alpha=() if count == 3 else (count - 1,)
    )


def _encode(picture: Picture) -> Chunks:
    pixels = require_simple(picture, "PNG", ("uint8", "uint16"), (1, 2, 3, 4))
    if picture.bits and picture.bits < 8:
        stream = io.BytesIO()
        png.Writer(*pixels.shape[::-1], greyscale=True, bitdepth=picture.bits).write(stream, pixels)
        return _chunks(stream.getvalue())
    # Searching for matches is slow, and finds few in filtered photographs. Trying every filter on
    # each row takes as long as the rest, and saves under 1%.
    strategy, paeth = imagecodecs.PNG.STRATEGY.RLE, imagecodecs.PNG.FILTER.PAETH
    return _chunks(bytes(imagecodecs.png_encode(pixels, strategy=strategy, filter=paeth)))


def _save(path: Path, chunks: Chunks) -> None:
    with path.open("wb") as file:
        png.write_chunks(file, chunks)
