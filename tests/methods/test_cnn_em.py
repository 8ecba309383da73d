import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pydenoise import add_noise, cnn_em, denoise
from tests.images import pattern, photograph, psnr


def test_it_finds_the_noise_and_beats_its_prior(rng):
    wide = rng.random((128, 128)) < 0.3
    noisy = pattern(128, 128) + np.where(wide, 50, 10) * rng.normal(size=wide.shape)
    result = cnn_em(noisy)
    assert (
        psnr(result.image, pattern(128, 128))
        > psnr(denoise(noisy, sigma=28.6), pattern(128, 128)) + 1
    )
    assert result.noise.sigmas == pytest.approx([10, 50], rel=0.15)
    assert result.noise.ratios == pytest.approx([0.7, 0.3], abs=0.05)
    np.testing.assert_allclose(result.weights.sum(0), 1, atol=1e-5)
    assert ((result.weights[1] > 0.5) == wide).mean() > 0.8


@pytest.mark.parametrize(
    "noise", [{"sigma": [15, 75]}, {"sigma": 10, "impulses": 0.3}, {"sigma": 5, "salt_pepper": 0.3}]
)
def test_more_iterations_do_no_harm(noise):
    clean = photograph()[100:228, 180:308]
    noisy = add_noise(clean, limits=(0, 255), seed=0, **noise)
    usual, longer = (
        psnr(cnn_em(noisy, **options).image, clean) for options in ({}, {"max_iter": 30, "tol": 0})
    )
    assert usual > psnr(noisy, clean) + 12
    assert longer > usual - 0.3


def test_the_stopping_rule():
    history = cnn_em(add_noise(pattern(), 20, seed=0), max_iter=50, tol=1e-4).history
    assert history[-1].change < 1e-4 <= min(step.change for step in history[:-1])


@pytest.mark.parametrize("components", [1, 3])
def test_any_callable_is_a_prior_in_the_images_units(components):
    calls = []

    def blur(x, sigma):
        calls.append((x.shape, x.mean().item(), sigma.item()))
        return F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)

    clean = 100 * pattern(40, 48, 3)
    result = cnn_em(
        add_noise(clean, 2000, seed=0), denoiser=blur, components=components, max_iter=3, tol=0
    )
    assert len(calls) == 4 and len(result.history) == 3
    assert calls[0] == (
        (1, 3, 40, 48),
        pytest.approx(clean.mean(), rel=0.01),
        pytest.approx(2000, rel=0.3),
    )
    assert result.weights.shape == (components, 40, 48, 3)


def test_total_variation_has_its_effect():
    noisy = add_noise(pattern(), 20, seed=0)
    rough, smooth = (
        cnn_em(
            noisy, denoiser=lambda x, _: F.avg_pool2d(x, 3, 1, 1, False, False), tv_weight=w
        ).image
        for w in (0, 0.3)
    )
    assert np.abs(np.diff(smooth)).mean() < 0.9 * np.abs(np.diff(rough)).mean()


def test_each_frame_has_its_own_model():
    stack = torch.tensor(np.stack([add_noise(pattern(), sigma, seed=0) for sigma in (5, 25)]))
    result = cnn_em(stack, channel_axis=None, components=1)
    assert [noise.sigmas[0] for noise in result.noise] == pytest.approx([5, 25], rel=0.15)
    assert isinstance(result.weights, torch.Tensor)
