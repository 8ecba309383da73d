"""The adaptive centre-weighted median filter of Chen and Wu."""

import torch
from torch import Tensor

from pydenoise.ops import native

_RANDOM_VALUED_DELTAS = (40, 25, 10, 5)
_SALT_PEPPER_DELTAS = (55, 40, 25, 15)


def acwmf(
    image: Tensor, *, salt_pepper: bool = False, s: float = 0.3, span: float | None = None
) -> tuple[Tensor, Tensor]:
    """Replace the impulses of (..., H, W) by their 3×3 median. Returns the image and their mask.

    Parameters
    ----------
    salt_pepper
        Use the thresholds for salt and pepper, in place of those for random-valued impulses.
    s
        How much the local median absolute deviation raises the thresholds: 0.1 to 0.3.
    span
        The range of intensities, such as 255. By default, a robust estimate for each plane.
    """
    native.check(image=image)
    if image.ndim < 2:
        raise ValueError(f"image must be (..., H, W), not {tuple(image.shape)}")
    if not s >= 0 or not (span is None or span > 0):
        raise ValueError(f"s must be at least 0 and span above 0: got {s} and {span}")
    spans = robust_span(image) if span is None else image.new_full((*image.shape[:-2], 1), span)
    deltas = _SALT_PEPPER_DELTAS if salt_pepper else _RANDOM_VALUED_DELTAS
    filtered = _acwmf(image, spans * image.new_tensor(deltas) / 255, s)
    return filtered, (filtered != image) & (image == image)


def robust_span(image: Tensor) -> Tensor:
    """The range (..., 1) of a sample of each plane, less its highest and lowest 0.5%."""
    if image.numel() == 0:
        return image.new_zeros((*image.shape[:-2], 1))
    pixels = image.detach().flatten(-2)
    sample = pixels[..., :: pixels.shape[-1] // 2048 | 1]
    rank = sample.shape[-1] // 200 + 1
    ends = torch.stack([sample, -sample]).nan_to_num(-torch.inf).topk(rank).values[..., -1:]
    return ends.sum(0).clamp_min(0)


@native.operator(fake=lambda image, *_: native.empty(image))
def _acwmf(image: Tensor, deltas: Tensor, s: float) -> Tensor:
    result = native.empty(image)
    native.call("acwmf", native.planes(image), image, deltas, s, result)
    return result
