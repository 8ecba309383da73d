"""Clean images, and how to score a result."""

import functools

import numpy as np
import pytest

from pydenoise import add_noise


@functools.cache
def photograph(name="camera"):
    """One of scikit-image's freely licensed photographs, as float32 in 0…255."""
    image = getattr(pytest.importorskip("skimage.data"), name)().astype(np.float32)
    image.flags.writeable = False
    return image


def pattern(height=96, width=112, channels=None):
    """Smooth shading with a few edges, in 40…215."""
    y, x = np.mgrid[:height, :width].astype(np.float32)
    bands = np.copysign(np.float32(40), np.sin((x + 2 * y) / 23))  # sign(0) would be a lone dot
    image = 128 + 45 * np.sin(x / 11) * np.cos(y / 17) + bands
    return (
        image if channels is None else image[..., None] * np.linspace(1, 0.7, channels, dtype="f4")
    )


def noisy_pattern(*shape, sigma=12, seed=0):
    return add_noise(pattern(*shape), sigma, channel_axis=-1 if len(shape) > 2 else None, seed=seed)


def rms(a, b=0):
    return float(np.sqrt(np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2)))


def psnr(a, b):
    return 20 * np.log10(255 / max(rms(a, b), 1e-9))
