"""What the networks miss: a pattern that repeats is plainer in all of its copies together.

Each patch of their estimate finds the patches most like it. A Wiener filter fitted to that group,
as in NL-Bayes (Lebrun, Buades and Morel, 2013), takes back from the residual what they share.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.ops import native

_SIDE, _GROUP, _RADIUS = 8, 32, 24
LEAST_SIDE = 2 * _SIDE  # a thinner image is padded with copies of its noise
REACH = 2 * _RADIUS + _SIDE
_RIM = 0.1  # the share of a group's farthest distance in which weights fall
_SHRINKAGE = 1.2  # the noise variance that the filter assumes, over the model's
_MOST_NOISE = 4  # times the residual's power: where the networks removed nothing, nothing changes
_SHARE = 0.9  # the most that counts of the filter's result, since the networks' errors differ
_FLAT = 0.05  # a group's contrast, over the noise variance, at which that share is halved
_SURE, _SURE_AT_EDGES = 0.005, 0.003  # (doubt/σ)⁴ that halves it too: alone, and by contrast
_WHITE, _COLOURED = 0.1, 0.3  # the correlations between which it falls to nothing
_PRECISION = 1e-5  # float32 resolves no weaker part of a group
_TINY = 1e-30
_AT_ONCE = 4096  # groups


def trust(correlation: Tensor) -> Tensor:
    """How much of `polish` to take (B, 1, 1, 1): it sees patterns in correlated noise (B, C, 2)."""
    white = (_COLOURED - correlation.mean(1).amax(1)) / (_COLOURED - _WHITE)
    return white.clamp(0, 1)[:, None, None, None]


def polish(estimate: Tensor, evened: Tensor, sigma: Tensor, doubt: Tensor) -> Tensor:
    """What to add to every channel. `evened` is the image (B, C, H, W) with Gaussian noise."""
    grey, noisy = (x.mean(1, keepdim=True) for x in (estimate, evened))
    sigma = sigma / estimate.shape[1] ** 0.5
    cells = F.avg_pool2d((doubt / sigma).detach().log().mean(1, keepdim=True), _SIDE)
    typical = F.avg_pool2d(cells, 3, 1, 1, count_include_pad=False).clamp_max(5).exp()
    return correction(grey, noisy - grey, F.avg_pool2d(sigma, _SIDE), typical)


def correction(estimate: Tensor, residual: Tensor, sigma: Tensor, doubt: Tensor) -> Tensor:
    """What to add to an estimate (B, 1, H, W), given the white noise that was taken from it.

    Each 8×8 cell has a value of `sigma`, and of `doubt`: the estimate's error over that σ.
    """
    planes = estimate, residual, sigma, doubt
    if not (estimate.is_cpu and native.can_bypass_torch(*planes)):
        return in_torch(*planes)
    result = native.empty(estimate)
    native.call("filter_patches", native.planes(estimate), *planes, result, scratch=True)
    return result


def in_torch(estimate: Tensor, residual: Tensor, sigma: Tensor, doubt: Tensor) -> Tensor:
    """For autograd and GPUs."""
    sums, counts = (estimate.new_zeros(estimate.numel()) for _ in range(2))
    guide = estimate.detach()[:, 0]
    cells = (x.reshape(-1, 1, 1).split(_AT_ONCE) for x in (sigma, doubt))
    for nearest, *levels in zip(_nearest(guide), *cells, strict=True):
        places, weights = nearest[:, :_GROUP], _weights(guide.take(nearest))
        changes = _filtered(estimate.take(places), residual.take(places), weights, *levels)
        sums.index_add_(0, places.flatten(), changes.flatten())
        counts.index_add_(0, places.flatten(), weights.expand_as(changes).flatten())
    return (sums / counts.clamp_min(1)).view_as(estimate)


def _nearest(planes: Tensor) -> Iterator[Tensor]:
    """The flat places (groups, 33, 64) of the patches most like each patch, itself first."""
    shifts, span, middle = 2 * _RADIUS, 2 * _RADIUS + _SIDE - 1, slice(_RADIUS, _RADIUS + _SIDE)
    places = torch.arange(planes.numel(), device=planes.device).view_as(planes)
    padded = F.pad(places, [_RADIUS, _RADIUS - 1] * 2, value=-1)
    windows = padded.unfold(1, span, _SIDE).unfold(2, span, _SIDE)
    count, down, across = windows.shape[:3]
    for numbers in torch.arange(count * down * across, device=planes.device).split(_AT_ONCE):
        window = windows[numbers // (down * across), numbers // across % down, numbers % across]
        values = planes.take(window)
        values = values - values[:, _RADIUS, _RADIUS, None, None]  # which keeps the sums small
        squares = values.square().masked_fill(window < 0, torch.inf)
        distances = F.avg_pool2d(squares, _SIDE, 1, divisor_override=2)
        distances -= F.conv2d(values, values[:, None, middle, middle], groups=len(values))
        distances[:, _RADIUS, _RADIUS].fill_(-torch.inf)
        which = distances.flatten(1).topk(_GROUP + 1, largest=False).indices
        corners = window[:, :shifts, :shifts].flatten(1).gather(1, which)
        yield corners[..., None] + places[0, :_SIDE, :_SIDE].flatten()


def _weights(nearest: Tensor) -> Tensor:
    """They fall to 0 at the last patch, so that no result jumps when another takes its place."""
    distances = (nearest - nearest[:, :1]).square().sum(2, keepdim=True)
    return ((1 - distances[:, :_GROUP] / (distances[:, _GROUP:] + _TINY)) / _RIM).clamp(0, 1)


def _filtered(
    clean: Tensor, removed: Tensor, weights: Tensor, sigma: Tensor, doubt: Tensor
) -> Tensor:
    """The weighted change to each patch. The filter is 64×64, but has only the group's rank."""
    size, roots = weights.sum(1, keepdim=True).clamp_min(1), weights.sqrt()
    typical, common = ((weights * x).sum(1, keepdim=True) / size for x in (clean, removed))
    clean, removed = roots * (clean - typical), roots * (removed - common)
    contrast, power = (
        x.square().sum((1, 2), keepdim=True) / (size * _SIDE**2) for x in (clean, removed)
    )
    variance = sigma.square().clamp(power, _MOST_NOISE * power)
    identity = torch.eye(_GROUP, device=clean.device)
    noise, rounding = size * _SHRINKAGE * variance, size * _SIDE**2 * _PRECISION * contrast + _TINY
    factor = torch.linalg.cholesky_ex(clean @ clean.mT + (noise + rounding) * identity).L
    wanted, basis = (
        torch.linalg.solve_triangular(factor, x, upper=False)
        for x in (clean @ removed.mT - noise * identity, clean)
    )
    # Around stars and along lone edges the networks are sure, and the filter would add noise.
    unsure = doubt**4 * variance
    share = _SHARE * contrast / (contrast + _FLAT * variance + _TINY)
    share = share * (unsure / (unsure + _SURE * variance + _SURE_AT_EDGES * contrast + _TINY))
    return share * (roots * (wanted.mT @ basis) + weights * common)
