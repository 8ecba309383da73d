"""Image files. Each format's module has the same three functions:

- `read(path)` gives the file's one picture;
- `write(path, picture)` makes a new file;
- `rewrite(source, target, process)` replaces the pixels and keeps everything else.
"""

import importlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pydenoise.atomic import replacing
from pydenoise.files.picture import Picture, Process

__all__ = ["Picture", "Process", "as_shown", "images_in", "is_image", "read", "transform", "write"]

_FORMATS = {
    "png": (".png",),
    "tiff": (".tif", ".tiff", ".btf", ".tf8"),
    "jpeg": (".jpg", ".jpeg"),
    "webp": (".webp",),
    "npy": (".npy",),
    "fits": (".fits", ".fit", ".fts", ".fits.gz", ".fits.fz"),
    "nifti": (".nii", ".nii.gz"),
}


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(sum(_FORMATS.values(), ()))


def images_in(folder: Path, skip: Path | None = None) -> list[Path]:
    """The image files under a folder, but for hidden ones and those under `skip`."""
    inner = skip is not None and folder.resolve() in skip.resolve().parents
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if is_image(path) and not path.is_dir()
        if not any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not (inner and skip and skip.resolve() in path.resolve().parents)
    ]
    if not found:
        raise ValueError(
            f"{folder} holds no image files" if folder.is_dir() else f"{folder} is not a folder"
        )
    return found


def read(path: str | os.PathLike[str]) -> Picture:
    """The file's picture. A large one is memory-mapped."""
    return _format(Path(path)).read(Path(path))


def write(path: str | os.PathLike[str], picture: Picture) -> None:
    writer = _format(Path(path))
    with replacing(path) as temporary:
        writer.write(temporary, picture)


def transform(source: Path, target: Path, process: Process) -> None:
    """Write a processed copy of a file, in the format that `target`'s name says."""
    reader, writer = _format(source), _format(target)
    if reader is writer:
        with replacing(target) as temporary:
            reader.rewrite(source, temporary, process)
        return
    if getattr(reader, "count", lambda _: 1)(source) > 1:
        raise ValueError("it holds several images, which only its own format can keep")
    picture = as_shown(reader.read(source))
    if picture.blank is not None and process.dtype is None:
        process = replace(process, dtype=np.result_type(picture.pixels, np.float32))
        picture = replace(
            picture,
            pixels=np.where(picture.pixels == picture.blank, np.nan, picture.pixels),
            blank=None,
        )
    write(target, replace(picture, pixels=process(picture)))


def as_shown(picture: Picture) -> Picture:
    """Without what only its own format understands: scaling, inversion and odd bit depths."""
    pixels, bits = picture.pixels, picture.bits
    if picture.scaling != (1, 0):
        pixels, invalid = picture.physical()
        if invalid is not None and invalid.any():
            pixels[invalid] = np.nan
        elif picture.scaling == (1, 32768) and picture.pixels.dtype.name == "int16":
            pixels = pixels.astype(np.uint16)  # how FITS stores unsigned integers
        return replace(picture, pixels=pixels, scaling=(1.0, 0.0), blank=None)
    if pixels.dtype == bool or (bits or 8) < 8:
        pixels, bits = np.rint(pixels * (255 / (2 ** (bits or 1) - 1))).astype(np.uint8), None
    if picture.space == "inverted" and pixels.dtype.kind == "u":
        pixels = pixels.copy()
        pixels[picture.colours] = 2 ** (bits or 8 * pixels.itemsize) - 1 - pixels[picture.colours]
        picture = replace(picture, space="plain")
    return replace(picture, pixels=pixels, bits=bits)


def _format(path: Path) -> Any:
    for name, suffixes in _FORMATS.items():
        if path.name.lower().endswith(suffixes):
            try:
                return importlib.import_module(f"pydenoise.files.{name}")
            except ModuleNotFoundError as error:
                raise ValueError(
                    f"{name.upper()} files need {error.name}: pip install {error.name}"
                ) from None
    known = ", ".join(suffixes[0] for suffixes in _FORMATS.values())
    raise ValueError(f"{path.name} is not of a supported format ({known})")
