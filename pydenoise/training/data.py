"""Training pairs: crops of photographs and generated scenes, with fresh noise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pydenoise.arrays.gaps import Scene
from pydenoise.noise.synthesis import Floats, Recipe, blur, corrupt, smooth_field
from pydenoise.training import scenes
from pydenoise.training.camera import photographed
from pydenoise.training.recipes import (
    dark_field_recipe,
    faint_recipe,
    photomultiplier_recipe,
    radiograph_recipe,
    random_recipe,
    random_sigma,
    sky_recipe,
)
from pydenoise.training.scenes import log_uniform

_SCENES = {
    scenes.micrograph: 0.26,
    scenes.star_field: 0.34,
    scenes.line_art: 0.22,
    scenes.dead_leaves: 0.07,
    scenes.flat_field: 0.11,
}
_DARK_SHARE = 0.05
_SCAN_SHARES = {1: 0.09, 3: 0.025}
_ROUGH_SHARE = 0.16
_CAMERA_SHARES = {1: 0.015, 3: 0.17}
_RADIOGRAPH_SHARES = {1: 0.035, 3: 0.01}
_SKY_SHARE = 0.03
_HALFTONE_SHARE = 0.008
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Batch(NamedTuple):
    noisy: Tensor  # (B, C, H, W)
    clean: Tensor
    ignored: Tensor  # constant areas, which `noisy` has filled in as `denoise` would
    sigma: Tensor  # (B, 1, 1, 1), for Gaussian noise only
    elsewhere: Tensor  # (B, 2): the rest of the image's lowest relative noise, and least texture

    def to(self, device: str) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self))


class Pairs:
    """Draws batches from photographs (3, H, W) and from `generated` scenes of its own."""

    def __init__(
        self, photos: Sequence[np.ndarray], channels: int, blind: bool, generated: int, seed: int
    ) -> None:
        rng = np.random.default_rng(seed)
        self.photos, self.channels, self.blind = photos, channels, blind
        # Large images count for more, though not in proportion: most are flat screenshots.
        sides = np.array([min(photo[0].size ** 0.5, 800) for photo in photos])
        self.photo_odds = (sides**1.3).cumsum() / (sides**1.3).sum()
        self.scenes = [
            draw(256, rng).astype(np.float32)
            for draw, share in _SCENES.items()
            for _ in range(round(share * generated))
        ]

    def batch(self, count: int, side: int, rng: Generator) -> Batch:
        columns = zip(*(self._pair(side, rng) for _ in range(count)), strict=True)
        noisy, clean, *rest = (torch.from_numpy(np.stack(c, dtype=np.float32)) for c in columns)
        ignored = torch.zeros_like(noisy, dtype=torch.bool)
        for i in range(count * self.blind):
            scene = Scene.of(noisy[i, None])
            if scene.ignored is not None:
                noisy[i], ignored[i] = scene.filled[0], scene.ignored[0]
        return Batch(noisy, torch.where(ignored, noisy, clean), ignored, *rest)

    def _pair(self, side: int, rng: Generator) -> tuple[Floats, ...]:
        if self.blind and rng.random() < _ROUGH_SHARE:
            return self._rough_pair(side, rng)
        if self.blind and rng.random() < _CAMERA_SHARES[self.channels]:
            return self._camera_pair(side, rng)
        if self.blind and rng.random() < _SCAN_SHARES[self.channels]:
            return self._scan_pair(side, rng)
        clean = self._scene(side, rng)
        bounded = bool(clean.max() <= 1.05)
        if self.blind and rng.random() < _DARK_SHARE:
            clean, recipe = self._dark_field(side, rng), dark_field_recipe(rng)
        elif self.blind and rng.random() < _RADIOGRAPH_SHARES[self.channels]:
            clean = scenes.radiograph(side, rng).repeat(self.channels, 0)
            recipe = radiograph_recipe(rng)
        elif self.blind and rng.random() < _SKY_SHARE:
            clean = 0.1 + scenes.stars(side, rng, log_uniform(rng, 10, 300))[: self.channels]
            recipe = sky_recipe(rng)
        elif self.blind and rng.random() < _HALFTONE_SHARE:
            clean = scenes.halftone(self._in_channels(self._detailed_crop(side, rng)), rng)
            recipe = faint_recipe(rng) if rng.random() < 0.3 else Recipe()
        elif self.blind and (clean[..., 1:] == clean[..., :-1]).mean() > 0.5 and rng.random() < 0.3:
            # Text and drawings, whose dots and strokes look like impulses.
            recipe = faint_recipe(rng, bounded)
        elif self.blind:
            recipe = random_recipe(rng, self.channels, bounded)
        else:
            recipe = Recipe(sigma=random_sigma(rng))
            if rng.random() < 0.1:  # grain that belongs to the image, so that σ is obeyed
                grain = np.max(recipe.sigma) * log_uniform(rng, 0.2, 8)
                clean = corrupt(clean, Recipe(sigma=min(grain, 0.25)), rng)
        elsewhere = _elsewhere(recipe, rng)
        if self.blind and elsewhere[0] > 0.85 and recipe.variation == 1 and rng.random() < 0.3:
            clean = _with_grass(clean, recipe, rng, everywhere=elsewhere[1] < 1)
        noisy = corrupt(clean, recipe, rng)
        if recipe.rician:
            clean = _rician_mean(clean, float(np.max(recipe.sigma)))
        if recipe.clip and rng.random() < 0.5:
            noisy = np.rint(noisy * 255) / 255
        if self.blind and rng.random() < 0.03:
            filled, value = scenes.region(side, rng) > 0.5, rng.choice([0, 1, clean.mean()])
            noisy, clean = np.where(filled, value, noisy), np.where(filled, value, clean)
        if rng.random() < 0.5:
            noisy, clean = noisy.swapaxes(1, 2), clean.swapaxes(1, 2)
        return noisy, clean, np.full((1, 1, 1), np.max(recipe.sigma)), elsewhere

    def _rough_pair(self, side: int, rng: Generator) -> tuple[Floats, ...]:
        """Little or no noise on rough texture. Half of these images have no smooth part at all."""
        crops = [_crop(self._any_photo(rng), side, rng) for _ in range(rng.integers(4, 40))]
        crop = self._in_channels(_as_floats(max(crops, key=_likeness_to_noise)))
        clean = _sharpened(crop, rng) if rng.random() < 0.6 else crop
        recipe = faint_recipe(rng)
        least_texture = log_uniform(rng, *((3, 25) if rng.random() < 0.5 else (0.15, 2.5)))
        elsewhere = np.array([1, least_texture / 255])
        return corrupt(clean, recipe, rng), clean, np.zeros((1, 1, 1)), elsewhere

    def _camera_pair(self, side: int, rng: Generator) -> tuple[Floats, ...]:
        crop = self._in_channels(self._detailed_crop(side, rng))
        noisy, clean = photographed(crop * rng.uniform(0.5, 1), rng)
        elsewhere = np.array([log_uniform(rng, 0.35, 1), log_uniform(rng, 0.15, 1.5) / 255])
        return np.rint(noisy * 255) / 255, clean, np.zeros((1, 1, 1)), elsewhere

    def _scan_pair(self, side: int, rng: Generator) -> tuple[Floats, ...]:
        """A confocal scan. Beside its quiet background, shot noise looks like texture."""
        recipe = photomultiplier_recipe(rng)
        scene = self._dark_field(side, rng) if rng.random() < 0.2 else self._scene(side, rng, 0.6)
        clean = blur(scene.clip(0), rng.uniform(0, 1.2)) * log_uniform(rng, 0.25, 1)
        if rng.random() < 0.75:  # the background rules the noise fit, as it does in a whole scan
            field = smooth_field(clean.shape, rng.uniform(0.3, 1.2) * side, rng)
            edge = np.quantile(field, rng.uniform(0.15, 0.7))
            lit = ((field - edge) / log_uniform(rng, 0.03, 0.6)).clip(0, 1)
            clean = clean * lit + recipe.gain * log_uniform(rng, 0.005, 0.4)
        noisy, read_noise = corrupt(clean, recipe, rng), np.max(recipe.sigma)
        if rng.random() < 0.5:
            noisy = np.rint(noisy * 255) / 255
        elsewhere = np.array([0, read_noise * log_uniform(rng, 0.7, 4)])
        return noisy, clean, np.zeros((1, 1, 1)), elsewhere

    def _dark_field(self, side: int, rng: Generator) -> Floats:
        """A scene whose background is exactly black, so that counting photons leaves it so."""
        if rng.random() < 0.25:
            return self._scene(side, rng) * (scenes.region(side, rng) > 0.5)
        if rng.random() < 0.3:
            return scenes.stars(side, rng, 1)[: self.channels]
        scene = self._scene(side, rng, generated_share=0.8)
        return (scene - np.quantile(scene, rng.uniform(0.3, 0.95))).clip(0)

    def _scene(self, side: int, rng: Generator, generated_share: float = 0.21) -> Floats:
        if self.scenes and rng.random() < generated_share:
            crop = _crop(self.scenes[rng.integers(len(self.scenes))], side, rng)
            crop = crop[rng.permutation(3)[: self.channels]]
        else:
            crop = self._photo(side, rng)
        is_flat = crop[0, ::8, ::8].std() < 0.02  # where the noise beside an edge shows most
        if rng.random() < (0.4 if is_flat else 0.05):
            crop = crop + _glare(side, rng)[: self.channels]
        if rng.random() < 0.04:  # a sensor's dead rows, or the rim of a scan
            crop = crop.copy()
            crop[:, : rng.choice([1, 1, 2, 3])] *= rng.uniform(0, 0.8) * rng.integers(2)
        return np.ascontiguousarray(np.rot90(crop, int(rng.integers(4)), (1, 2)), np.float32)

    def _in_channels(self, rgb: Floats) -> Floats:
        return np.tensordot(_LUMA, rgb, 1)[None] if self.channels == 1 else rgb

    def _any_photo(self, rng: Generator) -> np.ndarray:
        return self.photos[int(np.searchsorted(self.photo_odds, rng.random()))]

    def _detailed_crop(self, side: int, rng: Generator) -> Floats:
        photo = self._any_photo(rng)
        crops = [_crop(photo, side, rng) for _ in range(rng.integers(1, 4))]
        return _as_floats(max(crops, key=_contrast if rng.random() < 0.6 else _grain))

    def _photo(self, side: int, rng: Generator) -> Floats:
        crop = self._detailed_crop(side, rng)
        if self.channels == 1:
            crop = self._in_channels(crop) if rng.random() < 0.7 else crop[rng.integers(3), None]
        elif rng.random() < 0.04:  # unrelated channels, so that none learns to copy another
            crop = np.stack([crop[0], *(self._detailed_crop(side, rng)[1] for _ in range(2))])
        elif rng.random() < 0.2:
            crop = crop[rng.permutation(3)]
        if rng.random() < 0.15:
            crop = _sharpened(crop, rng)
        if rng.random() < 0.4:
            weave = rng.uniform(0.04, 0.36) * scenes.region(side, rng) * scenes.fabric(side, rng)
            crop = np.clip(crop + weave * (0.4 + crop), 0, 1)
        elif rng.random() < 0.1:  # soft, dark and faint, as through a microscope
            crop = blur(crop, log_uniform(rng, 0.6, 2)) ** rng.uniform(1, 3) * rng.uniform(0.4, 1)
        elif rng.random() < 0.3:
            crop = crop.clip(0) ** log_uniform(rng, 0.7, 1.4)
        return crop


def _elsewhere(recipe: Recipe, rng: Generator) -> Floats:
    """Most images have a smoother part than the crop, and many a less noisy one."""
    if rng.random() < 0.15:
        return np.array([1.0, 1.0])
    quietest = rng.uniform(0.92, 1.05) * recipe.variation ** -rng.uniform(0, 0.6)
    if recipe.gain > 0 or recipe.jpeg or (recipe.clip and rng.random() < 0.4):
        quietest *= log_uniform(rng, 0.2, 1) ** rng.random()
    if recipe.gain > 0 and rng.random() < 0.4:  # a dark background, which has no shot noise
        quietest *= log_uniform(rng, 0.05, 1)
    return np.array([quietest, log_uniform(rng, 0.15, 2.5) / 255])


def _with_grass(clean: Floats, recipe: Recipe, rng: Generator, everywhere: bool) -> Floats:
    """Texture that only the smoother parts of an image tell from noise."""
    side, sigma = clean.shape[-1], float(np.min(recipe.sigma)) + recipe.gain**0.5
    if sigma > 0.08 or np.size(recipe.sigma) > 1:
        return clean
    level = min((sigma + 1 / 255) * log_uniform(rng, 1.3, 15), 0.12)
    widths = rng.uniform(0, 1, 2) ** 2 * 1.2
    texture = Recipe(level, blur=(widths[0], widths[1]), variation=rng.uniform(1, 4))
    texture.channel_correlation, texture.blotches = rng.uniform(0.8, 1), rng.uniform(0, 0.5)
    where = 1 if everywhere and rng.random() < 0.5 else scenes.region(side, rng)
    grassy = clean + where * (corrupt(clean, texture, rng) - clean)
    return grassy.clip(0, clean.max(initial=1))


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
    return level * shape * rng.uniform(0.5, 1, (3, 1, 1))


def _rician_mean(signal: Floats, sigma: float) -> Floats:
    """The target for magnitudes is their mean: the floor is not the denoiser's to remove."""
    x = torch.from_numpy(signal / sigma).square() / 4
    bessel = (1 + 2 * x) * torch.special.i0e(x) + 2 * x * torch.special.i1e(x)
    return sigma * (np.pi / 2) ** 0.5 * bessel.numpy()
