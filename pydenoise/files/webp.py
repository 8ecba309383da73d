"""WebP, always written without loss."""

from dataclasses import replace
from pathlib import Path

from PIL import Image, WebPImagePlugin

from pydenoise.files import pillow
from pydenoise.files.picture import Picture, Process, require_simple


def read(path: Path) -> Picture:
    with WebPImagePlugin.WebPImageFile(path) as image:
        if image.n_frames > 1:
            raise ValueError("it is an animated WebP: save its frames as a TIFF stack")
        return pillow.decode(image)


def write(path: Path, picture: Picture, xmp: bytes = b"") -> None:
    image = Image.fromarray(require_simple(picture, "WebP", ("uint8",), (1, 2, 3, 4)))
    options = pillow.save_options(picture.metadata)
    image.save(path, "WEBP", lossless=True, exact=True, method=1, quality=25, xmp=xmp, **options)


def rewrite(source: Path, target: Path, process: Process) -> None:
    picture = read(source)
    with WebPImagePlugin.WebPImageFile(source) as image:
        write(target, replace(picture, pixels=process(picture)), image.info.get("xmp", b""))
