"""A folder of clean images, as the trainer takes them: (3, H, W), uint8 or floats in 0…1."""

from pathlib import Path

import numpy as np
from PIL import Image

from pydenoise import files
from pydenoise.arrays.stack import Stack

_FRAMES_PER_FILE = 64
_HOLD_BACK_EVERY = 32
_SCALES = (1, 0.625, 0.4)


def load_photos(folder: Path, crop: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Images to train on, at several sizes, and images held back to validate."""
    found = [frames for path in files.images_in(folder) if (frames := _frames(path, crop))]
    if len(found) == 1:
        found = [[frame] for frame in found[0]]
    if len(found) < 2:
        raise ValueError(f"{folder} needs two images of at least {crop}×{crop}: one is held back")
    held = range(min(_HOLD_BACK_EVERY, len(found)) // 2, len(found), _HOLD_BACK_EVERY)
    photos = [frame for i, frames in enumerate(found) if i not in held for frame in frames]
    sized = [
        _shrunk(photo, scale)
        for photo in photos
        for scale in _SCALES
        if int(min(photo.shape[1:]) * scale) >= crop
    ]
    return sized, [frame for i in held for frame in found[i]]


def _frames(path: Path, crop: int) -> list[np.ndarray]:
    try:
        picture = files.as_shown(files.read(path))
        values, invalid = picture.physical()
        stack = Stack(values, picture.channel_axis, invalid)
    except Exception as error:
        raise ValueError(f"{path}: {error}") from error
    layout = stack.layout
    if min(layout.height, layout.width) < crop:
        return []
    windows = list(layout.batches(0, split_channels=layout.channels != 3))
    frames = [stack.read(w)[0].numpy() for w in windows[:: len(windows) // _FRAMES_PER_FILE + 1]]
    scaled = (f.astype(np.uint8) if values.dtype == np.uint8 else _stretched(f) for f in frames)
    return [np.broadcast_to(frame, (3, layout.height, layout.width)) for frame in scaled]


def _stretched(frame: np.ndarray) -> np.ndarray:
    frame = np.where(np.isfinite(frame), frame, np.nan)
    low, high = np.nanpercentile(frame, [0, 99.9])
    return np.nan_to_num((frame - low) / (high - low or 1)).astype(np.float32)


def _shrunk(photo: np.ndarray, scale: float) -> np.ndarray:
    size = int(photo.shape[2] * scale), int(photo.shape[1] * scale)
    planes = (Image.fromarray(plane).resize(size, Image.Resampling.LANCZOS) for plane in photo)
    return np.stack([np.asarray(plane) for plane in planes])
