"""JPEG, written at quality 95 without chroma subsampling."""

from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import imagecodecs
import numpy as np
from PIL import Image, JpegImagePlugin

from pydenoise.files import pillow
from pydenoise.files.picture import MAX_FRAME_PIXELS, Picture, Process, require_simple

QUALITY = 95
# These describe the old encoding, or point to data that follows it.
_STALE_SEGMENTS = (b"JFIF", b"Adobe", b"MPF")


def read(path: Path) -> Picture:
    try:
        with JpegImagePlugin.JpegImageFile(path) as image:
            return pillow.decode(image)
    except SyntaxError as error:
        if "12-bit" not in str(error):
            raise
    content = path.read_bytes()
    if b"\xff\xd9" not in content[-64:]:  # libjpeg would fill the rest with grey
        raise ValueError("the file is truncated")
    room = np.empty(MAX_FRAME_PIXELS, np.uint16)  # untouched pages cost nothing, and bound the size
    pixels = imagecodecs.jpeg8_decode(content, out=cast(Any, room.data.cast("B")))
    return (
        Picture(pixels, 2, space="rgb", bits=12) if pixels.ndim == 3 else Picture(pixels, bits=12)
    )


def write(path: Path, picture: Picture) -> None:
    _save(path, picture, pillow.save_options(picture.metadata))


def rewrite(source: Path, target: Path, process: Process) -> None:
    picture = read(source)
    clean = replace(picture, pixels=process(picture))
    if picture.bits == 12:
        options: dict[str, Any] = {"bitspersample": 12, "subsampling": "444"}
        pixels = require_simple(clean, "12-bit JPEG", ("uint16",), (1, 3))
        target.write_bytes(imagecodecs.jpeg8_encode(pixels, QUALITY, **options))
        return
    with JpegImagePlugin.JpegImageFile(source) as image:
        segments = [s for s in image.applist if not s[1].startswith(_STALE_SEGMENTS)]
        density = image.info.get("jfif_unit") and image.info.get("dpi")
    extra = b"".join(
        bytes([0xFF, 0xFE if name == "COM" else 0xE0 + int(name[3:])])
        + (len(data) + 2).to_bytes(2)
        + data
        for name, data in segments
    )
    _save(target, clean, {"extra": extra, "dpi": density or (0, 0)})


def _save(path: Path, picture: Picture, options: dict[str, Any]) -> None:
    cmyk = picture.space == "cmyk"
    pixels = require_simple(picture, "JPEG", ("uint8",), (4,) if cmyk else (1, 3))
    image = (
        Image.frombytes("CMYK", pixels.shape[1::-1], pixels.data)
        if cmyk
        else Image.fromarray(pixels)
    )
    image.save(path, "JPEG", quality=QUALITY, subsampling=0, **options)
