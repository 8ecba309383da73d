from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch

from pydenoise import denoise
from pydenoise.cli import main
from pydenoise.networks import weights
from pydenoise.networks.unet import Size, UNet
from pydenoise.training.clipping import clipped_crops
from pydenoise.training.data import Pairs
from pydenoise.training.photos import load_photos
from pydenoise.training.plan import Plan
from pydenoise.training.starts import initial_network
from pydenoise.training.trainer import Trainer, train
from tests.images import noisy_pattern, pattern, rms

QUICK = {"batch": 2, "crop": 32, "scenes": 6, "validate_every": 4}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for i in range(3):
        tifffile.imwrite(
            tmp_path / "images" / f"{i}.tif", (200 * pattern(60 + i, 70)).astype(np.uint16)
        )
    return tmp_path / "images"


def test_training_from_scratch_learns(folder, tmp_path):
    plan = Plan(
        folder,
        tmp_path / "model",
        gaussian=True,
        steps=60,
        rate=0.02,
        **QUICK | {"validate_every": 60},
    )
    train(plan)
    assert rms(denoise(noisy_pattern(), sigma=12, model=plan.output), pattern()) < 10


@pytest.mark.parametrize(
    ("quality", "learning"), [("fast", {"pilot", "refiner"}), ("best", {"finisher"})]
)
def test_each_quality_trains_its_own_stages(folder, tmp_path, quality, learning):
    start = weights.shipped("blind", 1)
    trainer = Trainer(Plan(folder, tmp_path / "model", quality=quality, start=start))
    pairs = Pairs(load_photos(folder, 32)[0], 1, True, 0, seed=0)
    trainer.learn(pairs.batch(2, 32, np.random.default_rng(0)))
    before, after = weights.load(start, "blind").state_dict(), trainer.network.state_dict()
    assert {k.split(".")[0] for k in before if not before[k].equal(after[k])} == learning


@pytest.mark.parametrize("white", [False, True])
def test_only_crops_with_the_same_noise_share_a_fit(folder, rng, white):
    batch = Pairs(load_photos(folder, 32)[0], 1, True, 0, seed=0, white=white).batch(20, 32, rng)
    own = torch.arange(20)[:, None]
    assert (batch.kin == own).any(1).all()
    assert (batch.kin != own).any() == white
    assert (batch.elsewhere[batch.kin] == batch.elsewhere[own]).all()


@pytest.mark.parametrize("channels", [1, 3])
def test_a_new_finisher_starts_as_the_gaussian_network(tmp_path, channels):
    plan = Plan(tmp_path, tmp_path / "model", quality="best", channels=channels)
    finisher = initial_network(plan).finisher
    prior = weights.load(weights.shipped("gaussian", channels), "gaussian").unet
    planes = torch.randn(1, 8 * channels + 2, 24, 24, generator=torch.manual_seed(0))
    summary = torch.ones(1, 5 * channels, dtype=torch.float64)
    correction, rest = finisher(planes, summary).tensor_split([channels], 1)
    torch.testing.assert_close(correction, prior(planes[:, : 2 * channels]), atol=1e-3, rtol=0)
    assert not rest.any()


def test_an_odd_crop_has_a_bounded_say():
    torch.manual_seed(0)
    network = UNet(1, 1, Size((16, 16, 16), (1, 0, 0, 0, 0)))
    crops = torch.randn(1, 1, 16, 16).expand(5, -1, -1, -1)

    def gradient(*pulls):
        with clipped_crops(network):
            loss = network(crops).mean((1, 2, 3)) @ torch.tensor(pulls)
        return torch.autograd.grad(loss, network.tail.weight)[0]

    torch.testing.assert_close(gradient(1.0, 1, 1, 1, 1000), gradient(1.0, 1, 1, 1, 1) * 6 / 5)
    assert not gradient(0.0, 0, 0, 0, 0).any()


def test_a_stopped_run_resumes_exactly(folder, tmp_path, monkeypatch):
    whole, stopped = (Plan(folder, tmp_path / name, steps=8, **QUICK) for name in "ab")
    train(replace(whole, workers=2))
    learn = Trainer.learn
    monkeypatch.setattr(
        Trainer, "learn", lambda self, batch: learn(self, batch) if self.step < 6 else 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        train(stopped)
    monkeypatch.undo()
    train(stopped)
    torch.testing.assert_close(
        *(weights.load(p.output, "blind").state_dict() for p in (whole, stopped)), rtol=0, atol=0
    )


@pytest.mark.parametrize("kind", [[], ["--colour"], ["--white"]])
def test_fine_tuned_weights_reach_the_command_line(folder, tmp_path, kind):
    model, shape = str(tmp_path / "model"), (96, 112, 3) if "--colour" in kind else (96, 112)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in QUICK.items()]
    assert main(["train", str(folder), "-o", model, "--steps", "2", *options, *kind]) == 0
    np.save(tmp_path / "in.npy", noisy_pattern(*shape))
    assert (
        main(["run", str(tmp_path / "in.npy"), "-o", str(tmp_path / "out.npy"), "--model", model])
        == 0
    )
    assert rms(np.load(tmp_path / "out.npy"), pattern(*shape)) < 5
    with pytest.raises(ValueError, match="not a gaussian one"):
        denoise(noisy_pattern(), sigma=1, model=model)
