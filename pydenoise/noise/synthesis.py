"""Making noise: every kind that the networks are trained on."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Floats = NDArray[np.floating]

_SHARES = "channel_correlation", "impulses", "salt_pepper", "salt", "hot_pixels", "zingers"


@dataclass
class Recipe:
    """The noise to add. `add_noise` describes each field."""

    sigma: float | Sequence[float] = 0.0
    ratios: Sequence[float] | None = None
    gain: float = 0.0
    gain_spread: float = 0.0
    rician: bool = False
    variation: float = 1.0
    blur: float | tuple[float, float] = 0.0
    sharpen: float = 0.0
    blotches: float = 0.0
    channel_correlation: float = 0.0
    channel_scales: Sequence[float] | None = None
    demosaic: bool = False
    impulses: float = 0.0
    salt_pepper: float = 0.0
    salt: float = 0.5
    whole_pixels: bool = False
    hot_pixels: float = 0.0
    zingers: float = 0.0
    hot_level: float = 10.0
    clip: bool = False
    jpeg: int | None = None
    limits: tuple[float, float] = (0.0, 1.0)

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and name != "limits" and not np.all(np.asarray(value) >= 0):
                raise ValueError(f"{name} must be at least 0, not {value}")
        for name in _SHARES:
            if getattr(self, name) > 1:
                raise ValueError(f"{name} is a share, from 0 to 1, not {getattr(self, name)}")
        if self.ratios is not None and (
            len(self.ratios) != np.size(self.sigma) or abs(sum(self.ratios) - 1) > 1e-8
        ):
            raise ValueError(f"ratios must add up to 1, with one for each sigma: {self.ratios}")


def corrupt(clean: Floats, recipe: Recipe, rng: np.random.Generator) -> Floats:
    """A noisy copy of one frame (C, H, W)."""
    low, high = recipe.limits
    noise = _gaussian(clean, recipe, rng)
    counted = clean
    if recipe.gain > 0:
        counts: np.ndarray = rng.poisson(np.maximum(clean, 0) / recipe.gain)
        if recipe.gain_spread > 0:
            counts = rng.gamma(counts / recipe.gain_spread**2, recipe.gain_spread**2)
        counted = (recipe.gain * counts + np.minimum(clean, 0)).astype(clean.dtype)
    shot = counted - clean
    noisy = counted + (_shape(noise + shot, recipe, rng) - shot)  # plain counts stay exact
    if recipe.rician:
        noisy = np.hypot(noisy, _gaussian(clean, recipe, rng))
    places = (1 if recipe.whole_pixels else len(clean), *clean.shape[1:])
    if recipe.impulses > 0:
        hit = np.broadcast_to(rng.random(places, np.float32) < recipe.impulses, clean.shape)
        noisy[hit] = rng.uniform(low, high, hit.sum())
    if recipe.salt_pepper > 0:
        hit = rng.random(places, np.float32) < recipe.salt_pepper
        values = np.zeros(places, noisy.dtype)
        values[hit] = rng.choice([low, high], hit.sum(), p=[1 - recipe.salt, recipe.salt])
        noisy = np.where(hit, values, noisy)
    for share, width in (recipe.hot_pixels, 1), (recipe.zingers, 3):
        if share > 0:
            noisy += _hits(places, share, width, recipe.hot_level * (high - low), rng)
    if recipe.clip:
        noisy = noisy.clip(low, high)
    if recipe.jpeg is not None:
        noisy = low + (high - low) * _jpeg((noisy - low) / (high - low), recipe.jpeg)
    return noisy.astype(clean.dtype, copy=False)


def blur(image: Floats, sigma: float | tuple[float, float]) -> Floats:
    """A Gaussian blur of the last two axes."""
    for axis, width in zip((-2, -1), np.broadcast_to(sigma, 2), strict=True):
        taps = _taps(width)
        reach, length = len(taps) // 2, image.shape[axis]
        padded = image.take(np.pad(np.arange(length), reach, "reflect"), axis).swapaxes(axis, -1)
        image = np.add.reduce([tap * padded[..., i : i + length] for i, tap in enumerate(taps)])
        image = image.swapaxes(axis, -1)
    return image


def smooth_field(shape: tuple[int, ...], period: float, rng: np.random.Generator) -> Floats:
    """A random field (H, W) in −1…1 that changes over about `period` pixels."""
    height, width = shape[-2:]
    knots = rng.uniform(-1, 1, (int(height / period) + 2, int(width / period) + 2))
    field = Image.fromarray(knots.astype(np.float32))
    return np.asarray(field.resize((width, height), Image.Resampling.BICUBIC)).clip(-1, 1)


def _taps(sigma: float) -> list[float]:
    reach = int(3 * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (taps / taps.sum()).tolist()


def _blur_noise(noise: Floats, sigma: float | tuple[float, float]) -> Floats:
    """A blur that keeps the variance of white noise."""
    gain = np.prod([np.linalg.norm(_taps(width)) for width in np.broadcast_to(sigma, 2)])
    return blur(noise, sigma) / float(gain)


def _gaussian(clean: Floats, recipe: Recipe, rng: np.random.Generator) -> Floats:
    sigmas = np.atleast_1d(recipe.sigma).astype(clean.dtype)
    sigma = sigmas[0] if len(sigmas) == 1 else rng.choice(sigmas, clean.shape, p=recipe.ratios)
    return sigma * rng.standard_normal(clean.shape, cast(Any, clean.dtype))


def _shape(noise: Floats, recipe: Recipe, rng: np.random.Generator) -> Floats:
    """Give white noise the structure that sensors and their processing leave."""
    white = noise
    if recipe.channel_correlation > 0:
        common = noise.sum(0) / len(noise) ** 0.5
        own = (noise - noise.mean(0)) * (1 - recipe.channel_correlation) ** 0.5
        noise = own + common * (1 + (len(noise) - 1) * recipe.channel_correlation) ** 0.5 / (
            len(noise) ** 0.5
        )
    if recipe.demosaic:
        noise = _demosaic(noise, rng)
    if np.any(recipe.blur):
        noise = _blur_noise(noise, recipe.blur)
    if recipe.sharpen > 0:
        noise = noise + recipe.sharpen * (noise - blur(noise, 1.2))
    if recipe.blotches > 0:
        flipped = white * rng.choice(np.array([-1, 1], white.dtype), white.shape)
        noise = noise + recipe.blotches * _blur_noise(flipped, rng.uniform(1, 3))
    if recipe.variation != 1:
        period = rng.uniform(0.6, 3) * max(noise.shape[-2:])
        noise = noise * recipe.variation ** (smooth_field(noise.shape, period, rng) / 2)
    if recipe.channel_scales is not None:
        noise = noise * np.array(recipe.channel_scales, noise.dtype)[:, None, None]
    return noise


def _demosaic(noise: Floats, rng: np.random.Generator) -> Floats:
    """Noise as a Bayer sensor records it, interpolated with some of its detail shared."""
    height, width = noise.shape[-2:]
    y, x = np.ogrid[:height, :width]
    colour = (y + rng.integers(2)) % 2 + (x + rng.integers(2)) % 2
    sites = (colour == np.arange(3)[:, None, None]).astype(noise.dtype)
    mosaic = (sites * noise[np.arange(3) % len(noise)]).sum(0)
    coverage = np.maximum(blur(sites, 0.7), 1e-6)
    plain = blur(sites * mosaic, 0.7) / coverage
    detail = rng.uniform(0, 1) * (mosaic - blur(mosaic, 0.8))
    rgb = np.where(sites > 0, mosaic, plain + detail)
    return rgb if len(noise) == 3 else np.broadcast_to(rgb.mean(0), noise.shape)


def _hits(
    shape: tuple[int, ...], share: float, width: int, level: float, rng: np.random.Generator
) -> Floats:
    """Bright hits of up to `width` pixels across and `level` high."""
    image = np.zeros(shape)
    count = rng.binomial(image.size, share)
    channel, y, x = np.unravel_index(rng.integers(image.size, size=count), image.shape)
    peak = level * 10 ** rng.uniform(-1, 0, count)
    down, across = rng.integers(1, width + 1, (2, count))
    solid = rng.random(count) < 0.4
    for dy, dx in np.ndindex(width, width):
        hit = (dy < down) & (dx < across) & (y + dy < image.shape[1]) & (x + dx < image.shape[2])
        part = np.where(solid | (dy + dx == 0), 1, rng.uniform(-0.3, 1, count).clip(0))
        image[channel[hit], y[hit] + dy, x[hit] + dx] += (peak * part)[hit]
    return image


def _jpeg(image: Floats, quality: int) -> Floats:
    if len(image) not in (1, 3):
        return np.concatenate([_jpeg(plane[None], quality) for plane in image])
    pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0)
    stream = io.BytesIO()
    picture = Image.fromarray(pixels if len(image) == 3 else pixels[..., 0])
    picture.save(stream, "JPEG", quality=quality)
    return np.atleast_3d(np.asarray(Image.open(stream))).transpose(2, 0, 1) / np.float32(255)
