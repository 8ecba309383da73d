"""Bringing frames to about one unit, so that float32 serves any scale and offset."""

from typing import NamedTuple

import torch
from torch import Tensor

from pydenoise.ops import native

_SAMPLES = 256
_FARTHEST = 1e9  # in units: beyond this a value is a marker, not a measurement


class Units(NamedTuple):
    offset: Tensor  # (B, C, 1, 1): each plane's median
    scale: Tensor  # (B, 1, 1, 1): the typical distance from it
    limits: Tensor  # (B, C, 1, 2): each plane's lowest and highest value

    @classmethod
    def of(cls, pixels: Tensor) -> "Units":
        flat = pixels.detach().flatten(2)
        low, high = flat.amin(2, keepdim=True), flat.amax(2, keepdim=True)
        if native.maybe(~(low + high).isfinite()):
            flat = flat.nan_to_num(torch.nan, torch.nan, torch.nan)
            low = flat.nan_to_num(torch.inf).amin(2, keepdim=True).nan_to_num(0, 0)
            high = flat.nan_to_num(-torch.inf).amax(2, keepdim=True).nan_to_num(0, 0, 0)
        # A fill value, such as −3e38 around a map, is one of the limits and must not set the units.
        places = torch.arange(_SAMPLES, dtype=torch.float64, device=flat.device) * 0.6180339887
        sample = flat.index_select(2, (places.frac_() * flat.shape[2]).long())
        offset, scale = _median_and_spread(sample, low, high)
        if native.maybe(scale.isnan()):
            missed, everywhere = scale.isnan(), _least_and_spread(flat, low, high)
            offset = torch.where(missed, everywhere[0], offset)
            scale = torch.where(missed, everywhere[1], scale)
        scale = torch.where(scale > 0, scale, 1)
        return cls(offset[..., None], scale[..., None], torch.stack([low, high], -1))

    def inward(self, pixels: Tensor) -> Tensor:
        """float32, with NaN for all that cannot be denoised."""
        values = (pixels - self.offset).div_(self.scale).float()
        if native.is_recorded(values) or not values.amax().maximum(-values.amin()) < _FARTHEST:
            return torch.where(values.abs() < _FARTHEST, values, torch.nan)
        return values

    def outward(self, values: Tensor) -> Tensor:
        return torch.addcmul(self.offset, values.to(self.scale.dtype), self.scale)


def _median_and_spread(sample: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Of the values strictly between the limits. The spread is NaN if they are all alike."""
    inner = torch.where((sample > low) & (sample < high), sample, torch.nan)
    median = inner.nanmedian(2, keepdim=True).values
    distances = (inner - median).abs_().flatten(1)
    spread = distances.masked_fill_(distances == 0, torch.nan).nanmedian(1).values
    return torch.where(median.isnan(), low, median), spread[:, None, None]


def _least_and_spread(flat: Tensor, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Of the few such values that a sample missed. A GPU is slow to find a median of so many."""
    inner = torch.where((flat > low) & (flat < high), flat, torch.inf)
    least = inner.amin(2, keepdim=True)
    logarithms = (inner - least).log_().nan_to_num_(torch.nan, torch.nan, torch.nan)
    spread = logarithms.nanmean((1, 2), keepdim=True).exp()
    whole = (high / 2 - low / 2).amax(1, keepdim=True)
    return torch.where(least.isinf(), low, least), torch.where(spread.isnan(), whole, spread)
