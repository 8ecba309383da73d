import numpy as np
import pytest

from pydenoise.ops.noise_fit import EM_STEPS, fit_noise
from tests.kernels import reference
from tests.kernels.reference import assert_close, host


def samples(rng, count):
    intensity = rng.uniform(3, 5, (2, count))
    scale = 0.1 * np.sqrt(intensity - 2.5)
    noise = scale * rng.normal(size=scale.shape) * rng.choice([1, 1, 1, 6], scale.shape)
    noise[1, ::7] = np.nan
    residual = noise + 0.4 * np.roll(noise, 1, 1)
    return noise, intensity, scale, residual, 0.3 * residual + 0.1 * rng.normal(size=scale.shape)


@pytest.mark.parametrize("count", [37, 9001])
@pytest.mark.parametrize("components", [1, 2, 5])
def test_agrees_with_the_reference(put, rng, count, components):
    given = [put(x) for x in samples(rng, count)]
    found = fit_noise(*given, components)
    for plane in range(2):
        expected = reference.fit_noise(*(host(x[plane]) for x in given), components, EM_STEPS)
        for mine, theirs in zip(found, expected, strict=True):
            assert_close(mine[plane].float(), theirs, ulps=2000)


@pytest.mark.parametrize("flat", [1, 30, 900])
def test_a_flat_patch_does_not_set_the_line(put, rng, flat):
    noise, intensity, scale, *rest = samples(rng, 9001)
    noise[:, :flat] *= np.sqrt(0.5 / (intensity[:, :flat] - 2.5))
    scale[:, :flat], intensity[:, :flat] = 1e-6, 3
    _, _, level, slope, _ = fit_noise(*map(put, (noise, intensity, scale, *rest)), 2)
    assert host(level - 1 / slope) == pytest.approx(2.5, abs=0.25)  # where the variance ends


@pytest.mark.parametrize("noise", [np.nan, 0, 1e9])
@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_extreme_samples_give_a_finite_model(put, noise, scale):
    ramp = np.linspace(-1e9, 1e9, 9000)
    noise, scale = put(np.full(9000, float(noise))), put(np.full(9000, scale))
    assert all(
        part.isfinite().all() for part in fit_noise(noise, put(ramp), scale, noise, noise, 2)
    )
