"""Training pairs: clean crops, each with fresh noise of a kind that suits it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pydenoise.arrays.gaps import Scene
from pydenoise.noise.synthesis import Floats, Recipe, blur, corrupt, smooth_field
from pydenoise.noise.white import is_white
from pydenoise.training import scenes
from pydenoise.training.camera import photographed
from pydenoise.training.crops import Crops
from pydenoise.training.recipes import (
    dark_field_recipe,
    faint_recipe,
    photomultiplier_recipe,
    radiograph_recipe,
    random_recipe,
    random_sigma,
    sky_recipe,
    white_recipe,
)
from pydenoise.training.scenes import log_uniform

_DARK_SHARE = 0.05
_SCAN_SHARES = {1: 0.09, 3: 0.025}
_ROUGH_SHARE = 0.16
_CAMERA_SHARES = {1: 0.015, 3: 0.17}
_RADIOGRAPH_SHARES = {1: 0.035, 3: 0.01}
_SKY_SHARE = 0.03
_HALFTONE_SHARE = 0.008
_PLAIN_SHARE = 0.36  # of the draws for the white networks, and so about 60% of their crops
_KIN = 3  # crops that can share a noise fit
_SLACK = 1.15
_BILEVEL_SHARES = {1: 0.025, 3: 0.005}


class Elsewhere(NamedTuple):
    """The rest of the image, which sways the noise model that the networks are given."""

    quietest: float  # its lowest noise, over the crop's
    least_texture: float
    dimming: float = 1  # how much a dark background narrows the mixture's first component
    calming: float = 1  # how much its smooth parts lower a fit that the crop's texture inflates


_Pair = tuple[Floats, Floats, Floats, Elsewhere]


class Batch(NamedTuple):
    noisy: Tensor  # (B, C, H, W)
    clean: Tensor
    ignored: Tensor  # constant areas, which `noisy` has filled in as `denoise` would
    sigma: Tensor  # (B, 1, 1, 1), for Gaussian noise only
    elsewhere: Tensor  # (B, 4): an `Elsewhere` for each crop
    kin: Tensor  # (B, 3): the crops with the same noise, which may be just itself, repeated

    def to(self, device: str) -> "Batch":
        return Batch(*(tensor.to(device) for tensor in self))


class Pairs:
    """Draws batches from photographs (3, H, W) and from `generated` scenes of its own."""

    def __init__(
        self,
        photos: Sequence[np.ndarray],
        channels: int,
        blind: bool,
        generated: int,
        seed: int,
        white: bool = False,
    ) -> None:
        self.crops = Crops(photos, channels, generated, seed)
        self.channels, self.blind, self.white = channels, blind, white

    def batch(self, count: int, side: int, rng: Generator) -> Batch:
        pairs: list[_Pair] = []
        kin: list[list[int]] = []
        while room := count - len(pairs):
            alike = self._white_pairs(side, rng)[:room] if self.white else [self._pair(side, rng)]
            kin += [[len(pairs) + i % len(alike) for i in range(_KIN)]] * len(alike)
            pairs += alike
        columns = zip(*pairs, strict=True)
        noisy, clean, sigma, elsewhere = (
            torch.from_numpy(np.stack(c, dtype=np.float32)) for c in columns
        )
        ignored = torch.zeros_like(noisy, dtype=torch.bool)
        for i in range(count * self.blind):
            scene = Scene.of(noisy[i, None])
            if scene.ignored is not None:
                noisy[i], ignored[i] = scene.filled[0], scene.ignored[0]
        clean = torch.where(ignored, noisy, clean)
        return Batch(noisy, clean, ignored, sigma, elsewhere, torch.tensor(kin))

    def _white_pairs(self, side: int, rng: Generator) -> list[_Pair]:
        """Photographs with the same plain noise, or one other pair that could pass for white."""
        if rng.random() < _PLAIN_SHARE:
            recipe = white_recipe(rng, self.channels)
            rest = np.zeros((1, 1, 1)), _elsewhere(recipe, rng)
            photos = (self.crops.photo(side, rng) for _ in range(_KIN))
            return [(corrupt(clean, recipe, rng), clean, *rest) for clean in photos]
        # A large image's overview can miss its few bright stars.
        while not _is_white(pair := self._pair(side, rng), any_range=rng.random() < 0.3):
            pass
        return [pair]

    def _pair(self, side: int, rng: Generator) -> _Pair:
        if self.blind and rng.random() < _ROUGH_SHARE:
            return self._rough_pair(side, rng)
        if self.blind and rng.random() < _CAMERA_SHARES[self.channels]:
            return self._camera_pair(side, rng)
        if self.blind and rng.random() < _SCAN_SHARES[self.channels]:
            return self._scan_pair(side, rng)
        clean = self.crops.scene(side, rng)
        clean, recipe = self._any_noise(clean, rng) if self.blind else _gaussian_noise(clean, rng)
        elsewhere = _elsewhere(recipe, rng)
        is_even = elsewhere.quietest > 0.85 and recipe.variation == 1
        if self.blind and is_even and rng.random() < 0.3 and not np.isin(clean, (0, 1)).all():
            clean = _with_grass(clean, recipe, rng, everywhere=elsewhere.least_texture < 1)
            elsewhere = elsewhere._replace(calming=_calming(rng) if _is_gaussian(recipe) else 1)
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

    def _any_noise(self, clean: Floats, rng: Generator) -> tuple[Floats, Recipe]:
        """Noise for this crop, or now and then another scene, with the noise that goes with it."""
        side, bounded = clean.shape[-1], bool(clean.max() <= 1.05)
        if rng.random() < _DARK_SHARE:
            return self.crops.dark_field(side, rng), dark_field_recipe(rng)
        if rng.random() < _RADIOGRAPH_SHARES[self.channels]:
            return scenes.radiograph(side, rng).repeat(self.channels, 0), radiograph_recipe(rng)
        if rng.random() < _SKY_SHARE:
            stars = scenes.stars(side, rng, log_uniform(rng, 10, 300))
            return 0.1 + stars[: self.channels], sky_recipe(rng)
        if rng.random() < _HALFTONE_SHARE:
            dots = scenes.halftone(self.crops.plain(side, rng), rng)
            return dots, faint_recipe(rng) if rng.random() < 0.3 else Recipe()
        if rng.random() < _BILEVEL_SHARES[self.channels]:  # so that not all dots are a halftone's
            return self.crops.bilevel(side, rng), Recipe(salt_pepper=log_uniform(rng, 0.003, 0.3))
        if (clean[..., 1:] == clean[..., :-1]).mean() > 0.5 and rng.random() < 0.3:
            # Text and drawings, whose dots and strokes look like impulses.
            return clean, faint_recipe(rng, bounded)
        return clean, random_recipe(rng, self.channels, bounded)

    def _rough_pair(self, side: int, rng: Generator) -> _Pair:
        """Little or no noise on rough texture. Half of these images have no smooth part at all."""
        clean, recipe = self.crops.rough(side, rng), faint_recipe(rng)
        least_texture = log_uniform(rng, *((3, 25) if rng.random() < 0.5 else (0.15, 2.5)))
        elsewhere = Elsewhere(1, least_texture / 255, calming=_calming(rng))
        return corrupt(clean, recipe, rng), clean, np.zeros((1, 1, 1)), elsewhere

    def _camera_pair(self, side: int, rng: Generator) -> _Pair:
        noisy, clean = photographed(self.crops.plain(side, rng) * rng.uniform(0.5, 1), rng)
        elsewhere = Elsewhere(log_uniform(rng, 0.35, 1), log_uniform(rng, 0.15, 1.5) / 255)
        return np.rint(noisy * 255) / 255, clean, np.zeros((1, 1, 1)), elsewhere

    def _scan_pair(self, side: int, rng: Generator) -> _Pair:
        """A confocal scan. Beside its quiet background, shot noise looks like texture."""
        recipe = photomultiplier_recipe(rng)
        is_dark = rng.random() < 0.2
        scene = self.crops.dark_field(side, rng) if is_dark else self.crops.scene(side, rng, 0.6)
        clean = blur(scene.clip(0), rng.uniform(0, 1.2)) * log_uniform(rng, 0.25, 1)
        if rng.random() < 0.55:  # the background rules the noise fit, as it does in a whole scan
            field = smooth_field(clean.shape, rng.uniform(0.3, 1.2) * side, rng)
            edge = np.quantile(field, rng.uniform(0.15, 0.7))
            lit = ((field - edge) / log_uniform(rng, 0.03, 0.6)).clip(0, 1)
            clean = clean * lit + recipe.gain * log_uniform(rng, 0.005, 0.4)
        noisy, read_noise = corrupt(clean, recipe, rng), np.max(recipe.sigma)
        if rng.random() < 0.5:
            noisy = np.rint(noisy.clip(max=clean.max(initial=1)) * 255) / 255
        elsewhere = Elsewhere(0, read_noise * log_uniform(rng, 0.7, 4), _dimming(rng))
        return noisy, clean, np.zeros((1, 1, 1)), elsewhere


def _is_white(pair: _Pair, any_range: bool) -> bool:
    """The noise alone is judged, and leniently, since the rest of an image could tip the scales."""
    noisy, clean = (torch.from_numpy(np.ascontiguousarray(x, np.float32))[None] for x in pair[:2])
    noise = noisy - clean
    span = 5 * noise.abs().mean() if any_range else noisy.max() - noisy.min()
    return bool(is_white(noise, span[None], _SLACK, least_contrast=0))


def _gaussian_noise(clean: Floats, rng: Generator) -> tuple[Floats, Recipe]:
    sigma = random_sigma(rng)
    if rng.random() < 0.1:  # grain that belongs to the image, so that σ is obeyed
        clean = corrupt(clean, Recipe(sigma=min(sigma * log_uniform(rng, 0.2, 8), 0.25)), rng)
    return clean, Recipe(sigma=sigma)


def _elsewhere(recipe: Recipe, rng: Generator) -> Elsewhere:
    """Most images have a smoother part than the crop, and many a less noisy one."""
    if rng.random() < 0.15:
        return Elsewhere(1, 1)
    least_texture = log_uniform(rng, 0.15, 2.5) / 255
    quietest = rng.uniform(0.92, 1.05) * recipe.variation ** -rng.uniform(0, 0.6)
    if recipe.gain > 0 or recipe.jpeg or (recipe.clip and rng.random() < 0.4):
        quietest *= log_uniform(rng, 0.2, 1) ** rng.random()
    if recipe.gain > 0 and rng.random() < 0.4:  # a dark background, which has no shot noise
        return Elsewhere(quietest * log_uniform(rng, 0.05, 1), least_texture, _dimming(rng))
    return Elsewhere(quietest, least_texture)


def _dimming(rng: Generator) -> float:
    return log_uniform(rng, 1, 3) if rng.random() < 0.65 else 1


def _calming(rng: Generator) -> float:
    return log_uniform(rng, 1.5, 30) if rng.random() < 0.5 else 1


def _is_gaussian(recipe: Recipe) -> bool:
    others = recipe.gain, recipe.impulses, recipe.salt_pepper, recipe.hot_pixels, recipe.zingers
    return np.size(recipe.sigma) == 1 and not any(others)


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


def _rician_mean(signal: Floats, sigma: float) -> Floats:
    """The target for magnitudes is their mean: the floor is not the denoiser's to remove."""
    x = torch.from_numpy(signal / sigma).square() / 4
    bessel = (1 + 2 * x) * torch.special.i0e(x) + 2 * x * torch.special.i1e(x)
    return sigma * (np.pi / 2) ** 0.5 * bessel.numpy()
