"""What the networks see: local differences in units of the noise, compressed in float32.

No plane holds an intensity, so results follow any change of units, and faint noise beside a
bright star looks as it would alone. These definitions serve autograd and export; `fused` has
the same passes as kernels.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import LEAST_SIGMA, NoiseFit, typical_sigma, variance_factor
from pydenoise.ops import em


REACH = 32  # how far a pixel of these planes can see: a median, six cells and an interpolation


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


def _clipped(image: Tensor, limits: Tensor) -> Tensor:
    low, high = limits[:, :, 0, None, None], limits[:, :, 1, None, None]
    return (image == high).to(image.dtype) - (image == low).to(image.dtype)


def image_planes(image: Tensor, seen: Survey, scale: Tensor, limits: Tensor | None) -> Tensor:
    """An image's fine, medium and coarse detail (B, 3C, H, W), then where it is at its limits."""
    bands = [image - seen.median, image - enlarge(seen.background), 4 * enlarge(seen.swell)]
    planes = [squash(band / scale) for band in bands]
    if limits is not None:
        planes.append(_clipped(image, limits))
    return torch.cat(planes, 1)


def pilot_result(
    image: Tensor, centre: Tensor, scale: Tensor, answer: Tensor
) -> tuple[Tensor, Tensor]:
    """The pilot's estimate, and the standard deviation of its error.

    A gate between the pixel and its median takes out impulses of any size. All else that the
    network adds is in units of the noise.
    """
    gate, correction, doubt = answer.chunk(3, 1)
    estimate = torch.lerp(centre, image, gate.sigmoid()) + scale * correction
    return estimate, scale * (doubt - 1).clamp(-8, 8).exp()


def refiner_planes(
    image: Tensor, seen: Survey, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    """(B, 6C, H, W), and their unit (B, 1, H, W): the model's local noise level."""
    residual = image - estimate
    factor = variance_factor(estimate - fit.level[..., None], fit.slope[..., None])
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
        _clipped(image, fit.limits),
    ]
    return torch.cat(planes, 1), unit


def refiner_result(image: Tensor, estimate: Tensor, unit: Tensor, answer: Tensor) -> Tensor:
    gate, correction = answer.chunk(2, 1)
    return torch.lerp(estimate, image, (gate - 3).sigmoid()) + unit * correction
