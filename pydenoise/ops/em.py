"""Expectation-maximisation for mixtures of zero-mean Gaussians (CNN-EM, equations 14 and 15)."""

import torch
from torch import Tensor

from pydenoise.ops import native

MAX_COMPONENTS = 8


def em_step(
    residual: Tensor, ratios: Tensor, variances: Tensor, *, steps: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Take fused E and M steps, storing no per-pixel weights.

    Parameters
    ----------
    residual
        Noise samples. Its leading dimensions match those of `ratios`, and the rest are summed.
        NaN is ignored.
    ratios, variances
        The mixture, (..., K) with K from 1 to 8.
    steps
        How many steps to take.

    Returns
    -------
    The new ratios and variances, and the mean log-likelihood (...) before the last step.
    """
    _check(residual, ratios, variances)
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}")
    return _em_steps(residual, ratios, variances, steps)


def classify(residual: Tensor, ratios: Tensor, variances: Tensor) -> Tensor:
    """Each sample's class weights wₖ (equation 15), with K after the batch dimensions."""
    _check(residual, ratios, variances)
    return _classify(residual, ratios, variances)


def precision(residual: Tensor, ratios: Tensor, variances: Tensor) -> Tensor:
    """Each sample's Σₖ wₖ/σₖ², the weight of its fidelity term in equation 11."""
    _check(residual, ratios, variances)
    return _precision(residual, ratios, variances)


def _check(residual: Tensor, ratios: Tensor, variances: Tensor) -> None:
    native.check(residual=residual, ratios=ratios, variances=variances)
    if ratios.ndim == 0 or ratios.shape != variances.shape:
        raise ValueError(
            f"ratios {tuple(ratios.shape)} and variances {tuple(variances.shape)} "
            "must have one shape (..., K)"
        )
    if not 1 <= ratios.shape[-1] <= MAX_COMPONENTS:
        raise ValueError(f"a mixture has 1 to {MAX_COMPONENTS} components, not {ratios.shape[-1]}")
    if residual.shape[: ratios.ndim - 1] != ratios.shape[:-1]:
        raise ValueError(
            f"residual {tuple(residual.shape)} does not start with the batch dimensions "
            f"{tuple(ratios.shape[:-1])} of ratios"
        )


def _rows(residual: Tensor, ratios: Tensor) -> tuple[int, int, int]:
    return ratios.shape[:-1].numel(), 1, residual.shape[ratios.ndim - 1 :].numel()


def _new_mixture(
    residual: Tensor, ratios: Tensor, variances: Tensor, *_: object
) -> tuple[Tensor, Tensor, Tensor]:
    dense = torch.contiguous_format
    copies = ratios.clone(memory_format=dense), variances.clone(memory_format=dense)
    return *copies, ratios.new_empty(ratios.shape[:-1])


def _new_weights(residual: Tensor, ratios: Tensor, *_: object) -> Tensor:
    return residual.new_empty((*ratios.shape, *residual.shape[ratios.ndim - 1 :]))


@native.operator(fake=_new_mixture)
def _em_steps(
    residual: Tensor, ratios: Tensor, variances: Tensor, steps: int
) -> tuple[Tensor, Tensor, Tensor]:
    result = _new_mixture(residual, ratios, variances)
    shape = _rows(residual, ratios)
    native.call("em_steps", shape, residual, ratios.shape[-1], steps, *result, scratch=True)
    return result


def _call_classify(
    residual: Tensor, ratios: Tensor, variances: Tensor, *outputs: Tensor | None
) -> None:
    shape, count = _rows(residual, ratios), ratios.shape[-1]
    native.call("classify", shape, residual, count, ratios, variances, *outputs, scratch=True)


@native.operator(fake=_new_weights)
def _classify(residual: Tensor, ratios: Tensor, variances: Tensor) -> Tensor:
    weights = _new_weights(residual, ratios)
    _call_classify(residual, ratios, variances, weights, None)
    return weights


@native.operator(fake=lambda residual, *_: native.empty(residual))
def _precision(residual: Tensor, ratios: Tensor, variances: Tensor) -> Tensor:
    result = native.empty(residual)
    _call_classify(residual, ratios, variances, None, result)
    return result
