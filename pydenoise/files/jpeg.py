"""JPEG, written at quality 95 without chroma subsampling."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import imagecodecs
from PIL import Image, JpegImagePlugin

from pydenoise.files import pillow
from pydenoise.files.picture import Picture, Process, check_size, require_simple

QUALITY = 95
# These describe the old encoding, or point to data that follows it.
_STALE_SEGMENTS = (b"Adobe", b"MPF")


class _Jpeg(JpegImagePlugin.JpegImageFile):
    """Pillow decodes no 12-bit file, but it has read the metadata by the time that it finds out."""

    twelve_bit = False

    def _open(self) -> None:
        try:
            super()._open()
        except SyntaxError as error:
            if "12-bit" not in str(error):
                raise
            self.twelve_bit, self._mode = True, "I;16"
            self.info["icc_profile"] = b"".join(part[14:] for part in sorted(self.icclist)) or None


def read(path: Path) -> Picture:
    with _Jpeg(path) as image:
        if not image.twelve_bit:
            return pillow.decode(image)
        check_size(image.height, image.width)
        metadata = pillow.metadata(image)
    content = path.read_bytes()
    if b"\xff\xd9" not in content[-64:]:  # libjpeg would fill the rest with grey
        raise ValueError("the file is truncated")
    picture = Picture(imagecodecs.jpeg8_decode(content), bits=12, metadata=metadata)
    return replace(picture, channel_axis=2, space="rgb") if picture.pixels.ndim == 3 else picture


def write(path: Path, picture: Picture) -> None:
    _save(path, picture, pillow.save_options(picture.metadata))


def rewrite(source: Path, target: Path, process: Process) -> None:
    picture = read(source)
    clean = replace(picture, pixels=process(picture))
    with _Jpeg(source) as image:
        segments, density = image.applist, image.info.get("jfif_unit") and image.info.get("dpi")
    if picture.bits == 12:
        pixels = require_simple(clean, "12-bit JPEG", ("uint16",), (1, 3))
        coded = imagecodecs.jpeg8_encode(pixels, QUALITY, bitspersample=12, subsampling="444")
        jfif_end = 4 + int.from_bytes(coded[4:6])
        target.write_bytes(coded[:2] + _joined(segments, _STALE_SEGMENTS) + coded[jfif_end:])
    else:
        extra = _joined(segments, (b"JFIF", *_STALE_SEGMENTS))  # Pillow writes its own JFIF
        _save(target, clean, {"extra": extra, "dpi": density or (0, 0)})


def _joined(segments: list[tuple[str, bytes]], without: tuple[bytes, ...]) -> bytes:
    return b"".join(
        bytes([0xFF, 0xFE if name == "COM" else 0xE0 + int(name[3:])])
        + (len(data) + 2).to_bytes(2)
        + data
        for name, data in segments
        if not data.startswith(without)
    )


def _save(path: Path, picture: Picture, options: dict[str, Any]) -> None:
    cmyk = picture.space == "cmyk"
    pixels = require_simple(picture, "JPEG", ("uint8",), (4,) if cmyk else (1, 3))
    image = (
        Image.frombytes("CMYK", pixels.shape[1::-1], pixels.data)
        if cmyk
        else Image.fromarray(pixels)
    )
    image.save(path, "JPEG", quality=QUALITY, subsampling=0, **options)
