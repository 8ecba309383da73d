"""What can be checked of the GPU's path on the host."""

import sys

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from pydenoise.arrays.stack import Output, Stack
from pydenoise.methods.options import Options
from pydenoise.methods.tiled import denoise_stack
from pydenoise.networks import weights
from pydenoise.ops import native
from pydenoise.training.data import Pairs
from pydenoise.training.plan import Plan
from pydenoise.training.trainer import Trainer


class NoHostTensors(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        tensors = [x for x in arguments if isinstance(x, torch.Tensor) and x.ndim]
        assert not any(x.is_cpu for x in tensors), operator
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("options", [{}, {"sigma": 3}, {"quality": "best", "impulses": False}])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((100, 96), torch.float32), ((2, 3, 40, 40), torch.uint8)]
)
def test_denoise_makes_no_round_trip_while_a_graph_records(monkeypatch, options, shape, dtype):
    """A meta tensor has no values, so reading one fails, and so does mixing devices."""

    def launch(name, *arguments, scratch=False):
        assert all(x.is_meta for x in arguments if isinstance(x, torch.Tensor)), name

    def run():
        stack = Stack(torch.empty(shape, dtype=dtype, device="meta"), "auto")
        denoise_stack(stack, Output(stack), Options(**options))

    monkeypatch.setattr(native, "call", launch)
    monkeypatch.setattr(native, "is_recorded", lambda tensor: True)
    run()
    with NoHostTensors():
        run()


def test_one_network_brings_all_that_a_graph_needs(monkeypatch):
    device = torch.device("meta")
    weights.shared(weights.shipped("blind", 3), "blind", device)
    monkeypatch.setattr(weights, "load", lambda *_: pytest.fail("loaded while a graph records"))
    for name, channels in ("blind", 1), ("white", 1), ("white", 3):
        assert weights.shared(weights.shipped(name, channels), "blind", device).channels == channels


def test_an_install_without_cuda_says_how_to_build_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydenoise._cuda", None)
    with pytest.raises(RuntimeError, match="nvcc"):
        native._cuda_module()


@pytest.mark.parametrize("kind", [{}, {"quality": "best"}, {"gaussian": True}])
def test_a_training_step_makes_no_round_trip(monkeypatch, tmp_path, rng, kind):
    launched = []
    monkeypatch.setattr(native, "call", lambda name, *_, **__: launched.append(name))
    trainer = Trainer(Plan(tmp_path, tmp_path, device="meta", **kind))
    pairs = Pairs([rng.random((3, 64, 64), "f4")], 1, not kind.get("gaussian"), 0, seed=0)
    batch = pairs.batch(2, 32, rng).to("meta")
    with NoHostTensors():
        trainer.learn(batch)
    assert launched
    assert all(weight.grad is not None for weight in trainer.stages.parameters())
