import pytest

from pydenoise import denoise_tv
from tests.images import noisy_pattern, pattern, rms

restoration = pytest.importorskip("skimage.restoration")


def test_calibrate_denoiser():
    _, (tried, losses) = restoration.calibrate_denoiser(
        noisy_pattern(sigma=25), denoise_tv, {"weight": [0.1, 20, 2000]}, extra_output=True
    )
    assert tried[losses.index(min(losses))] == {"weight": 20}


def test_cycle_spin():
    spun = restoration.cycle_spin(noisy_pattern(), denoise_tv, 1, func_kw={"weight": 12}, workers=1)
    assert rms(spun, pattern()) < 5


def test_the_weight_means_what_chambolles_does():
    theirs = restoration.denoise_tv_chambolle(noisy_pattern(), 12, eps=1e-7, max_num_iter=2000)
    assert rms(denoise_tv(noisy_pattern(), 12, tol=1e-4), theirs) < 0.2
