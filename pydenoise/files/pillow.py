"""What the two formats that Pillow codes have in common."""

from typing import Any

import numpy as np
from PIL import Image

from pydenoise.files.picture import Metadata, Picture, check_size

# Pillow would refuse a phone's 200 megapixels. `check_size` has our limit.
Image.MAX_IMAGE_PIXELS = None


def metadata(image: Image.Image) -> Metadata:
    return Metadata(*(image.info.get(name) for name in ("icc_profile", "exif", "dpi")))


def decode(image: Image.Image) -> Picture:
    check_size(image.height, image.width)
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return Picture(pixels, metadata=metadata(image))
    space, alpha = "cmyk" if image.mode == "CMYK" else "rgb", (3,) if image.mode == "RGBA" else ()
    return Picture(pixels, 2, space=space, alpha=alpha, metadata=metadata(image))


def save_options(metadata: Metadata) -> dict[str, Any]:
    exif = metadata.exif and b"Exif\0\0" + metadata.exif.removeprefix(b"Exif\0\0")
    options = {"icc_profile": metadata.icc, "exif": exif, "dpi": metadata.dpi}
    return {name: value for name, value in options.items() if value}
