import numpy as np
import pytest

from pydenoise import NoiseModel, add_noise, estimate_noise
from tests.images import pattern

CLEAN = pattern(256, 256)


@pytest.mark.parametrize("sigmas", [(5, 30), (10, 50), (15, 75)])
@pytest.mark.parametrize("ratio", [0.3, 0.5, 0.7])
def test_mixtures(sigmas, ratio):
    noise = estimate_noise(add_noise(CLEAN, sigmas, ratios=[ratio, 1 - ratio], seed=0))
    assert noise.sigmas == pytest.approx(sigmas, rel=0.15)
    assert noise.ratios[0] == pytest.approx(ratio, abs=0.05)


def test_three_components():
    noise = estimate_noise(add_noise(CLEAN, [8, 30, 120], seed=0), components=3)
    assert noise.sigmas == pytest.approx([8, 30, 120], rel=0.2)


@pytest.mark.parametrize("gain", [0.2, 1, 5])
@pytest.mark.parametrize("seed", range(3))
def test_gain(gain, seed):
    noise = estimate_noise(add_noise(CLEAN, 3, gain=gain, seed=seed))
    assert noise.gain == pytest.approx(gain, rel=0.15)


def test_correlation():
    down, across = estimate_noise(add_noise(CLEAN, 15, blur=(0, 0.7), seed=0)).correlation
    assert abs(down) < 0.2 and across == pytest.approx(0.58, abs=0.12)


def test_frames_are_pooled_and_channels_are_not(rng):
    sigmas = np.array([[3, 10], [3, 40]] * 4)[:, :, None, None]
    noise = estimate_noise(pattern(64, 64) + sigmas * rng.normal(size=(8, 2, 64, 64)), components=1)
    assert noise.sigmas[0] == pytest.approx(3, rel=0.15)
    assert noise.sigmas[1] > 9


def test_it_prints_readably():
    assert "70% σ=10 + 30% σ=50" in str(NoiseModel([0.7, 0.3], [10, 50]))


def test_format_version_1_opens():
    text = """{"format": "pydenoise noise model", "version": 1, "joint": null, "ratios": [1.0],
        "sigmas": [2.0], "level": 3.0, "slope": 0.5, "correlation": [0.1, 0.2], "limits": [null, 9],
        "floor": 2.0, "step": 0.0, "allowance": 0.0,
        "ratio_bias": [0.0], "sigma_bias": [1.1], "slope_bias": 0.0}"""
    assert NoiseModel.from_json(text).gain == 2
    with pytest.raises(ValueError, match="upgrade"):
        NoiseModel.from_json(text.replace('"version": 1', '"version": 2'))


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"format": "pydenoise noise model", "version": 1}']
)
def test_other_json_is_refused(text):
    with pytest.raises(ValueError, match="not a pydenoise noise model"):
        NoiseModel.from_json(text)
