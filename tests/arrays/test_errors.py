import numpy as np
import pytest
import torch

from pydenoise import NoiseModel, add_noise, cnn_em, denoise, denoise_tv, estimate_noise
from tests.arrays.test_dtypes import METHODS

IMAGE = np.random.default_rng(0).normal(size=(20, 20))


@pytest.mark.parametrize("method", [*METHODS.values(), estimate_noise, add_noise])
@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (IMAGE + 1j, "complex"),
        (torch.ones(9, 9, dtype=torch.complex64), "complex"),
        (IMAGE.astype(object), "object"),
        (IMAGE.astype(str), "<U"),
        (IMAGE > 0, "bool"),
        (np.float32(3), "2 dimensions"),
        (IMAGE[0], "2 dimensions"),
    ],
)
def test_unsupported_arrays(method, image, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        method(image)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": -1}, "sigma must be"),
        ({"sigma": np.nan}, "sigma must be"),
        ({"sigma": [1, 2]}, "2 channels"),
        ({"sigma": 1, "noise": NoiseModel([1], [1])}, "either noise or sigma"),
        ({"noise": 3}, "NoiseModel"),
        ({"quality": "good"}, "quality"),
        ({"strength": np.inf}, "strength"),
        ({"channel_axis": 0}, "channel_axis"),
        ({"invalid": np.ones((3, 3), bool)}, "invalid has shape"),
        ({"dtype": complex}, "dtype must"),
        ({"out": np.empty((20, 21))}, "out has shape"),
        ({"out": np.empty((20, 20), np.uint8)}, "would round"),
        ({"out": np.broadcast_to(0.0, (20, 20))}, "read-only"),
        ({"out": IMAGE.T}, "shares its storage"),
        ({"out": torch.from_numpy(IMAGE)}, "shares its storage"),
        ({"out": []}, "out must be"),
        ({"model": __file__}, "not a pydenoise network"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        denoise(IMAGE, **options)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: denoise(np.where(IMAGE > 1, np.nan, IMAGE), dtype=np.uint8), "NaN"),
        (lambda: denoise_tv(IMAGE, -1), "weight"),
        (lambda: denoise_tv(IMAGE, 1, precision=IMAGE), "precision"),
        (lambda: estimate_noise(IMAGE, components=9), "components"),
        (lambda: estimate_noise(IMAGE[:0]), "empty"),
        (lambda: cnn_em(IMAGE, denoiser=lambda x, sigma: x[0]), "shape"),
        (lambda: cnn_em(IMAGE, denoiser=lambda x, sigma: x / 0), "NaN or an infinity"),
        (lambda: add_noise(IMAGE, impulses=2), "impulses"),
        (lambda: add_noise(IMAGE, [1, 2], ratios=[0.5, 0.6]), "ratios"),
    ],
)
def test_other_mistakes(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
