import numpy as np
import pytest
import torch

from pydenoise import add_noise

FLAT = np.full((200, 200), 100, np.uint8)


@pytest.mark.parametrize(
    ("noise", "variance"),
    [
        ({"sigma": 9}, 81),
        ({"sigma": [3, 10], "ratios": [0.8, 0.2]}, 27.2),
        ({"gain": 2, "sigma": 5}, 225),
        ({"gain": 2, "gain_spread": 0.5}, 250),
        ({"sigma": 9, "blur": 0.8}, 81),
        ({"sigma": 9, "rician": True}, 81),
    ],
)
def test_levels(noise, variance):
    noisy = add_noise(FLAT, seed=0, **noise)
    assert (noisy.mean(), noisy.var()) == (
        pytest.approx(100, abs=0.7),
        pytest.approx(variance, rel=0.05),
    )


@pytest.mark.parametrize("kind", ["impulses", "salt_pepper", "hot_pixels"])
def test_shares(kind):
    assert (add_noise(FLAT, seed=0, **{kind: 0.05}) != 100).mean() == pytest.approx(0.05, rel=0.1)


def test_shot_noise_alone_is_whole_counts():
    assert not (add_noise(FLAT * np.float32(0.37), gain=8, seed=0) % 8).any()


def test_a_seed_gives_the_same_noise_to_arrays_and_tensors():
    np.testing.assert_array_equal(
        add_noise(torch.tensor(FLAT), 9, seed=1), add_noise(FLAT, 9, seed=1)
    )
    assert (add_noise(FLAT, 9) != add_noise(FLAT, 9)).any()


@pytest.mark.parametrize("kind", ["impulses", "salt_pepper", "hot_pixels", "zingers"])
def test_whole_pixels_are_hit_in_every_channel(kind):
    hit = add_noise(np.dstack([FLAT] * 3), whole_pixels=True, seed=0, **{kind: 0.05}) != 100
    assert hit.any() and (hit == hit[..., :1]).all()


def test_salt_is_the_share_of_the_upper_limit():
    noisy = add_noise(FLAT, salt_pepper=0.5, salt=0.2, seed=0)
    assert [(noisy == 255).mean(), (noisy == 0).mean()] == pytest.approx([0.1, 0.4], abs=0.01)
