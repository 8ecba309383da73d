import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import add_noise, denoise, estimate_noise
from tests.arrays.test_dtypes import METHODS, each_method
from tests.images import noisy_pattern, pattern, photograph, rms


def test_every_small_side(rng):
    for side in range(1, 71):
        for shape in ((side, 71 - side), (side, side)):
            result = denoise(rng.normal(size=shape))
            assert result.shape == shape
            assert np.abs(result).max() < 6


@given(st.lists(st.integers(0, 6), min_size=2, max_size=5), st.sampled_from(list(METHODS)))
def test_any_shape_comes_back(shape, name):
    result = METHODS[name](np.random.default_rng(0).normal(size=shape))
    assert result.shape == tuple(shape)
    assert np.isfinite(result).all()


@each_method
@pytest.mark.parametrize("shape", [(1, 500), (500, 1), (1, 1), (1, 40, 40, 1), (0, 9), (3, 0, 9)])
def test_thin_and_empty_images(method, rng, shape):
    noisy = rng.normal(100, 12, shape)
    result = method(noisy)
    assert result.shape == shape
    assert result.size < 2 or result.std() < noisy.std()


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 7])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_each_channel_has_its_own_noise(rng, channels, axis):
    clean, sigmas = pattern(64, 72, channels), np.geomspace(3, 30, channels)
    noisy = np.moveaxis(clean + sigmas * rng.normal(size=clean.shape), -1, axis)
    errors = np.moveaxis(denoise(noisy, channel_axis=axis), axis, -1) - clean
    assert (np.abs(errors).mean((0, 1)) < 0.4 * sigmas).all()  # the noise itself has 0.8


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((40, 40, 3), 2), ((3, 40, 40), 0), ((5, 3, 40, 40), 1), ((5, 40, 40), None)],
)
def test_the_automatic_channel_axis(rng, shape, axis):
    image = rng.normal(size=shape)
    np.testing.assert_array_equal(denoise(image), denoise(image, channel_axis=axis))


@pytest.mark.parametrize(
    "shared", [{}, {"hot_pixels": 0.01}, {"zingers": 0.003}, {"salt_pepper": 0.05}]
)
def test_unrelated_channels_stay_apart(shared):
    stains = np.stack([photograph(name)[:160, :160] for name in ("camera", "brick", "moon")], -1)
    noisy = add_noise(stains, 20, whole_pixels=True, limits=(0, 255), seed=0, **shared)
    alone = np.stack([denoise(noisy[..., c]) for c in range(3)], -1)
    np.testing.assert_allclose(denoise(noisy), alone, atol=0.01)


def test_colour_gains_from_its_channels(rng):
    clean = photograph("astronaut")[100:260, 150:310]
    noisy = clean + rng.normal(0, 25, clean.shape)
    assert rms(denoise(noisy), clean) < 0.93 * rms(denoise(noisy, rgb=False), clean)


@pytest.mark.parametrize("noise", [{"sigma": 60}, {"sigma": 10, "impulses": 0.3}])
def test_heavy_noise_does_not_hide_colour(noise):
    noisy = add_noise(photograph("rocket"), limits=(0, 255), seed=0, **noise)
    assert estimate_noise(noisy).joint


def test_saturated_stripes_from_a_camera_are_colour(rng):
    stripes = rng.uniform(30, 220, (1, 40, 3)).repeat(128, 0).repeat(12, 1)
    assert estimate_noise(add_noise(stripes, 6, channel_correlation=0.6, seed=0)).joint


def test_grey_saved_as_rgb_gives_the_grey_result():
    grey = noisy_pattern()
    np.testing.assert_allclose(
        denoise(np.dstack([grey] * 3)), np.dstack([denoise(grey)] * 3), atol=0.01
    )


def test_a_frame_in_a_batch_equals_the_frame_alone(rng):
    frames = np.stack([noisy_pattern(48, 56, 3, sigma=s, seed=s) * s for s in (3, 10, 30, 5, 6, 7)])
    frames[1] = rng.normal(size=frames[1].shape)  # unrelated channels among colour images
    together = denoise(frames.reshape(2, 3, 48, 56, 3)).reshape(frames.shape)
    np.testing.assert_allclose(together, [denoise(frame) for frame in frames], atol=0.05)
