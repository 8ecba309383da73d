"""`DBMDenoiser`: fit, transform, save and load."""

import math
import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from pydenoise import stored
from pydenoise.arrays import dtypes
from pydenoise.dbm import learning, tuning
from pydenoise.dbm.machines import DBM, DBN
from pydenoise.dbm.noise_nodes import NoiseNodes, Pairs

MAX_PIXELS = 1 << 16
_CHUNK = 1 << 14
_CHOICES = {
    "method": ("tuned", "paper"),
    "machine": ("dbm", "dbn"),
    "noise_nodes": ("top", "all", "none"),
}


@dataclass(eq=False)
class DBMDenoiser:
    """Learns from pairs to denoise small images of one kind, such as digits or silhouettes.

    Images are (N, H, W) arrays or tensors: uint8, or floats in 0…1.

    Parameters
    ----------
    layers
        The units in each hidden layer.
    method
        "paper" trains one machine on the clean and noisy images, and sets its noise nodes to their
        clean means. "tuned" goes on to train that machine on the pairs, and denoises far better.
    machine, noise_nodes, threshold
        For the paper's method: a "dbm" or a "dbn"; noise nodes in the "top" layer, in "all" or in
        "none"; and T, which by default is chosen on held-out pairs.
    epochs
        Passes over the data in each stage. By default, a fixed number of steps.
    cd_steps, persistent
        Pre-train with CD-k, or with persistent chains.
    """

    layers: Sequence[int] = (1000, 500, 250)
    _: KW_ONLY
    method: Literal["tuned", "paper"] = "tuned"
    machine: Literal["dbm", "dbn"] = "dbm"
    noise_nodes: Literal["top", "all", "none"] = "top"
    threshold: float | None = None
    epochs: float | None = None
    cd_steps: int = 1
    persistent: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if self.method == "tuned" and (self.machine, self.noise_nodes, self.threshold) != (
            "dbm",
            "top",
            None,
        ):
            raise ValueError("machine, noise_nodes and threshold apply only to method='paper'")
        self.layers = tuple(map(int, self.layers))
        if not self.layers or min(*self.layers, self.cd_steps) < 1:
            raise ValueError("layers and cd_steps must be at least 1")
        if not (self.epochs is None or self.epochs > 0) or not 0 <= (self.threshold or 0) <= 1:
            raise ValueError("epochs must be above 0, and threshold from 0 to 1")
        self.shape: tuple[int, int] = (0, 0)
        self.model: NoiseNodes | tuning.Tuned | None = None

    @torch.no_grad()
    def fit(self, clean: Any, noisy: Any, *, progress: bool = False) -> "DBMDenoiser":
        """Train on the device that `clean` is on. A tenth of the pairs, or 500, is held out."""
        clean = _checked(clean, "clean")
        noisy = _checked(noisy, "noisy").to(clean.device)
        if clean.shape != noisy.shape or len(clean) < 2:
            raise ValueError(
                f"clean {tuple(clean.shape)} and noisy {tuple(noisy.shape)} "
                "must be at least two pairs of one size"
            )
        shape = clean.shape[1], clean.shape[2]
        dice = torch.Generator(clean.device).manual_seed(self.seed)
        order = torch.randperm(len(clean), generator=dice, device=clean.device)
        spare = min(max(len(clean) // 10, 1), 500)
        held_out, train = (
            Pairs(_unit(clean[i]), _unit(noisy[i])) for i in (order[:spare], order[spare:])
        )

        course = learning.Course(dice, self.epochs, self.cd_steps, self.persistent, progress)
        model = self._untrained(shape).to(clean.device)
        with torch.autocast(clean.device.type, enabled=False):
            if isinstance(model.machine, DBN):
                learning.train_dbn(model.machine, torch.cat(train), course)
            else:
                learning.train_dbm(model.machine, torch.cat(train), course)
            if isinstance(model, tuning.Tuned):
                tuning.tune(model, train, held_out, shape, course)
            else:
                marked = {"none": 0, "top": 1, "all": len(self.layers)}[self.noise_nodes]
                model.find(train, held_out, marked, self.threshold)
        self.shape, self.model = shape, model
        return self

    @torch.no_grad()
    def transform(self, noisy: Any) -> Any:
        """The denoised images, in the same kind of array, dtype and device. One (H, W) will do."""
        single = np.ndim(noisy) == 2
        model, images = self._fitted(), _checked(noisy[None] if single else noisy, "noisy")
        if images.shape[1:] != self.shape:
            raise ValueError(
                f"the machine is for images of {self.shape}, not {tuple(images.shape[1:])}"
            )
        model.to(images.device)
        result = torch.empty_like(images)
        with torch.autocast(images.device.type, enabled=False):
            for part, target in zip(images.split(_CHUNK), result.split(_CHUNK), strict=True):
                clean = model(_unit(part)).view(part.shape)
                target.copy_((255 * clean).round() if part.dtype == torch.uint8 else clean)
        result = result[0] if single else result
        return result if isinstance(noisy, Tensor) else result.numpy()

    def save(self, path: str | os.PathLike[str]) -> None:
        stored.save(
            path, "dbm", self._fitted().state_dict(), shape=self.shape, options=asdict(self)
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "DBMDenoiser":
        tensors, header = stored.load(path, "dbm")
        try:
            denoiser = cls(**header["options"])
            denoiser.shape = header["shape"][0], header["shape"][1]
            with torch.device("meta"):
                denoiser.model = denoiser._untrained(denoiser.shape)
            denoiser.model.load_state_dict(tensors, assign=True)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise ValueError(f"{path} is a damaged dbm file") from error
        return denoiser

    def _untrained(self, shape: tuple[int, int]) -> NoiseNodes | tuning.Tuned:
        sizes = [math.prod(shape), *self.layers]
        if self.method == "tuned":
            return tuning.Tuned(DBM(sizes))
        return NoiseNodes(DBM(sizes) if self.machine == "dbm" else DBN(sizes), sizes)

    def _fitted(self) -> NoiseNodes | tuning.Tuned:
        if self.model is None:
            raise RuntimeError("this DBMDenoiser is not trained: call fit or load first")
        return self.model


def _checked(images: Any, name: str) -> Tensor:
    images = images if isinstance(images, Tensor) else np.asarray(images)
    dtype = dtypes.torch_dtype(images.dtype, name)
    if dtype != torch.uint8 and not dtype.is_floating_point:
        raise TypeError(f"{name} must be uint8, or floats in 0…1, not {images.dtype}")
    if images.ndim != 3 or not 0 < math.prod(images.shape[1:]) <= MAX_PIXELS:
        raise ValueError(
            f"{name} must be (N, H, W) with at most {MAX_PIXELS:,} pixels each, "
            f"not {tuple(images.shape)}"
        )
    tensor = dtypes.as_tensor(images, dtype)
    if dtype.is_floating_point and len(tensor):
        low, high = tensor.min().item(), tensor.max().item()
        if not math.isfinite(low + high):
            raise ValueError(f"{name} has NaN or an infinity")
        margin = 1e-3 if name == "clean" else 4  # noise that was not clipped overshoots
        if low < -margin or high > 1 + margin:
            raise ValueError(f"{name} must be floats in 0…1, but runs from {low:.4g} to {high:.4g}")
    return tensor


def _unit(images: Tensor) -> Tensor:
    flat = images.flatten(1).float()
    return flat / 255 if images.dtype == torch.uint8 else flat.clamp(0, 1)
