import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise.networks import patches
from pydenoise.noise.synthesis import blur
from pydenoise.ops import native
from tests.conftest import VECTOR_SETS
from tests.kernels import reference
from tests.kernels.reference import host

SHAPES = [(24, 24), (32, 136), (128, 40)]


def planes(rng, shape):
    """Two frames' estimates and residuals, a σ on both sides of the residual's, and a doubt."""
    estimate, residual = rng.normal(size=(2, 2, 1, *shape))
    sigma, doubt = rng.lognormal(size=(2, 2, 1, shape[0] // 8, shape[1] // 8))
    arrays = 10 * blur(estimate, 2), residual, 1.4 * sigma, 0.4 * doubt
    return [torch.tensor(x, dtype=torch.float32) for x in arrays]


def assert_matches(found, inputs):
    for i in range(2):
        expected = reference.patch_correction(*(host(x[i, 0]) for x in inputs))
        np.testing.assert_allclose(host(found[i, 0]), expected, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("instruction_set", VECTOR_SETS)
def test_the_kernel_matches_the_definition(monkeypatch, rng, instruction_set, shape):
    monkeypatch.setattr(native, "instruction_set", instruction_set)
    inputs = planes(rng, shape)
    assert_matches(patches.correction(*inputs), inputs)


@pytest.mark.parametrize("shape", SHAPES)
def test_torch_matches_the_definition(monkeypatch, rng, device, shape):
    monkeypatch.setattr(patches, "_AT_ONCE", 50)
    inputs = planes(rng, shape)
    assert_matches(patches.in_torch(*(x.to(device) for x in inputs)), inputs)


def test_threads_change_no_bit(rng, threads):
    inputs, results = planes(rng, (176, 240)), []
    for count in 1, 2, 3:
        threads(count)
        results.append(patches.correction(*inputs))
    assert all(results[0].equal(other) for other in results)


def test_a_small_change_makes_no_jump(rng):
    estimate, *rest = planes(rng, (128, 128))
    nudged = estimate + 1e-3 * planes(rng, (128, 128))[1]
    change = patches.correction(nudged, *rest) - patches.correction(estimate, *rest)
    assert change.abs().max() < 0.01


@pytest.mark.parametrize("correction", [patches.correction, patches.in_torch])
@given(contrast=st.integers(-9, 9), noise=st.integers(-6, 6))
def test_no_contrast_moves_a_pixel_far_beyond_the_noise(correction, contrast, noise):
    estimate, residual, sigma, doubt = planes(np.random.default_rng(0), (24, 40))
    change = correction(estimate * 10**contrast, residual * 10**noise, sigma * 10**noise, doubt)
    assert change.abs().max() < 4 * 10**noise


@pytest.mark.parametrize("correction", [patches.correction, patches.in_torch])
@pytest.mark.parametrize("contrast", [0, 1])
def test_where_nothing_was_removed_nothing_changes(rng, correction, contrast):
    estimate, residual, sigma, doubt = planes(rng, (24, 40))
    assert not correction(contrast * estimate, 0 * residual, sigma, doubt).any()


@pytest.mark.parametrize("contrast", [0, 1])
def test_gradients_are_finite(rng, contrast):
    inputs = [(contrast * x).requires_grad_() for x in planes(rng, (24, 40))]
    gradients = torch.autograd.grad(patches.correction(*inputs).sum(), inputs)
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_correlated_noise_is_left_alone(rng):
    estimate, residual, *_ = planes(rng, (24, 40))
    one, correlation = torch.ones_like(estimate), torch.tensor([[[0, 0]], [[0, 0.4]]])
    share = patches.trust(correlation)
    assert share.flatten().tolist() == [1, 0]
    white, coloured = share * patches.polish(estimate, estimate + residual, one, one)
    assert white.any() and not coloured.any()
