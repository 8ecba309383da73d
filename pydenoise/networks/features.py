"""What the networks see: local differences in units of the noise, compressed in float32.

No plane holds an intensity, so results follow any change of units, and faint noise beside a
bright star looks as it would alone. These definitions serve autograd and export; `fused` has
the same passes as kernels.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.noise.fit import LEAST_SIGMA, NoiseFit, is_lit, quantile, typical_sigma
from pydenoise.ops import em

REACH = 32  # how far a pixel of these planes can see: three medians, a blur and an interpolation
KEEP_BIAS, DROP_BIAS = 3, 5  # the refiner's gates are shut until it opens them
_UNEXPLAINED = 7  # standard deviations of its own component, beyond which a pixel lets go
_MOST_DOUBT = 8  # times the local scale


def _median_of_five(values: list[Tensor]) -> Tensor:
    a, b, c, d, e = values
    low = torch.maximum(torch.minimum(a, b), torch.minimum(c, d))
    high = torch.minimum(torch.maximum(a, b), torch.maximum(c, d))
    return torch.maximum(torch.minimum(low, high), torch.minimum(torch.maximum(low, high), e))


def median(x: Tensor) -> Tensor:
    """Close to the median of 5×5 pixels: what a pixel would be if it were an impulse.

    It is the median of five medians, each of pixels a knight's move apart, so that no 3×3 zinger
    sways any of them. At an edge the window moves inwards.
    """
    height, width = x.shape[2:]
    x = torch.cat([x[:, :, 3:5], x, x[:, :, -5:-3]], 2)
    x = torch.cat([x[..., 3:5], x, x[..., -5:-3]], 3)

    def group(start: int) -> list[Tensor]:
        return [x.narrow(2, y, height).narrow(3, (start + 2 * y) % 5, width) for y in range(5)]

    return _median_of_five([_median_of_five(group(start)) for start in range(5)])


def _blur(x: Tensor, side: int) -> Tensor:
    return F.avg_pool2d(F.pad(x, [side // 2] * 4, mode="replicate"), side, 1)


def _halve(x: Tensor) -> Tensor:
    rows = x[:, :, 0::2] + x[:, :, 1::2]
    return (rows[:, :, :, 0::2] + rows[:, :, :, 1::2]) / 4


def local_scale(image: Tensor, centre: Tensor) -> Tensor:
    """About the local σ (B, 1, H, W), unmoved by stars and hot pixels."""
    rows = image[:, :, 0::2] - image[:, :, 1::2]
    checker = (rows[:, :, :, 0::2] - rows[:, :, :, 1::2]).abs()  # sees noise on steep slopes too
    rough = (_halve((image - centre).abs()) + checker / 4).mean(1, keepdim=True)
    cells = _blur(median(_halve(median(rough))), 3)
    return F.interpolate(cells, scale_factor=4.0, mode="bilinear") + LEAST_SIGMA


def squash(x: Tensor) -> Tensor:
    """4·asinh(x/8): linear over the noise, logarithmic beyond."""
    x = (x / 8).clamp(-4096.0, 4096.0)
    sign = torch.ones_like(x).copysign(x.detach())  # not abs, whose gradient at 0 is 0
    return 4 * sign * torch.log(sign * x + torch.sqrt(x * x + 1))


def _level_off(x: Tensor) -> Tensor:
    """As `squash` over the noise, but bounded, so that one zinger looks like any other."""
    x = (x / 12).clamp(-4096.0, 4096.0)
    return 6 * x * torch.rsqrt(x * x + 1)


def noise_floor(scale: Tensor, observed: Tensor, limits: Tensor) -> Tensor:
    """The local scale (B, 1, 1) in a frame's smoothest tenth, of which NaN and black are no part.

    What is far rougher than this is more likely texture than noise.
    """
    height, width = observed.shape[2:]
    lattice = np.s_[:, :1, : height : max(height // 32, 4), : width : max(width // 32, 4)]
    counted = torch.where(is_lit(observed[lattice], limits[:, :1]), scale[lattice], torch.nan)
    return quantile(counted.detach(), 0.1).nan_to_num(LEAST_SIGMA)


def steps(image: Tensor, unit: Tensor) -> Tensor:
    """Each pixel's difference from the next one down, and across: (B, 2C, H, W).

    An edge shows only where it is, however high, so the noise beside it stays in plain view.
    """
    down = torch.cat([image[:, :, 1:], image[:, :, -1:]], 2)
    across = torch.cat([image[:, :, :, 1:], image[:, :, :, -1:]], 3)
    return squash(torch.cat([down - image, across - image], 1) / unit)


def _marked(image: Tensor, unit: Tensor, marks: Tensor) -> list[Tensor]:
    """Where each channel is at its limits, and how far `unit` is above the noise floor."""
    low, high, floor = marks[:, :, :, None, None].unbind(2)
    clipped = (image == high).to(image.dtype) - (image == low).to(image.dtype)
    return [clipped, (unit / floor[:, :1]).log().clamp(-1, 3) / 2]


def pilot_planes(image: Tensor, centre: Tensor, scale: Tensor, marks: Tensor) -> Tensor:
    """(B, 4C + 1, H, W), given the image's median and its local scale."""
    planes = [steps(image, scale), squash((image - centre) / scale), *_marked(image, scale, marks)]
    return torch.cat(planes, 1)


def gate(shut: Tensor, opened: Tensor, logit: Tensor, unit: Tensor) -> Tensor:
    """Between two images, by a sigmoid that reaches 0 and 1 and is steeper the more they differ.

    A hundredth of a hot pixel is still a hot pixel.
    """
    steepness = (1 + (opened - shut).abs() / (24 * unit)).clamp_max(8).detach()
    return torch.lerp(shut, opened, (1.02 * (steepness * logit).sigmoid() - 0.01).clamp(0, 1))


