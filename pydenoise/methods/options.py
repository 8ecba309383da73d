"""The options of `denoise`, checked once."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays import colour
from pydenoise.networks import weights
from pydenoise.noise.model import NoiseModel
from pydenoise.ops import native

QUALITIES = ("fast", "best")


@dataclass(frozen=True)
class Options:
    rgb: bool = True
    quality: str = "fast"
    model: str | os.PathLike[str] | None = None
    noise: NoiseModel | None = None
    sigma: Any = None
    impulses: bool = True
    strength: float = 1.0

    def __post_init__(self) -> None:
        if self.quality not in QUALITIES:
            raise ValueError(f"quality must be 'fast' or 'best', not {self.quality!r}")
        if not 0 <= self.strength < math.inf:
            raise ValueError(f"strength must be finite and at least 0, not {self.strength}")
        if not isinstance(self.noise, NoiseModel | None):
            raise TypeError(f"noise must be a NoiseModel, not {type(self.noise).__name__}")
        if self.sigma is not None:
            if self.noise is not None:
                raise ValueError("give either noise or sigma, not both")
            sigma = np.array(
                self.sigma.tolist() if isinstance(self.sigma, Tensor) else self.sigma, float
            )
            if sigma.ndim > 1 or not ((sigma >= 0) & (sigma < math.inf)).all():
                raise ValueError(
                    f"sigma must be finite and at least 0, one or one a channel: {sigma}"
                )
            object.__setattr__(self, "sigma", sigma)

    @property
    def changes_nothing(self) -> bool:
        return self.strength == 0 or (self.sigma is not None and not self.sigma.any())

    def network(self, group: int, device: torch.device) -> weights.Network:
        """The network for `group` channels at a time. A user's own sets the group itself."""
        role = "blind" if self.sigma is None else "gaussian"
        path = weights.shipped(role, group) if self.model is None else self.model
        return weights.shared(path, role, device)

    def groups(self, channels: int) -> tuple[int, ...]:
        """How many of an image's channels may go through a network together: 1, 3 or either."""
        given = self.sigma if self.noise is None else self.noise.level
        if np.ndim(given) and len(given) not in (1, channels):
            name = "sigma" if self.noise is None else "the noise model"
            raise ValueError(f"{name} is for {len(given)} channels, but the image has {channels}")
        colours = channels == 3 and self.rgb
        if self.model is not None:
            group = self.network(1, torch.device("cpu")).channels
            if group == 3 and not colours:
                raise ValueError(f"{self.model} is a colour model, but the image is not RGB")
            return (group,)
        if colours and self.noise is not None and self.noise.joint is not None:
            return (3,) if self.noise.joint else (1,)
        if colours and self.sigma is not None and self.sigma.max() > 4 * self.sigma.min():
            return (1,)
        return (3, 1) if colours else (1,)


def choose_groups(groups: tuple[int, ...], overview: Tensor) -> tuple[list[int], Tensor | None]:
    """The groups that a batch needs and, if it needs both, which of its frames are colour."""
    if len(groups) == 1:
        return list(groups), None
    joint = colour.related(overview)
    needed = [group for group, frames in ((3, joint), (1, ~joint)) if native.maybe(frames)]
    return needed, joint if len(needed) == 2 else None
