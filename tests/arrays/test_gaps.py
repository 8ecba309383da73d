import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import denoise, estimate_noise
from pydenoise.arrays.gaps import constant_areas
from tests.arrays.test_dtypes import each_method
from tests.images import noisy_pattern, pattern, rms

HOLES = {
    "pixel": np.s_[40, 50],
    "block": np.s_[20:60, 30:80],
    "border": np.pad(np.zeros((84, 100), bool), 6, constant_values=True),
    "scattered": np.random.default_rng(1).random((96, 112)) < 0.05,
}


@each_method
@pytest.mark.parametrize("value", [0, -7.5, 1e30])
@pytest.mark.filterwarnings("error")
def test_a_constant_image_stays(method, value):
    image = np.full((33, 20), value, np.float32)
    np.testing.assert_array_equal(method(image), image)


@each_method
@pytest.mark.parametrize("hole", HOLES.values(), ids=HOLES)
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, -3.4e38])
def test_values_that_are_no_measurement_stay(method, hole, value):
    noisy, rest = noisy_pattern(), np.ones((96, 112), bool)
    usual = method(noisy)
    noisy[hole], rest[hole] = value, False
    result = method(noisy)
    np.testing.assert_array_equal(result[hole], noisy[hole])
    assert rms(result[rest], pattern()[rest]) < 1.15 * rms(usual[rest], pattern()[rest])


@each_method
def test_an_image_of_nan_stays(method):
    assert np.isnan(method(np.full((30, 30, 3), np.nan))).all()


@each_method
def test_invalid_pixels_have_no_say(method):
    noisy, invalid = noisy_pattern(96, 112, 3).astype(np.uint16), HOLES["scattered"]
    other = np.where(invalid[..., None], 60000, noisy)
    result = method(other, invalid=invalid)
    assert (result[invalid] == 60000).all()
    np.testing.assert_array_equal(result[~invalid], method(noisy, invalid=invalid)[~invalid])
    masked = method(np.ma.masked_equal(other, 60000))
    np.testing.assert_array_equal(masked.mask, other == 60000)
    np.testing.assert_array_equal(masked.data, result)


@pytest.mark.parametrize("value", [0, 4095])
def test_saturated_areas_stay_and_are_not_noise(value):
    noisy = noisy_pattern(200, 200)
    usual = denoise(noisy)[:80]
    noisy[80:] = value
    result, clean = denoise(noisy), pattern(200, 200)[:80]
    assert (result[80:] == value).all()
    assert rms(result[:80], clean) < 1.15 * rms(usual, clean)
    assert estimate_noise(noisy, components=1).sigmas == pytest.approx([12], rel=0.1)


def test_zero_fill_far_below_the_image_does_not_spoil_its_edge():
    noisy, rim = noisy_pattern(120, 120) + 3000, np.s_[70:80]
    usual = rms(denoise(noisy)[rim], 3000 + pattern(120, 120)[rim])
    noisy[80:] = 0
    assert rms(denoise(noisy)[rim], 3000 + pattern(120, 120)[rim]) < 1.5 * usual


@pytest.mark.parametrize("block", [(1, 2), (2, 2), (4, 4), (40, 1)])
def test_pixel_art_and_icons_stay(rng, block):
    art = np.kron(rng.integers(0, 256, (12, 12)), np.ones(block)).astype(np.uint8)
    np.testing.assert_array_equal(denoise(art), art)
    np.testing.assert_array_equal(denoise(art[:9, :9]), art[:9, :9])


@given(*[st.integers(0, 30)] * 2, *[st.integers(14, 20)] * 2)
def test_constant_areas_are_found_exactly(top, left, height, width):
    image = torch.rand(1, 1, 50, 50, generator=torch.Generator().manual_seed(0))
    image[..., top : top + height, left : left + width] = 2
    found = constant_areas(image)
    assert found is None if min(height, width) < 16 else torch.equal(found, image == 2)