def pilot_result(
    image: Tensor, centre: Tensor, scale: Tensor, answer: Tensor
) -> tuple[Tensor, Tensor]:
    """The pilot's estimate, and the standard deviation of its error.

    A gate takes out impulses of any height, by going from the pixel to its median. All else that
    the network adds is in units of the noise. The doubt is held to what the pixel's surroundings
    allow: on stars in a black sky it can be a hundred times too high, and would spoil the fit.
    """
    keep, correction, doubt = answer.chunk(3, 1)
    estimate = gate(centre, image, keep, scale) + scale * correction
    most = _MOST_DOUBT * scale + (image - centre).abs()
    return estimate, (scale * (doubt - 1).clamp(-8, 8).exp()).minimum(most)


def _precision(residual: Tensor, doubt: Tensor, factor: Tensor, fit: NoiseFit) -> Tensor:
    expected = ((residual.square() + doubt.square()) / factor).sqrt().detach()
    return em.precision(expected, fit.ratios, fit.variances) / factor


def _held(residual: Tensor, doubt: Tensor, factor: Tensor, fit: NoiseFit) -> Tensor:
    """The precision, which lets go of the rare hot pixels that the fit's sample missed."""
    precision = _precision(residual, doubt, factor, fit)
    surprise = (precision * residual.square()).detach()
    return precision * (_UNEXPLAINED**2 / surprise.clamp_min(_UNEXPLAINED**2)).square()


def refiner_planes(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    """(B, 6C + 2, H, W), and their unit (B, 1, H, W): the model's local noise level."""
    residual = image - estimate
    factor = fit.factor(estimate)
    sigma = typical_sigma(fit.ratios, fit.variances)
    unit = (sigma[..., None].square() * factor).mean(1, keepdim=True).sqrt()
    precision = _held(residual, doubt, factor, fit)
    planes = [
        steps(estimate, unit),
        _level_off(residual / unit),
        _level_off(residual * precision * unit),
        0.5 * (doubt / unit).log().clamp(-6, 6) + 0.5,
        *_marked(image, unit, fit.marks),
        # To be held against the steps: what towers over the edges around it is no part of them.
        squash(residual.mean(1, keepdim=True) / unit) / 2,
    ]
    return torch.cat(planes, 1), unit


def refiner_result(
    image: Tensor, centre: Tensor, estimate: Tensor, unit: Tensor, answer: Tensor
) -> Tensor:
    """One gate gives back a pixel that the pilot took out. The other takes out one that it left."""
    keep, correction, drop, _ = answer.chunk(4, 1)
    fallback = gate(estimate, centre, drop - DROP_BIAS, unit)
    return gate(fallback, image, keep - KEEP_BIAS, unit) + unit * correction


def update(
    image: Tensor,
    estimate: Tensor,
    doubt: Tensor,
    fit: NoiseFit,
    unit: Tensor,
    result: Tensor,
    answer: Tensor,
    taps: Tensor,
) -> Tensor:
    """One more EM step, from the `result` that the refiner's `answer` made of the `estimate`.

    Each pixel is classified again, and pulls on the result as far as the refiner doubts that.
    `taps` (B, 27C²) filter the pulls before and after, and the change. These are products, which
    a small network could only approximate.
    """
    frames, channels, height, width = image.shape
    factor = fit.factor(estimate)
    before = doubt * torch.rsqrt(1 + (doubt / unit).square())
    after = before * answer.chunk(4, 1)[3].clamp(-3, 3).exp()

    def pull(start: Tensor, spread: Tensor) -> Tensor:
        residual = image - start
        weight = _held(residual, spread, factor, fit) * spread.square()
        return residual / spread * weight / (1 + weight)

    planes = [pull(estimate, before), pull(result, after), (result - estimate) / before]
    padded = F.pad(_level_off(torch.cat(planes, 1)), [1] * 4, mode="replicate")
    shifted = [padded[:, :, y : y + height, x : x + width] for y in range(3) for x in range(3)]
    step = taps.view(frames, channels, -1) @ torch.stack(shifted, 2).flatten(3).flatten(1, 2)
    return result + after * step.view_as(result)


def synthesis(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    """The image as if its noise were one Gaussian, and that one's σ (B, 1, H, W).

    Each pixel pulls on the estimate as hard as its precision, like CNN-EM's v. One that no
    component explains lets go.
    """
    residual, factor = image - estimate, fit.factor(estimate)
    variance = factor / (fit.ratios / fit.variances).sum(-1)[..., None, None]
    sigma = variance.mean(1, keepdim=True).sqrt()
    pull = residual * _precision(residual, doubt, factor, fit) * variance
    return estimate + pull * (_UNEXPLAINED - pull.abs() / sigma).clamp(0, 1), sigma


def finisher_planes(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit, evened: Tensor, sigma: Tensor
) -> Tensor:
    """(B, 8C + 2, H, W): what a Gaussian prior sees of the synthesis, then the refiner's."""
    return torch.cat([steps(evened, sigma), refiner_planes(image, estimate, doubt, fit)[0]], 1)


def finisher_result(
    image: Tensor, estimate: Tensor, evened: Tensor, sigma: Tensor, answer: Tensor
) -> Tensor:
    """`evened` and `sigma` are the synthesis, whose denoised copy is blended with the estimate."""
    correction, share, keep = answer.chunk(3, 1)
    blend = torch.lerp(estimate, evened + sigma * correction, share.sigmoid())
    return gate(blend, image, keep - DROP_BIAS, sigma)
