"""Clipping each crop's gradient, so that no odd crop rules a step.

Unclipped, 3% of the crops make half of the gradient's variance.
"""

from contextlib import AbstractContextManager
from functools import partial

from torch import Tensor, nn

from pydenoise.networks.unet import UNet
from pydenoise.training.hooks import watching

_LIMIT = 2.0  # times the batch's median


def clipped_crops(network: nn.Module) -> AbstractContextManager[None]:
    """Applies to the backward pass of whatever the network computes meanwhile."""
    return watching(
        (part.tail for part in network.modules() if isinstance(part, UNet)),
        lambda features, output: output.register_hook(partial(_clip, features.detach())),
    )


def _clip(features: Tensor, gradient: Tensor) -> Tensor:
    """A crop's gradient for the last layer's middle taps stands for its whole gradient."""
    norms = (features.flatten(2) @ gradient.flatten(2).mT).float().norm(dim=(1, 2))
    limit = _LIMIT * norms.sort().values[(len(norms) - 1) // 2 : len(norms) // 2 + 1].mean()
    factors = (limit / norms).nan_to_num(1).clamp_max(1).to(gradient.dtype)
    return gradient * factors[:, None, None, None]
