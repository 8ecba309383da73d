"""Vectorial shrinkage (CNN-EM, equation 12) and split-Bregman steps for total variation."""

from typing import Any

import torch
from torch import Tensor

from pydenoise.ops import native


def shrink(g: Tensor, threshold: float) -> Tensor:
    """g/‖g‖·max(‖g‖ − threshold, 0), with the norm over D of (..., D, H, W). 0 stays 0."""
    native.check(g=g)
    if g.ndim < 3:
        raise ValueError(f"g must be (..., D, H, W), not {tuple(g.shape)}")
    if not threshold >= 0:
        raise ValueError(f"threshold must be at least 0, not {threshold}")
    return _shrink(g, min(float(threshold), torch.finfo(g.dtype).max))


def _shrink_gradients(inputs: Any, _: Tensor, gradient: Tensor) -> tuple[Tensor, None]:
    g, threshold = inputs
    if threshold == 0:
        return gradient, None
    length = g.norm(dim=-3, keepdim=True)
    direction = g / length
    across = gradient - direction * (direction * gradient).sum(-3, keepdim=True)
    return torch.where(length > threshold, gradient - threshold / length * across, 0), None


@native.operator(fake=lambda g, _: native.empty(g), backward=_shrink_gradients)
def _shrink(g: Tensor, threshold: float) -> Tensor:
    result = native.empty(g)
    shape = g.shape[:-3].numel(), 1, g.shape[-2:].numel()
    native.call("shrink", shape, g.shape[-3], g, threshold, result)
    return result


def _new_iterate(start: Tensor, *_: object) -> tuple[Tensor, Tensor, Tensor]:
    iterations = torch.empty((), dtype=torch.int64, device="cpu")
    return native.empty(start), native.empty(start, (4, *start.shape)), iterations


@native.operator(fake=_new_iterate)
def split_bregman(
    start: Tensor,
    state: Tensor | None,
    a: Tensor,
    f: Tensor,
    weight: float,
    penalty: float,
    tol: float,
    max_iter: int,
) -> tuple[Tensor, Tensor, Tensor]:
    """Iterate towards min ½Σ a·(v − f)² + weight·TV(v) for one frame (C, H, W).

    Returns v, the state that warm-starts another call with the same penalty (the paper's λ), and
    the number of iterations. With `tol` 0, all `max_iter` of them run.
    """
    native.check(start=start, state=state, a=a, f=f)
    v, new_state, iterations = _new_iterate(start)
    v.copy_(start)
    new_state.zero_() if state is None else new_state.copy_(state)
    problem = a.expand_as(v), f.expand_as(v), weight, penalty, tol, max_iter
    results = v, new_state, iterations.data_ptr()
    native.call("total_variation", native.planes(v), *problem, *results, scratch=True)
    return v, new_state, iterations
