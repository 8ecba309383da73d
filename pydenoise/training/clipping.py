"""Clipping each crop's gradient, so that no odd crop rules a step.

Unclipped, 3% of the crops make half of the gradient's variance.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from torch import Tensor, nn

from pydenoise.networks.unet import UNet

_LIMIT = 2.0  # times the batch's median


@contextmanager
def clipped_crops(network: nn.Module) -> Iterator[None]:
    """Applies to the backward pass of whatever the network computes meanwhile."""

    def watch(_: nn.Module, inputs: tuple[Tensor], output: Tensor) -> None:
        output.register_hook(partial(_clip, inputs[0].detach()))

    with ExitStack() as hooks:
        for part in network.modules():
            if isinstance(part, UNet):
                hooks.enter_context(part.tail.register_forward_hook(watch))
        yield


def _clip(features: Tensor, gradient: Tensor) -> Tensor:
    """A crop's gradient for the last layer's middle taps stands for its whole gradient."""
    norms = (features.flatten(2) @ gradient.flatten(2).mT).norm(dim=(1, 2))
    limit = _LIMIT * norms.quantile(0.5)
    return gradient * (limit / norms).nan_to_num(1).clamp_max(1)[:, None, None, None]
