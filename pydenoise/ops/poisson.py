"""The weighted Poisson solve (CNN-EM, equation 11)."""

import ctypes
import math
from typing import Any

from torch import Tensor

from pydenoise.ops import native

MAX_ITERATIONS = 500


class ConvergenceError(RuntimeError):
    """A solver could not reach the tolerance that it was given."""


def solve_poisson(
    a: Tensor, lam: float, rhs: Tensor, *, tol: float, start: Tensor | None = None
) -> Tensor:
    """Solve (diag(a) − lam·Δ)v = rhs on each plane of (..., H, W), with Neumann borders.

    Parameters
    ----------
    a
        Weights of at least 0, which broadcast to `rhs`.
    lam
        The weight of the five-point Laplacian, at least 0.
    tol
        The relative residual ‖rhs − Av‖/‖rhs‖ that each plane must reach. Rounding v limits it to
        about eps·lam/mean(a), so use float64 where lam is far above the weights.
    start
        A first guess at v.

    Raises
    ------
    ConvergenceError
        If a plane does not get there.
    """
    native.check(rhs=rhs, a=a, start=start)
    if rhs.ndim < 2:
        raise ValueError(f"rhs must be (..., H, W), not {tuple(rhs.shape)}")
    if not 0 <= lam < math.inf or not tol > 0:
        raise ValueError(f"lam must be finite and at least 0, and tol above 0: got {lam} and {tol}")
    start = None if start is None else start.detach().expand_as(rhs)
    return _solve_poisson(a.expand_as(rhs), float(lam), rhs, float(tol), start)


def solve_and_count(
    a: Tensor, lam: float, rhs: Tensor, tol: float, start: Tensor | None = None
) -> tuple[Tensor, int]:
    """The solution, and the iterations that it took."""
    v = native.empty(rhs).zero_() if start is None else native.empty(rhs).copy_(start)
    if v.numel() == 0:
        return v, 0
    shape, iterations = native.planes(rhs), ctypes.c_int64()
    residuals = rhs.new_empty(shape[0])
    results = v, residuals, ctypes.addressof(iterations)
    native.call("solve_poisson", shape, a, lam, rhs, tol, MAX_ITERATIONS, *results, scratch=True)
    worst = residuals.max().item()
    if not worst <= tol:
        if not a.min() >= 0:
            raise ValueError("the weights a must be at least 0, and not NaN")
        raise ConvergenceError(
            f"solve_poisson reached a relative residual of {worst:.2g}, not {tol:.2g}: the system "
            f"is singular or not finite, or {rhs.dtype} is too coarse for it"
        )
    return v, iterations.value


def _gradients(inputs: Any, v: Tensor, gradient: Tensor) -> tuple[Tensor | None, ...]:
    """The matrix is symmetric, so the adjoint is one more solve."""
    a, lam, _, tol, _ = inputs
    adjoint = _solve_poisson(a, lam, gradient, tol, None)
    return -adjoint * v, None, adjoint, None, None


@native.operator(fake=lambda a, lam, rhs, *_: native.empty(rhs), backward=_gradients)
def _solve_poisson(a: Tensor, lam: float, rhs: Tensor, tol: float, start: Tensor | None) -> Tensor:
    return solve_and_count(a, lam, rhs, tol, start)[0]
