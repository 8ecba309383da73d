import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import cnn_em, denoise, denoise_tv, estimate_noise
from tests.images import noisy_pattern, pattern, rms

METHODS = {
    "denoise": denoise,
    "sigma": lambda image, **options: denoise(image, sigma=12, **options),
    "cnn_em": lambda image, **options: cnn_em(image, max_iter=2, **options).image,
    "tv": lambda image, **options: denoise_tv(image, 12, **options),
}
each_method = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)
INTEGERS = [f"{sign}int{bits}" for sign in ("u", "") for bits in (8, 16, 32, 64)]


@each_method
@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float64", "longdouble"])
def test_quality_does_not_depend_on_the_dtype(method, dtype):
    noisy = noisy_pattern().round().clip(0, 255) - (128 if dtype.startswith("int") else 0)
    result, expected = method(noisy.astype(dtype)), method(noisy)
    assert result.dtype == dtype
    assert np.abs(result - expected).max() < 1.02
    assert abs(np.mean(result - expected)) < 0.01


@pytest.mark.parametrize("name", [*INTEGERS, "float16", "bfloat16", "float32", "float64"])
def test_tensors_keep_dtype_and_device(device, name):
    noisy = torch.tensor(noisy_pattern() / 2).round().clamp(0, 127)
    result = denoise(noisy.to(device, getattr(torch, name)))
    assert (result.dtype, result.device.type) == (getattr(torch, name), device)
    assert rms(result.cpu().double(), denoise(noisy)) < 0.6


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_never_wrap(rng, dtype):
    limits = np.iinfo(dtype)
    span = (float(limits.max) - limits.min) / 4
    for end, sign in ((limits.min, 1), (limits.max, -1)):
        inward = (span * rng.normal(0, 0.2, (48, 48)).clip(0)).astype(dtype)
        image = np.array(end, dtype) + inward if sign > 0 else np.array(end, dtype) - inward
        assert np.abs(denoise(image, strength=1.5).astype(float) - end).max() < span


@given(st.floats(-9, 9), st.floats(-1e4, 1e4), st.sampled_from(["float32", "float64"]))
def test_results_follow_the_units(in_floats, exponent, offset, dtype):
    a, noisy = 10**exponent, noisy_pattern(48, 48)
    moved = denoise((a * (noisy.astype(float) + offset)).astype(dtype))
    assert rms(moved / a - offset, denoise(noisy)) < 0.02


@pytest.mark.parametrize("a", [1e-9, 1e9])
def test_every_method_follows_the_units(a):
    noisy = noisy_pattern()
    moved = (a * (noisy + 1e4)).astype(np.float32)
    assert rms(cnn_em(moved).image / a - 1e4, cnn_em(noisy).image) < 0.1
    assert rms(denoise_tv(moved, 12 * a) / a - 1e4, denoise_tv(noisy, 12)) < 0.1
    assert rms(denoise(moved, sigma=12 * a) / a - 1e4, denoise(noisy, sigma=12)) < 0.1
    np.testing.assert_allclose(estimate_noise(moved).sigmas / a, estimate_noise(noisy).sigmas, 0.02)


def test_ct_values_keep_their_units():
    noisy = (8 * noisy_pattern() - 1024).astype(np.int16)
    assert rms(denoise(noisy), 8 * pattern() - 1024) < 35


@each_method
def test_memory_layout_makes_no_difference(method, tmp_path):
    plain = noisy_pattern(40, 56, 3)
    np.save(tmp_path / "image.npy", plain)
    frozen = plain.copy()
    frozen.flags.writeable = False
    mapped, reversed_ = np.load(tmp_path / "image.npy", "r"), plain[::-1, ::-1].copy()[::-1, ::-1]
    expected = method(plain)
    for image in (plain.astype(">f4"), frozen, mapped, np.asfortranarray(plain), reversed_):
        result = method(image)
        assert result.dtype == image.dtype
        np.testing.assert_array_equal(result, expected)
        np.testing.assert_array_equal(image, noisy_pattern(40, 56, 3))


def test_another_dtype_keeps_the_units():
    noisy = noisy_pattern().astype(np.uint16)
    np.testing.assert_allclose(
        denoise(noisy, dtype=np.float64), denoise(noisy.astype("f4")), atol=1e-3
    )
    assert denoise(noisy * 9, dtype=np.uint8).min() == 255
    assert denoise(torch.tensor(noisy), dtype=torch.float16).dtype == torch.float16


def test_default_dtype_makes_no_difference():
    noisy = noisy_pattern(40, 40, 3)
    expected = [method(noisy) for method in METHODS.values()]
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_allclose(
            [method(noisy) for method in METHODS.values()], expected, atol=1e-3
        )
    finally:
        torch.set_default_dtype(torch.float32)
