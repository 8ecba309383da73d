"""Clean crops (C, side, side) of photographs and of generated scenes."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from pydenoise.noise.synthesis import Floats, Recipe, blur, corrupt
from pydenoise.training import scenes
from pydenoise.training.scenes import log_uniform

_SCENES = {
    scenes.micrograph: 0.26,
    scenes.star_field: 0.34,
    scenes.line_art: 0.22,
    scenes.dead_leaves: 0.07,
    scenes.flat_field: 0.11,
}
_FABRIC_SHARES = {1: 0.4, 3: 0.15}
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Crops:
    def __init__(
        self, photos: Sequence[np.ndarray], channels: int, generated: int, seed: int
    ) -> None:
        rng = np.random.default_rng(seed)
        self.photos, self.channels = photos, channels
        # Large images count for more, though not in proportion: most are flat screenshots.
        sides = np.array([min(photo[0].size ** 0.5, 800) for photo in photos])
        self.photo_odds = (sides**1.3).cumsum() / (sides**1.3).sum()
        self.scenes = [
            draw(256, rng).astype(np.float32)
            for draw, share in _SCENES.items()
            for _ in range(round(share * generated))
        ]

    def dark_field(self, side: int, rng: Generator) -> Floats:
        """A scene whose background is exactly black, so that counting photons leaves it so."""
        if rng.random() < 0.25:
            return self.scene(side, rng) * (scenes.region(side, rng) > 0.5)
        if rng.random() < 0.3:
            return scenes.stars(side, rng, 1)[: self.channels]
        scene = self.scene(side, rng, generated_share=0.8)
        return (scene - np.quantile(scene, rng.uniform(0.3, 0.95))).clip(0)

    def scene(self, side: int, rng: Generator, generated_share: float = 0.21) -> Floats:
        if self.scenes and rng.random() < generated_share:
            crop = _crop(self.scenes[rng.integers(len(self.scenes))], side, rng)
            crop = _turned(crop[rng.permutation(3)[: self.channels]], rng)
        else:
            crop = self.photo(side, rng)
        is_flat = crop[0, ::8, ::8].std() < 0.02  # where the noise beside an edge shows most
        if rng.random() < (0.4 if is_flat else 0.05):
            crop = crop + _glare(side, rng)[: self.channels]
        if rng.random() < 0.04:  # a sensor's dead rows, or the rim of a scan
            crop = crop.copy()
            rim = _turned(crop, rng)[:, : rng.choice([1, 1, 2, 3])]
            rim *= rng.uniform(0, 0.8) * rng.integers(2)
        return np.ascontiguousarray(crop, np.float32)

    def plain(self, side: int, rng: Generator) -> Floats:
        """From a photograph, as it is."""
        return self._in_channels(self._detailed_crop(side, rng))

    def bilevel(self, side: int, rng: Generator) -> Floats:
        """Black and white, as a scanned page or a mask is."""
        if rng.random() < 0.4:
            crop = scenes.line_art(side, rng)[: self.channels]
        else:
            crop = blur(self.plain(side, rng), rng.uniform(0.5, 3))
        threshold = np.interp(rng.uniform(0.3, 0.7), [0, 1], [crop.min(), crop.max()])
        return (crop > threshold).astype(np.float32)

    def rough(self, side: int, rng: Generator) -> Floats:
        """From a photograph, where it looks most like noise."""
        crops = [_crop(self._any_photo(rng), side, rng) for _ in range(rng.integers(4, 40))]
        crop = self._in_channels(_as_floats(max(crops, key=_likeness_to_noise)))
        return _sharpened(crop, rng) if rng.random() < 0.6 else crop

    def _in_channels(self, rgb: Floats) -> Floats:
        return np.tensordot(_LUMA, rgb, 1)[None] if self.channels == 1 else rgb

    def _any_photo(self, rng: Generator) -> np.ndarray:
        return self.photos[int(np.searchsorted(self.photo_odds, rng.random()))]

    def _detailed_crop(self, side: int, rng: Generator) -> Floats:
        photo = self._any_photo(rng)
        crops = [_crop(photo, side, rng) for _ in range(rng.integers(1, 4))]
        return _as_floats(max(crops, key=_contrast if rng.random() < 0.6 else _grain))

    def photo(self, side: int, rng: Generator) -> Floats:
        """From a photograph, turned and altered."""
        crop = _turned(self._detailed_crop(side, rng), rng)
        if self.channels == 1:
            crop = self._in_channels(crop) if rng.random() < 0.7 else crop[rng.integers(3), None]
        elif rng.random() < 0.04:  # unrelated channels, so that none learns to copy another
            crop = np.stack([crop[0], *(self._detailed_crop(side, rng)[1] for _ in range(2))])
        elif rng.random() < 0.2:
            crop = crop[rng.permutation(3)]
        elif rng.random() < 0.5:  # most photographs are stored with colour at half resolution
            crop = corrupt(crop, Recipe(jpeg=int(rng.integers(90, 100))), rng)
        if rng.random() < 0.15:
            crop = _sharpened(crop, rng)
        if rng.random() < _FABRIC_SHARES[self.channels]:
            weave = rng.uniform(0.04, 0.36) * scenes.region(side, rng) * scenes.fabric(side, rng)
            crop = np.clip(crop + weave * (0.4 + crop), 0, 1)
        elif rng.random() < 0.1:  # soft, dark and faint, as through a microscope
            crop = blur(crop, log_uniform(rng, 0.6, 2)) ** rng.uniform(1, 3) * rng.uniform(0.4, 1)
        elif rng.random() < 0.3:
            crop = crop.clip(0) ** log_uniform(rng, 0.7, 1.4)
        return crop


def _turned(crop: Floats, rng: Generator) -> Floats:
    """A view, by a random number of quarter turns."""
    return np.rot90(crop, int(rng.integers(4)), (1, 2))


def _sharpened(crop: Floats, rng: Generator) -> Floats:
    """As by a camera or a scanner."""
    return np.clip(crop + rng.uniform(0.3, 1.2) * (crop - blur(crop, 0.8)), 0, 1)


def _contrast(crop: np.ndarray) -> float:
    return float(crop[1, ::4, ::4].std())


def _grain(crop: np.ndarray) -> float:
    """High where even the smoother pixels are rough, as in sand and unlike at edges."""
    return float(np.sqrt(np.abs(np.diff(crop[1, ::4].astype(np.float32)))).mean())


def _likeness_to_noise(crop: np.ndarray) -> float:
    """High where even the smoothest part is rough, and there is little else."""
    rows = _as_floats(crop[1, :: crop.shape[1] // 8])
    roughness = np.abs(np.diff(rows.reshape(4, -1, 4, rows.shape[1] // 4))).mean((1, 3))
    return float(roughness.min() / (rows.std() + 0.04))


def _as_floats(crop: np.ndarray) -> Floats:
    return crop.astype(np.float32) / (255 if crop.dtype == np.uint8 else 1)


def _crop(image: np.ndarray, side: int, rng: Generator) -> np.ndarray:
    top, left = (rng.integers(length - side + 1) for length in image.shape[1:])
    return image[:, top : top + side, left : left + side][:, :, :: rng.choice([-1, 1])]


def _glare(side: int, rng: Generator) -> Floats:
    """Something far brighter than the scene: stars, a lamp or a steep ramp."""
    level, kind = log_uniform(rng, 1, 200), rng.choice([0, 1, 1, 2])
    if kind == 0:
        return scenes.stars(side, rng, level)
    if kind == 1:
        shape = blur(scenes.region(side, rng), rng.choice([0, rng.uniform(0.5, 2)]))
    else:
        shape = np.add.outer(*(np.linspace(0, rng.random(), side) for _ in range(2)))
    return _turned(level * shape * rng.uniform(0.5, 1, (3, 1, 1)), rng)
