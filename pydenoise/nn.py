"""torch modules for pipelines, and their export to files that load without pydenoise."""

import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from pydenoise.atomic import replacing
from pydenoise.methods.denoise import denoise
from pydenoise.methods.options import Options
from pydenoise.networks import torchscript
from pydenoise.networks.gaussian import GaussianDenoiser
from pydenoise.noise.model import NoiseModel
from pydenoise.ops import native

__all__ = ["Denoiser", "GaussianDenoiser", "export"]


class Denoiser(nn.Module):
    """`denoise` for batches (B, C, H, W), on whichever device they are. Gradients reach the input.

    It takes `denoise`'s rgb, quality, model, noise, impulses and strength.
    """

    def __init__(
        self,
        *,
        rgb: bool = True,
        quality: str = "fast",
        model: str | os.PathLike[str] | None = None,
        noise: NoiseModel | None = None,
        impulses: bool = True,
        strength: float = 1.0,
    ) -> None:
        super().__init__()
        Options(rgb, quality, model, noise, None, impulses, strength)
        path = None if model is None else os.path.abspath(model)
        text = None if noise is None else noise.to_json()
        self.arguments = rgb, quality, path, text, impulses, float(strength)

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim != 4:
            raise ValueError(f"x must be (B, C, H, W), not {tuple(x.shape)}")
        if x.requires_grad and torch.is_grad_enabled():
            return torch.compiler.disable(_denoise)(x, *self.arguments)
        return _as_one_operator(x, *self.arguments)


def _denoise(
    x: Tensor,
    rgb: bool,
    quality: str,
    model: str | None,
    noise: str | None,
    impulses: bool,
    strength: float,
) -> Tensor:
    options: dict[str, Any] = {"rgb": rgb, "quality": quality, "impulses": impulses}
    given = None if noise is None else NoiseModel.from_json(noise)
    return denoise(x, channel_axis=1, model=model, noise=given, strength=strength, **options)


# torch.compile sees one operator, and none of the choices that depend on the data.
_as_one_operator = native.operator(fake=lambda x, *_: torch.empty_like(x))(_denoise)


def export(
    path: str | os.PathLike[str], *, channels: int = 1, model: str | os.PathLike[str] | None = None
) -> None:
    """Write `GaussianDenoiser` as TorchScript (.pt), or as a `torch.export` program (.pt2).

    TorchScript, which torch 2.16 no longer has, takes all that the module takes. The program takes
    float32 x (B, channels, H, W) and σ as a 0-D tensor.
    """
    module, suffix = GaussianDenoiser(model=model), Path(path).suffix.lower()
    if suffix not in (".pt", ".pt2"):
        raise ValueError(f"{path} must end in .pt for TorchScript, or in .pt2 for torch.export")
    with replacing(path) as temporary:
        if suffix == ".pt":
            torchscript.save(module, temporary)
        else:
            free = torch.export.Dim.AUTO
            example = torch.zeros(2, channels, 75, 91), torch.tensor(1.0)
            shapes = {"x": {0: free, 2: free, 3: free}, "sigma": None}
            torch.export.save(
                torch.export.export(module, example, dynamic_shapes=shapes), temporary
            )
