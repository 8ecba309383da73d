"""The noise model as users see it: NumPy arrays in the image's units."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_MAX_COMPONENTS = 8


@dataclass(frozen=True, eq=False, repr=False)
class NoiseModel:
    """A mixture of zero-mean Gaussians whose variances may grow with intensity.

    Every array has a leading axis for channels if the image has any. Only the first two are
    needed to make one by hand.

    Attributes
    ----------
    ratios, sigmas
        Each component's share of the pixels and its standard deviation, ascending.
    level, slope
        At intensity u, each variance is `sigma² · (1 + slope · (u − level))`.
    correlation
        Of the noise, with the pixel below and with the pixel to the right.
    limits
        The lowest and highest value. Pixels that equal one may have been clipped.
    floor
        The local roughness of the smoothest tenth of the image. By default, the lowest σ.
    step
        The size of one count, where the noise is so few counts that local means need restoring.
    allowance
        For a nearly clean image, the most noise that may be removed at any place; otherwise 0.
    ink
        For an image with no noise at all, how far off a speck must be to go; otherwise 0.
    white
        1 for strong, white, even noise, which has networks of its own; otherwise 0.
    joint
        Whether three channels are denoised together. None leaves that to the image.
    ratio_bias, sigma_bias, slope_bias
        How the refiner's view differs: it learnt from fits of the pilot's biased residual.
    """

    ratios: Any
    sigmas: Any
    level: Any = 0.0
    slope: Any = 0.0
    correlation: Any = 0.0
    limits: Any = np.nan
    floor: Any = np.nan
    step: Any = 0.0
    allowance: Any = 0.0
    ink: Any = 0.0
    white: Any = 0.0
    joint: bool | None = None
    ratio_bias: Any = 0.0
    sigma_bias: Any = 1.0
    slope_bias: Any = 0.0

    def __post_init__(self) -> None:
        shape = np.shape(self.sigmas)
        if len(shape) not in (1, 2) or not 1 <= shape[-1] <= _MAX_COMPONENTS:
            raise ValueError(f"sigmas must be (K) or (channels, K) with K from 1 to 8, not {shape}")
        each, pair = shape[:-1], (*shape[:-1], 2)
        shapes = dict.fromkeys(
            ("level", "slope", "floor", "step", "allowance", "ink", "white", "slope_bias"), each
        )
        shapes |= {"correlation": pair, "limits": pair}
        for name in self._arrays():
            try:
                value = np.broadcast_to(
                    np.array(getattr(self, name), float), shapes.get(name, shape)
                )
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name} must be numbers of shape {shapes.get(name, shape)}"
                ) from None
            if name not in ("limits", "floor") and not np.isfinite(value).all():
                raise ValueError(f"{name} must be finite")
            object.__setattr__(self, name, value.copy()[()])
        if (self.sigmas < 0).any() or (self.ratios < 0).any():
            raise ValueError("sigmas and ratios must be at least 0")
        if not np.allclose(self.ratios.sum(-1), 1, atol=1e-3):
            raise ValueError(f"ratios must add up to 1, not {self.ratios.sum(-1)}")

    @property
    def common_variance(self) -> Any:
        """The mixture's variance at `level`, without components of under 5% of the pixels."""
        common = np.where(self.ratios > 0.05, self.ratios, 0)
        return (common * self.sigmas**2).sum(-1) / common.sum(-1)

    @property
    def gain(self) -> Any:
        """The variance that each unit of intensity adds: for shot noise, one photon's worth."""
        return self.slope * self.common_variance

    def channel(self, index: int) -> "NoiseModel":
        """One channel's model. A model without channels serves for all."""
        if self.sigmas.ndim == 1:
            return self
        if index >= len(self.sigmas):
            raise ValueError(f"the noise model has only {len(self.sigmas)} channels")
        return NoiseModel(**{name: getattr(self, name)[index] for name in self._arrays()})

    def to_json(self) -> str:
        values = {name: getattr(self, name) for name in self._arrays()}
        lists = {
            name: np.where(np.isnan(v), np.array(None), v).tolist() for name, v in values.items()
        }
        content = {
            "format": "pydenoise noise model",
            "version": FORMAT_VERSION,
            "joint": self.joint,
        }
        lines = (f"  {json.dumps(key)}: {json.dumps(v)}" for key, v in (content | lists).items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> "NoiseModel":
        try:
            content = dict(json.loads(text))
            if content.pop("format") != "pydenoise noise model":
                raise KeyError("format")
            if (version := content.pop("version")) <= FORMAT_VERSION:
                return cls(**content)
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"not a pydenoise noise model ({error})") from None
        raise ValueError(f"the noise model has format version {version}: upgrade pydenoise")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NoiseModel) and self.to_json() == other.to_json()

    def __repr__(self) -> str:
        lines = []
        for channel in np.ndindex(self.sigmas.shape[:-1]):
            parts = zip(self.ratios[channel], self.sigmas[channel], strict=True)
            mixture = " + ".join(f"{100 * ratio:.3g}% σ={sigma:.4g}" for ratio, sigma in parts)
            down, across = self.correlation[channel]
            lines.append(
                f"{mixture} at intensity {self.level[channel]:.6g}, gain {self.gain[channel]:.3g}, "
                f"correlation {down:.2f} down and {across:.2f} across"
            )
        if self.sigmas.ndim == 1:
            return f"NoiseModel({lines[0]})"
        return "NoiseModel(\n" + "".join(f"  channel {i}: {x}\n" for i, x in enumerate(lines)) + ")"

    @classmethod
    def from_channels(
        cls, arrays: Mapping[str, Any], has_channels: bool, joint: bool | None = None
    ) -> "NoiseModel":
        """From arrays that always lead with a channel axis."""
        return cls(**{k: v if has_channels else v[0] for k, v in arrays.items()}, joint=joint)

    def _arrays(self) -> list[str]:
        return [field.name for field in fields(self) if field.name != "joint"]
