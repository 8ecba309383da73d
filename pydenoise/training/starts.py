"""The network that a plan starts from, and which of its stages learn."""

import torch
from torch import nn

from pydenoise.networks import weights
from pydenoise.networks.cascade import Cascade
from pydenoise.networks.prior import Prior
from pydenoise.networks.unet import Size
from pydenoise.training.plan import Plan

_PRIOR = Size((48, 80, 112), (1, 2, 3, 2, 1))
_PILOTS = {1: Size((16, 16, 16), (3, 1, 1, 0, 2)), 3: Size((32, 32, 32), (1, 1, 1, 0, 1))}
_REFINER = Size((32, 64, 96), (1, 1, 2, 1, 1))


def learning_stages(plan: Plan) -> list[str]:
    if plan.gaussian:
        return ["unet"]
    return ["finisher"] if plan.quality == "best" else ["pilot", "refiner"]


def initial_network(plan: Plan) -> weights.Network:
    """`start` itself, if it has the right channels.

    Otherwise the stages that do not learn are the shipped ones, and those that do take as many of
    `start`'s layers as fit. From scratch, a finisher starts as the shipped Gaussian network.
    """
    start = None if plan.start is None else weights.load(plan.start, plan.role)
    if start is not None and start.channels == plan.channels:
        return start.requires_grad_().train()
    network = _untrained(plan)
    for name, stage in network.named_children():
        if name not in learning_stages(plan):
            shipped = weights.load(weights.shipped(plan.shipped, plan.channels), plan.role)
            stage.load_state_dict(shipped.get_submodule(name).state_dict())
        elif start is not None:
            mine, theirs = stage.state_dict(), start.get_submodule(name).state_dict()
            fitting = {k: t for k, t in theirs.items() if k in mine and mine[k].shape == t.shape}
            stage.load_state_dict(fitting, strict=False)
        elif name == "finisher":
            prior = weights.load(weights.shipped("gaussian", plan.channels), "gaussian")
            _widen(prior.get_submodule("unet"), stage)
    return network


def _untrained(plan: Plan) -> weights.Network:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(plan.seed)
        if plan.gaussian:
            return Prior(plan.channels, _PRIOR)
        return Cascade(plan.channels, _PILOTS[plan.channels], _REFINER, _PRIOR)


def _widen(source: nn.Module, target: nn.Module) -> None:
    """Make `target` compute the same, with no weight on its further inputs and outputs."""
    known = source.state_dict()
    for name, tensor in target.state_dict().items():
        tensor.zero_()
        if name in known:
            tensor[tuple(map(slice, known[name].shape))] = known[name]
