"""NIfTI. Slices across the third axis are denoised one by one."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from pydenoise.files.picture import Picture, Process, check_size


def read(path: Path) -> Picture:
    return _picture(nibabel.load(path))


def write(path: Path, picture: Picture) -> None:
    pixels, axis = picture.pixels, picture.channel_axis
    volume = (pixels if axis is None else np.moveaxis(pixels, axis, 0)).T
    nibabel.save(nibabel.Nifti1Image(volume, np.eye(4), dtype=volume.dtype), path)


def rewrite(source: Path, target: Path, process: Process) -> None:
    image: Any = nibabel.load(source)
    picture = _picture(image)
    clean = process(picture).T.reshape(image.shape)
    result = type(image)(clean, None, image.header, dtype=clean.dtype)
    # With a slope set, nibabel stores the values as they are.
    result.header.set_slope_inter(
        *((1, 0) if process.converts(picture.pixels.dtype) else picture.scaling)
    )
    nibabel.save(result, target)


def _picture(image: Any) -> Picture:
    sides = [side for side in image.shape if side > 1]
    sides += [1] * (2 - len(sides))
    check_size(sides[0], sides[1])
    stored = image.dataobj.get_unscaled().reshape(sides).T
    return Picture(stored, scaling=(float(image.dataobj.slope), float(image.dataobj.inter)))
