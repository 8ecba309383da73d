"""Between the user's noise model and the networks' fit, which is in other units."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays.units import Units
from pydenoise.noise.fit import LEAST_SIGMA, NoiseFit
from pydenoise.noise.guards import Guards
from pydenoise.noise.model import NoiseModel


def to_arrays(
    measured: NoiseFit, refiner_view: NoiseFit, guards: Guards, white: Tensor, units: Units
) -> dict[str, Any]:
    """The fields of a NoiseModel, with a leading axis for every plane of the fits.

    In float64, `to_fit` gives back the very bits of `refiner_view`.
    """
    offset, scale = units.offset[..., 0].double(), units.scale[..., 0].double()
    true, seen = (NoiseFit(*(part.double() for part in fit)) for fit in (measured, refiner_view))
    values = {
        "ratios": true.ratios,
        "sigmas": true.variances.sqrt() * scale,
        "level": (seen.level * scale + offset)[..., 0],
        "slope": (true.slope / scale)[..., 0],
        "correlation": seen.correlation,
        "limits": units.limits[:, :, 0].double(),
        "floor": (seen.marks[..., 2:] * scale)[..., 0],
        **{name: (value.double() * scale)[..., 0] for name, value in guards._asdict().items()},
        "white": white[:, None].expand(seen.level.shape[:2]),
        "ratio_bias": seen.ratios - true.ratios,
        "sigma_bias": (seen.variances / true.variances).sqrt(),
        "slope_bias": ((seen.slope - true.slope) / scale)[..., 0],
    }
    return {name: value.flatten(0, 1).numpy(force=True) for name, value in values.items()}


def to_fit(model: NoiseModel, planes: np.ndarray, units: Units) -> tuple[NoiseFit, Guards, Tensor]:
    """Also returns which frames (B) the white networks take.

    `planes` (B, C) says which of the model's channels each plane takes.
    """
    offset, scale = units.offset[..., 0].double(), units.scale[..., 0].double()
    channels = np.size(model.level)

    def spread(values: Any) -> Tensor:
        return scale.new_tensor(np.reshape(values, (channels, -1))[planes % channels])

    limits = spread(model.limits).to(units.scale.dtype)
    floor = spread(np.where(np.isnan(model.floor), model.sigmas[..., 0], model.floor)) / scale
    fit = NoiseFit(
        spread(model.ratios + model.ratio_bias).clamp_min(0).float(),
        (spread(model.sigmas * model.sigma_bias) / scale)
        .square()
        .clamp(LEAST_SIGMA**2, 1e24)
        .float(),
        ((spread(model.level) - offset) / scale).float(),
        (spread(model.slope + model.slope_bias) * scale).float(),
        spread(model.correlation).float(),
        torch.cat(
            [units.inward(limits[:, :, None])[:, :, 0], floor.clamp_min(LEAST_SIGMA).float()], 2
        ),
    )
    guards = Guards(*((spread(getattr(model, name)) / scale).float() for name in Guards._fields))
    return fit, guards, spread(model.white).bool().all((1, 2))
