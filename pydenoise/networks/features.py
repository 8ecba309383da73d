"""What the networks see: local differences in units of the noise, compressed in float32.

No plane holds an intensity, so results follow any change of units, and faint noise beside a
bright star looks as it would alone. These definitions serve autograd and export; `fused` has
the same passes as kernels.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import LEAST_SIGMA, NoiseFit, is_lit, lowest_tenth, typical_sigma
from pydenoise.ops import em

REACH = 32  # how far a pixel of these planes can see: a median, six cells and an interpolation
DROP_BIAS, REFINER_KEEP_BIAS = 5, 3  # these gates are shut until a network opens them


class Survey(NamedTuple):
    median: Tensor  # (B, C, H, W): what a pixel would be if it were an impulse
    background: Tensor  # (B, C, H/4, W/4): the local level, without stars
    swell: Tensor  # (B, C, H/4, W/4): the background's own detail


def _median_of_five(x: Tensor, dim: int) -> Tensor:
    n = x.shape[dim] - 4
    a, b, c, d, e = [x.narrow(dim, i, n) for i in range(5)]
    low = torch.maximum(torch.minimum(a, b), torch.minimum(c, d))
    high = torch.minimum(torch.maximum(a, b), torch.maximum(c, d))
    return torch.maximum(torch.minimum(low, high), torch.minimum(torch.maximum(low, high), e))


def median(x: Tensor) -> Tensor:
    """The median of five rows' medians of five."""
    return _median_of_five(_median_of_five(F.pad(x, [2, 2, 2, 2], mode="reflect"), 3), 2)


def _blur(x: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(x, [side // 2] * 4, mode="replicate"), side, 1)


def _halve(x: Tensor) -> Tensor:
    rows = x[:, :, 0::2] + x[:, :, 1::2]
    return (rows[:, :, :, 0::2] + rows[:, :, :, 1::2]) / 4


def enlarge(cells: Tensor) -> Tensor:
    return F.interpolate(cells, scale_factor=4.0, mode="bilinear")


def survey(image: Tensor) -> Survey:
    centre = median(image)
    background = _blur(median(_halve(_halve(centre))), 3)
    return Survey(centre, background, background - _blur(background, 7))


def local_scale(image: Tensor, centre: Tensor) -> Tensor:
    """About the local σ (B, 1, H, W), unmoved by stars and hot pixels."""
    rows = image[:, :, 0::2] - image[:, :, 1::2]
    checker = (rows[:, :, :, 0::2] - rows[:, :, :, 1::2]).abs()  # sees noise on steep slopes too
    rough = (_halve((image - centre).abs()) + checker / 4).mean(1, keepdim=True)
    return enlarge(_blur(median(_halve(median(rough))), 3)) + LEAST_SIGMA


def squash(x: Tensor) -> Tensor:
    """4·asinh(x/8): linear over the noise, logarithmic beyond."""
    x = (x / 8).clamp(-4096.0, 4096.0)
    sign = torch.ones_like(x).copysign(x.detach())  # not abs, whose gradient at 0 is 0
    return 4 * sign * torch.log(sign * x + torch.sqrt(x * x + 1))


def noise_floor(scale: Tensor, observed: Tensor, limits: Tensor) -> Tensor:
    """The local scale (B, 1, 1) in a frame's smoothest tenth, of which NaN and black are no part.

    What is far rougher than this is more likely texture than noise.
    """
    height, width = observed.shape[2:]
    lattice = np.s_[:, :1, : height : max(height // 32, 4), : width : max(width // 32, 4)]
    counted = torch.where(is_lit(observed[lattice], limits[:, :1]), scale[lattice], torch.nan)
    return lowest_tenth(counted.detach()).nan_to_num(LEAST_SIGMA)


def _marked(image: Tensor, unit: Tensor, marks: Tensor) -> list[Tensor]:
    """Where the image is at its limits, and how far `unit` is above its noise floor."""
    low, high, floor = marks[:, :, :, None, None].unbind(2)
    clipped = (image == high).to(image.dtype) - (image == low).to(image.dtype)
    return [clipped, (unit / floor).log().clamp(-1, 3) / 2]


def image_planes(image: Tensor, seen: Survey, scale: Tensor, marks: Tensor | None) -> Tensor:
    """An image's fine, medium and coarse detail (B, 3C, H, W), and 2C more planes with marks."""
    bands = [image - seen.median, image - enlarge(seen.background), 4 * enlarge(seen.swell)]
    planes = [squash(band / scale) for band in bands]
    if marks is not None:
        planes += _marked(image, scale, marks)
    return torch.cat(planes, 1)


def gate(logit: Tensor) -> Tensor:
    """A sigmoid that reaches 0 and 1: a thousandth of a hot pixel is still a hot pixel."""
    return (1.02 * logit.sigmoid() - 0.01).clamp(0, 1)


def pilot_result(
    image: Tensor, seen: Survey, scale: Tensor, answer: Tensor
) -> tuple[Tensor, Tensor]:
    """The pilot's estimate, and the standard deviation of its error.

    One gate takes out impulses of any height, by going from the pixel to its median. Another
    goes on to the background, for zingers that fill the median's window. All else that the
    network adds is in units of the noise.
    """
    keep, correction, doubt, drop = answer.chunk(4, 1)
    fallback = torch.lerp(seen.median, enlarge(seen.background), gate(drop - DROP_BIAS))
    estimate = torch.lerp(fallback, image, gate(keep)) + scale * correction
    return estimate, scale * (doubt - 1).clamp(-8, 8).exp()


def refiner_planes(
    image: Tensor, seen: Survey, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    """(B, 7C, H, W), and their unit (B, 1, H, W): the model's local noise level."""
    residual = image - estimate
    factor = fit.factor(estimate)
    sigma = typical_sigma(fit.ratios, fit.variances)
    unit = (sigma[..., None].square() * factor).mean(1, keepdim=True).sqrt()
    expected = ((residual.square() + doubt.square()) / factor).sqrt().detach()
    precision = em.precision(expected, fit.ratios, fit.variances) / factor
    planes = [
        squash((estimate - enlarge(seen.background)) / unit),
        squash(residual / unit),
        squash(residual * precision * unit),
        squash(4 * enlarge(seen.swell) / unit),
        0.5 * (doubt / unit).log().clamp(-6, 6) + 0.5,
        *_marked(image, unit, fit.marks),
    ]
    return torch.cat(planes, 1), unit


def refiner_result(
    image: Tensor, seen: Survey, estimate: Tensor, unit: Tensor, answer: Tensor
) -> Tensor:
    """One gate gives back a pixel that the pilot took out. The other takes out one that it left."""
    keep, correction, drop = answer.chunk(3, 1)
    fallback = torch.lerp(estimate, enlarge(seen.background), gate(drop - DROP_BIAS))
    return torch.lerp(fallback, image, gate(keep - REFINER_KEEP_BIAS)) + unit * correction
