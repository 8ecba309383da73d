"""Whole methods on a GPU, against the CPU."""

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from pydenoise import cnn_em, denoise, denoise_tv, estimate_noise
from pydenoise.dbm import DBMDenoiser
from pydenoise.networks import weights
from pydenoise.training.data import Pairs
from pydenoise.training.plan import Plan
from pydenoise.training.trainer import Trainer
from tests.images import noisy_pattern, rms

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("shape", [(96, 112), (96, 112, 3)])
@pytest.mark.parametrize(
    "method",
    [
        denoise,
        lambda x: denoise(x, sigma=12),
        lambda x: cnn_em(x).image,
        lambda x: denoise_tv(x, 12),
    ],
)
def test_methods_agree_with_the_cpu(device, method, shape):
    noisy = torch.tensor(noisy_pattern(*shape))
    noisy[3, 4], noisy[50, 50] = torch.nan, 1e6
    result = method(noisy.to(device))
    assert result.device.type == device
    assert rms(result.cpu()[4:48], method(noisy)[4:48]) < 0.5


def test_the_estimate_agrees_with_the_cpu(device):
    noisy = torch.tensor(noisy_pattern())
    assert estimate_noise(noisy.to(device)).sigmas == pytest.approx(
        estimate_noise(noisy).sigmas, rel=0.05
    )


@pytest.mark.parametrize("shape", [(96, 112), (96, 112, 3)])
def test_a_graph_captures_denoise(shape):
    image, other = (torch.tensor(noisy_pattern(*shape, sigma=s), device="cuda") for s in (12, 30))
    denoise(image)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = denoise(image)
    image.copy_(other)
    graph.replay()
    assert rms(result.cpu(), denoise(other).cpu()) < 0.05


def test_the_dbm(device):
    clean = (torch.rand(300, 1, 8, device=device) > 0.5).float().expand(-1, 8, -1)
    noisy = (clean + 0.4 * torch.randn_like(clean)).clamp(0, 1)
    result = DBMDenoiser([64, 32], epochs=100).fit(clean, noisy).transform(noisy)
    assert result.device.type == device
    assert rms(result.cpu(), clean.cpu()) < 0.5 * rms(noisy.cpu(), clean.cpu())


@pytest.mark.parametrize("kind", [{}, {"quality": "best"}, {"gaussian": True}])
def test_training_from_a_graph_follows_the_cpu(tmp_path, kind):
    photos = [np.uint8(noisy_pattern(96, 96, 3, sigma=3).clip(0, 255)).transpose(2, 0, 1)]
    pairs = Pairs(photos, 1, not kind.get("gaussian"), generated=0, seed=0)
    batches = [pairs.batch(4, 48, np.random.default_rng(seed)) for seed in range(10)]

    def change(device):
        start = weights.shipped("blind" if pairs.blind else "gaussian", 1)
        trainer = Trainer(Plan(tmp_path, tmp_path, start=start, rate=0.01, device=device, **kind))
        before = parameters_to_vector(p.contiguous() for p in trainer.stages.parameters())
        for batch in batches:
            trainer.learn(batch.to(device))
        after = parameters_to_vector(p.contiguous() for p in trainer.stages.parameters())
        return (after - before).cpu()

    assert torch.cosine_similarity(change("cuda"), change("cpu"), 0) > 0.8
