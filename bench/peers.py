"""What pydenoise is timed against: other libraries, and each kernel in good plain torch."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def ffdnet(like: Tensor, dtype: torch.dtype = torch.float32) -> Callable[[], Tensor]:
    """One pass of FFDNet's layers over (B, 1, H, W). Its weights are random: for timing only."""
    widths = pairwise([5, *[64] * 14, 4])
    layers = [x for a, b in widths for x in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(inplace=True))]
    network = nn.Sequential(*layers[:-1]).to(like.device, dtype, memory_format=torch.channels_last)

    @torch.inference_mode()
    def run() -> Tensor:
        x = F.pad(F.pixel_unshuffle(like, 2), [0, 0, 0, 0, 0, 1], value=0.1)
        return F.pixel_shuffle(network(x.to(dtype, memory_format=torch.channels_last)), 2)

    return run


def conjugate_gradients(a: Tensor, lam: float, rhs: Tensor, tol: float) -> Tensor:
    """With Jacobi's preconditioner, on one plane."""

    def apply(v: Tensor) -> Tensor:
        result, down, across = a * v, v.diff(dim=0), v.diff(dim=1)
        result[:-1].sub_(down, alpha=lam)
        result[1:].add_(down, alpha=lam)
        result[:, :-1].sub_(across, alpha=lam)
        result[:, 1:].add_(across, alpha=lam)
        return result

    inverse, goal = 1 / (a + 4 * lam), tol * rhs.norm()
    v, r, p = torch.zeros_like(rhs), rhs.clone(), inverse * rhs
    rho = r.ravel() @ p.ravel()
    while (r.ravel() @ r.ravel()).sqrt() > goal:
        q = apply(p)
        alpha = (rho / (p.ravel() @ q.ravel())).item()
        v.add_(p, alpha=alpha)
        z = inverse * r.sub_(q, alpha=alpha)
        previous, rho = rho, r.ravel() @ z.ravel()
        p = z.add_(p, alpha=(rho / previous).item())
    return v


def em_step(residual: Tensor, ratios: Tensor, variances: Tensor) -> tuple[Tensor, ...]:
    square = residual.ravel().square()
    offset = ratios.log() - (2 * torch.pi * variances).log() / 2
    logs = torch.addr(offset[:, None], -0.5 / variances, square)
    top = logs.amax(0)
    total = logs.sub_(top).exp_().sum(0)
    weights = logs.div_(total)
    mass = weights.sum(1)
    return mass / len(square), weights @ square / mass, total.log_().add_(top).mean()


def shrink(g: Tensor, threshold: float) -> Tensor:
    length = g.square().sum(-3, keepdim=True).sqrt_()
    return g * (1 - threshold / length).clamp_min_(0)


def mean_field(
    visible: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor], sweeps: int
) -> list[Tensor]:
    """For three hidden layers, with the visible term computed once."""
    fixed = torch.addmm(biases[0], visible, weights[0])
    first = (2 * fixed - biases[0]).sigmoid_()
    second = torch.addmm(biases[1], first, weights[1], alpha=2).sigmoid_()
    third = torch.addmm(biases[2], second, weights[2]).sigmoid_()
    for _ in range(sweeps):
        first = torch.addmm(fixed, second, weights[1].T).sigmoid_()
        second = torch.addmm(biases[1], first, weights[1]).addmm_(third, weights[2].T).sigmoid_()
        third = torch.addmm(biases[2], second, weights[2]).sigmoid_()
    return [first, second, third]
