"""No kind of noise, at any level, comes back worse than it went in."""

import pytest

from pydenoise import add_noise, denoise
from tests.images import photograph, psnr

# Each with the least gain, in dB.
NOISES = [
    ({"sigma": 3}, 0),
    ({"sigma": 25}, 7),
    ({"sigma": 75}, 13),
    ({"sigma": 75, "clip": True}, 11),
    ({"sigma": [5, 30], "ratios": [0.7, 0.3]}, 7),
    ({"sigma": [5, 20, 70]}, 11),
    ({"impulses": 0.02}, 7),
    ({"sigma": 10, "impulses": 0.4}, 12),
    ({"sigma": 5, "salt_pepper": 0.4}, 15),
    ({"sigma": 5, "salt_pepper": 0.2, "whole_pixels": True}, 15),
    ({"sigma": 5, "salt_pepper": 0.1, "salt": 1, "whole_pixels": True}, 13),
    ({"sigma": 8, "salt_pepper": 0.05, "salt": 0, "whole_pixels": True}, 10),
    ({"sigma": 10, "impulses": 0.2, "whole_pixels": True}, 12),
    ({"sigma": 8, "hot_pixels": 0.002, "hot_level": 100, "whole_pixels": True}, 30),
    ({"sigma": 20, "channel_correlation": 1}, 6),
    ({"sigma": 8, "hot_pixels": 0.002, "hot_level": 100}, 30),
    ({"gain": 0.2}, 1),
    ({"gain": 4, "sigma": 5}, 6),
    ({"gain": 120}, 14),
    ({"sigma": 20, "rician": True}, 3),
    ({"sigma": 15, "variation": 6}, 5),
    ({"sigma": 4, "blur": 1.0}, 0),
    ({"sigma": 20, "blur": 0.7}, 2.5),
    ({"sigma": 20, "demosaic": True}, 3),
    ({"sigma": 20, "jpeg": 75}, 2.5),
    ({"sigma": 5, "jpeg": 60}, 0),
]


@pytest.mark.parametrize("name", ["camera", "astronaut"])
@pytest.mark.parametrize(("noise", "gain"), NOISES, ids=str)
def test_noise_is_reduced(name, noise, gain):
    clean = photograph(name)[64:288, 128:352]
    noisy = add_noise(clean, limits=(0, 255), seed=0, **noise)
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + gain
