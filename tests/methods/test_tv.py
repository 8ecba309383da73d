import numpy as np
import pytest

from pydenoise import denoise_tv
from tests.images import noisy_pattern, pattern, rms
from tests.kernels.reference import tv_minimiser, tv_objective


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("weight", [0.02, 0.2, 1.5])
def test_it_reaches_the_minimum(rng, channels, weight):
    f = np.moveaxis(noisy_pattern(24, 30, channels), -1, 0).astype(float) / 100
    a = rng.uniform(0.2, 5, f.shape)
    best = tv_objective(tv_minimiser(f, a, weight), f, a, weight)
    assert tv_objective(denoise_tv(f, weight, precision=a), f, a, weight) < 1.003 * best
    assert tv_objective(denoise_tv(f, weight, precision=a, tol=1e-5), f, a, weight) < 1.0001 * best


def test_no_precision_inpaints():
    noisy, precision = noisy_pattern(), np.ones((96, 112))
    noisy[40:43, 50:53], precision[40:43, 50:53] = 5000, 0
    assert (
        rms(denoise_tv(noisy, 10, precision=precision)[40:43, 50:53], pattern()[40:43, 50:53]) < 15
    )


def test_no_weight_changes_nothing():
    np.testing.assert_array_equal(denoise_tv(noisy_pattern(), 0), noisy_pattern())
