"""EXIF and GPS directories for a TIFF that is written anew: tifffile reads them, but writes none.

It is given a spare tag for each, which then becomes the pointer to a copy that Pillow appends.
"""

import os
from pathlib import Path
from typing import Any

from PIL.ExifTags import IFD
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from pydenoise.files import tiff_pages

_POINTERS = int(IFD.Exif), int(IFD.GPSInfo)  # the code below each is unassigned, and sorts alike


def placeholders(page: Any, bigtiff: bool) -> list[tuple[Any, ...]]:
    kind = "Q" if bigtiff else "I"
    return [(code - 1, kind, 1, 0, False) for code in _POINTERS if code in page.tags]


def carry_over(pages: list[Any], target: Path) -> None:
    if not any(code in page.tags for page in pages for code in _POINTERS):
        return
    with tiff_pages.opened(target) as written, open(target, "r+b") as file:
        order: Any = "little" if written.byteorder == "<" else "big"
        size = written.tiff.offsetsize
        for old, new in zip(pages, tiff_pages.planes(written), strict=True):
            for code in _POINTERS:
                if (spare := new.page.tags.get(code - 1)) is None:
                    continue
                end = file.seek(0, os.SEEK_END)
                start = file.seek(end + end % 2)
                _copy(old.parent, old.tags[code], written).save(file)
                file.seek(spare.offset)
                file.write(code.to_bytes(2, order))
                file.seek(spare.offset + 4 + size)
                file.write(start.to_bytes(size, order))


def _copy(source: Any, pointer: Any, target: Any) -> ImageFileDirectory_v2:
    old, new = _directory(source, pointer.code), _directory(target, pointer.code)
    source.filehandle.seek(pointer.valueoffset)
    old.load(source.filehandle)
    for code in old.keys() - {IFD.Interop}:  # a pointer into the old file
        new.tagtype[code], new[code] = old.tagtype[code], old[code]
    return new


def _directory(file: Any, group: int) -> ImageFileDirectory_v2:
    # Pillow knows BigTIFF by its little-endian header alone, so the byte order goes apart.
    header = (b"II+\0" if file.is_bigtiff else b"II*\0") + bytes(12 if file.is_bigtiff else 4)
    return ImageFileDirectory_v2(header, b"II" if file.byteorder == "<" else b"MM", group)
