import dataclasses

import numpy as np
import pytest

from pydenoise import NoiseModel, add_noise, denoise, estimate_noise
from pydenoise.networks import patches
from pydenoise.noise.synthesis import blur
from pydenoise.training import scenes
from tests.images import noisy_pattern, pattern, photograph, rms


@pytest.mark.parametrize("strength", [0, 0.4, 1.2])
def test_strength(strength):
    noisy = noisy_pattern()
    expected = noisy + strength * (denoise(noisy) - noisy)
    np.testing.assert_allclose(denoise(noisy, strength=strength), expected, atol=1e-3 * strength)


def test_sigma_is_obeyed():
    noisy = noisy_pattern(sigma=20)
    none, low, right = (denoise(noisy, sigma=sigma) for sigma in (0, 3, 20))
    np.testing.assert_array_equal(none, noisy)
    assert rms(low, noisy) < 3
    assert rms(right, pattern()) < 6


def test_best_keeps_as_much_texture_as_fast():
    clean = np.dstack([photograph("grass")[:128, :128]] * 3) * np.float32([0.8, 1, 0.6])
    noisy = add_noise(clean, 25, seed=0)
    assert rms(denoise(noisy, quality="best"), clean) < 1.02 * rms(denoise(noisy), clean)


def test_best_is_better():
    noisy = noisy_pattern(sigma=30)
    assert rms(denoise(noisy, quality="best"), pattern()) < rms(denoise(noisy), pattern())


def error_over_that_without_patches(monkeypatch, clean, sigma):
    noisy = add_noise(clean, sigma, seed=0)
    error = rms(denoise(noisy, quality="best"), clean)
    monkeypatch.setattr(patches, "polish", lambda estimate, *_: estimate)
    return error / rms(denoise(noisy, quality="best"), clean)


def test_best_gains_from_a_pattern_that_repeats(monkeypatch, rng):
    clean = np.tile(blur(rng.normal(128, 150, (9, 11)), 1), (14, 12))
    assert error_over_that_without_patches(monkeypatch, clean, 25) < 0.85


@pytest.mark.parametrize("seed", range(3))
def test_similar_patches_add_no_noise_to_stars(monkeypatch, seed):
    sky = scenes.stars(128, np.random.default_rng(seed), 100)[0]
    assert error_over_that_without_patches(monkeypatch, sky, 0.02) < 1.02


def test_a_thin_image_does_not_repeat_in_its_padding(monkeypatch):
    assert error_over_that_without_patches(monkeypatch, pattern(3, 200), 20) <= 1


def test_progress(capsys):
    denoise(noisy_pattern(), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("shape", [(96, 112), (96, 112, 1), (96, 112, 2), (96, 112, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_an_estimate_gives_the_blind_result(shape, dtype):
    noisy = add_noise(pattern(*shape), [5, 30], gain=1, limits=(0, 255), dtype=dtype, seed=0)
    noise = NoiseModel.from_json(estimate_noise(noisy).to_json())
    assert noise == estimate_noise(noisy)
    assert noise.sigmas.shape == (*shape[2:], 2)
    np.testing.assert_allclose(denoise(noisy, noise=noise), denoise(noisy), atol=1e-4)


def test_a_given_model_is_used():
    noisy = noisy_pattern()
    faint = dataclasses.replace(estimate_noise(noisy), sigmas=[0.5, 1], floor=0.5)
    assert rms(denoise(noisy, noise=faint), noisy) < rms(denoise(noisy), noisy)
    assert rms(denoise(noisy, noise=NoiseModel([1], [12])), pattern()) < 5
