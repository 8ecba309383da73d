"""Noise as a camera leaves it: born in linear light, then developed along with the scene."""

import numpy as np
from numpy.random import Generator

from pydenoise.noise.synthesis import Floats, Recipe, blur, corrupt
from pydenoise.training.scenes import log_uniform

_GAMMA = 2.2


def photographed(scene: Floats, rng: Generator) -> tuple[Floats, Floats]:
    """The noisy and the clean image of a scene (C, H, W) in 0…1."""
    # At full size a photograph is soft: its lens and its demosaicing blur more than a pixel.
    clean = (blur(scene, rng.uniform(0.4, 1.2)) if rng.random() < 0.65 else scene).clip(0, 1)
    noise = _developed(clean, rng)
    if rng.random() < 0.5:
        noise = _reduced(noise, clean, rng)
    noise *= log_uniform(rng, 2, 18) / 255 / noise.std()
    quality = int(rng.integers(80, 100)) if rng.random() < 0.35 else None
    return corrupt(clean + noise, Recipe(clip=True, jpeg=quality), rng), clean


def _developed(clean: Floats, rng: Generator) -> Floats:
    """The colour matrix amplifies noise in colour, and the tone curve in each channel's shadows."""
    toned, saturation = clean + rng.uniform(0.1, 0.4), rng.uniform(1, 2)
    sensed = _saturated(toned**_GAMMA, 1 / saturation)
    pattern = Recipe(
        sigma=1,
        demosaic=rng.random() < 0.85,
        channel_correlation=rng.uniform(0, 0.6),
        channel_scales=rng.uniform([1, 0.8, 1], [1.5, 1, 1.6])[: len(clean)].tolist(),
        blur=rng.uniform(0.3, 0.8) * (rng.random() < 0.5),
        sharpen=rng.uniform(0, 1) * (rng.random() < 0.3),
        blotches=rng.uniform(0, 0.4) * (rng.random() < 0.5),
    )
    noise = corrupt(np.zeros_like(clean), pattern, rng) * np.sqrt(sensed + rng.uniform(0, 0.1))
    return _saturated(noise, saturation) / toned ** rng.uniform(0.4, _GAMMA - 1)


def _reduced(noise: Floats, clean: Floats, rng: Generator) -> Floats:
    """The camera's own denoising smooths colour, and leaves more of the noise at edges."""
    grey = noise.mean(0)
    smooth = grey + blur(noise - grey, log_uniform(rng, 0.5, 2))
    edges = blur(np.abs(clean - blur(clean, 1.5)).mean(0), 1.5)
    kept = rng.uniform(0, 1) * edges / (edges + 0.02)
    return kept * noise + (1 - kept) * rng.uniform(0.5, 1) * smooth


def _saturated(image: Floats, factor: float) -> Floats:
    grey = image.mean(0)
    return grey + factor * (image - grey)
