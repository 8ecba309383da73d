"""The Gaussian denoiser as a module for any image: the prior of CNN-EM and of other solvers."""

import os
from typing import Union

import torch
from torch import Tensor, nn

from pydenoise.networks import unet, weights


class GaussianDenoiser(nn.Module):
    """`forward(x, sigma)` removes white Gaussian noise of that level from x (B, C, H, W).

    σ is in x's units: a number, one for each image (B), or a map that broadcasts to x. Three
    channels are denoised together unless `rgb` is False. The weights are frozen, and the module
    is scriptable. `model` names a file from `pydenoise train --gaussian`, which replaces the
    shipped grey or colour network.
    """

    def __init__(self, rgb: bool = True, model: str | os.PathLike[str] | None = None) -> None:
        super().__init__()
        own = None if model is None else weights.load(model, "gaussian")
        self.rgb = rgb and (own is None or own.channels == 3)
        self.grey, self.colour = (
            own
            if own and own.channels == n
            else weights.load(weights.shipped("gaussian", n), "gaussian")
            for n in (1, 3)
        )
        self.eval()

    def forward(self, x: Tensor, sigma: Union[Tensor, float, int]) -> Tensor:  # noqa: UP007
        if x.dim() != 4 or not x.is_floating_point():
            raise ValueError("x must be floats (B, C, H, W)")
        image = x if x.dtype == torch.float64 else x.float()
        if isinstance(sigma, Tensor):
            level = (sigma.reshape(-1, 1, 1, 1) if sigma.dim() < 2 else sigma).to(image)
        else:
            level = torch.full([1], float(sigma), dtype=image.dtype, device=image.device)
        if not torch.jit.is_scripting():
            _check(level)
        level = level.expand(image.shape)
        if self.rgb and image.shape[1] == 3:
            clean = self.colour(unet.pad(image), unet.pad(level.mean(1, keepdim=True)))
        else:
            planes, levels = image.flatten(0, 1)[:, None], level.flatten(0, 1)[:, None]
            clean = self.grey(unet.pad(planes), unet.pad(levels))
        # Slicing would tie an exported graph to sizes that do, or do not, need padding.
        rows, columns = [torch.arange(side, device=x.device) for side in (x.shape[2], x.shape[3])]
        return clean.index_select(2, rows).index_select(3, columns).reshape(x.shape).to(x.dtype)


def _check(sigma: Tensor) -> None:
    """A tracer cannot look at values, and a GPU should not wait for them."""
    if sigma.is_cpu and not torch.compiler.is_compiling() and not torch.jit.is_tracing():
        if not (sigma >= 0).all():
            raise ValueError("sigma must be at least 0")
