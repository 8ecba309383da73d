"""Which frames go to the networks for white noise."""

import numpy as np
import pytest
import torch

from pydenoise import NoiseModel, add_noise, denoise, estimate_noise
from pydenoise.networks import weights
from tests.images import photograph, rms

GENERAL = weights.shipped("blind", 1)


def camera(**noise):
    return add_noise(photograph("camera")[100:260, 150:342], limits=(0, 255), seed=0, **noise)


@pytest.mark.parametrize(
    "noise",
    [{"sigma": 25}, {"sigma": [10, 50], "ratios": [0.7, 0.3]}, {"sigma": 5, "impulses": 0.2}],
)
def test_white_noise_gains_from_its_own_networks(noise):
    noisy, clean = camera(**noise), camera()
    assert estimate_noise(noisy).white
    assert rms(denoise(noisy), clean) < rms(denoise(noisy, model=GENERAL), clean)


@pytest.mark.parametrize(
    "noise",
    [
        {"sigma": 2},
        {"sigma": 25, "blur": 0.6},
        {"sigma": 25, "blur": (0, 0.6)},
        {"gain": 10},
        {"sigma": 10, "hot_pixels": 0.001, "hot_level": 5000},
    ],
)
def test_other_noise_gets_the_general_networks(noise):
    noisy = camera(**noise)
    assert not estimate_noise(noisy).white
    np.testing.assert_array_equal(denoise(noisy), denoise(noisy, model=GENERAL))


@pytest.mark.parametrize("speckle", [0, 0.05])
def test_dots_on_a_still_background_get_the_general_networks(rng, speckle):
    dots = (
        np.where(rng.random((128, 128)) < 0.1, 255, 0) if speckle == 0 else np.full((128, 128), 99)
    )
    assert not estimate_noise(add_noise(dots, salt_pepper=speckle, limits=(0, 255), seed=0)).white


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("name", ["camera", "astronaut"])
def test_hits_that_the_noise_model_never_saw_go(name, quality):
    """As where a large image's overview misses them."""
    clean = photograph(name)[100:260, 150:342]
    noisy = add_noise(clean, 15, seed=0)
    noise, hit = estimate_noise(noisy), noisy.copy()
    hit[20::40, 20::40] += 30_000
    hit[40:42, 40::50] += 5_000
    assert noise.white.all()
    errors = [rms(denoise(x, noise=noise, quality=quality), clean) for x in (hit, noisy)]
    assert errors[0] < 1.05 * errors[1]


def test_shot_noise_on_a_dim_specimen_gets_the_general_networks():
    assert not estimate_noise(add_noise(40 + camera() / 4, gain=10, seed=0)).white


@pytest.mark.parametrize("contrast", [0, 0.05])
def test_a_scene_that_is_fainter_than_its_noise_gets_the_general_networks(contrast):
    assert not estimate_noise(add_noise(contrast * camera(), 25, seed=0)).white


@pytest.mark.parametrize("value", [0, np.nan])
def test_a_frame_with_large_gaps_gets_the_general_networks(value):
    noisy = camera(sigma=25)
    noisy[:50] = value
    assert not estimate_noise(noisy).white


def test_the_choice_ignores_units_and_small_gaps(rng):
    noisy = camera(sigma=25)
    noisy[rng.random(noisy.shape) < 0.02] = noisy[:40, :50] = np.nan
    assert estimate_noise(1e-9 * noisy - 3e-7).white


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_each_frame_of_a_batch_gets_its_own_networks(quality):
    frames = np.stack([camera(sigma=25, blur=blur) for blur in (0.7, 0, 0.8, 0)])
    alone = [denoise(frame, quality=quality) for frame in frames]
    np.testing.assert_allclose(denoise(frames, quality=quality), alone, atol=0.05)


def test_gradients_pass_through_a_mixed_batch():
    frames = torch.tensor(np.stack([camera(sigma=25, blur=blur) for blur in (0.7, 0)]))
    (together,) = torch.autograd.grad(denoise(frames.requires_grad_())[1].sum(), frames)
    (alone,) = torch.autograd.grad(denoise(frames[1]).sum(), frames)
    torch.testing.assert_close(together, alone, atol=0.02, rtol=0)


def test_a_stored_model_keeps_each_channels_choice():
    image = np.dstack([camera(sigma=25), camera(sigma=25, blur=0.7)])
    noise = NoiseModel.from_json(estimate_noise(image).to_json())
    assert noise.white.tolist() == [1, 0]
    np.testing.assert_array_equal(denoise(image, noise=noise), denoise(image))
