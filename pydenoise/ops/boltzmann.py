"""Mean-field inference in a deep Boltzmann machine (equations 8 to 10)."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from pydenoise.ops import native

_LARGE_BATCH = 1024


def mean_field(
    visible: Tensor,
    weights: Sequence[Tensor],
    biases: Sequence[Tensor],
    *,
    sweeps: int,
    tol: float = 1e-6,
) -> list[Tensor]:
    """Each hidden layer's means (..., units), given the visible units (..., pixels).

    An upward pass starts them, with the input doubled for every layer but the top one. Each
    sweep then updates the layers from the bottom up, which never lowers the variational bound.

    Parameters
    ----------
    weights, biases
        `weights[l]` is (below, above), and `biases[l]` belongs to hidden layer l.
    sweeps
        The most sweeps to make.
    tol
        Stop once a sweep moves no mean by more than this.
    """
    if not 0 < len(weights) == len(biases):
        raise ValueError(f"{len(weights)} weight matrices do not match {len(biases)} bias vectors")
    if sweeps < 0 or visible.ndim == 0:
        raise ValueError("sweeps must be at least 0, and visible must be (..., pixels)")
    below = visible.shape[-1]
    for layer, (matrix, bias) in enumerate(zip(weights, biases, strict=True)):
        native.check(visible=visible, weights=matrix, biases=bias)
        if bias.ndim != 1 or matrix.shape != (below, len(bias)) or matrix.numel() == 0:
            raise ValueError(
                f"layer {layer} has {below} units below it, but weights {tuple(matrix.shape)} "
                f"and biases {tuple(bias.shape)}"
            )
        below = len(bias)
    return _mean_field(visible, list(weights), list(biases), sweeps, tol)


def _new_means(visible: Tensor, _: object, biases: list[Tensor], *__: object) -> list[Tensor]:
    return [native.empty(visible, (*visible.shape[:-1], bias.shape[0])) for bias in biases]


@native.operator(fake=_new_means)
def _mean_field(
    visible: Tensor, weights: list[Tensor], biases: list[Tensor], sweeps: int, tol: float
) -> list[Tensor]:
    means = _new_means(visible, weights, biases)
    samples = visible.shape[:-1].numel()
    # With 16 registers, the library's products beat ours once a batch pays for packing them.
    large = samples >= _LARGE_BATCH and "avx512" not in native.instruction_set
    if large or not hasattr(native.operators(visible), "mean_field"):
        flat = [x.reshape(samples, x.shape[-1]) for x in (visible, *means)]
        block = _LARGE_BATCH if visible.is_cpu else max(samples, 1)  # what stays in cache
        for part, *results in zip(*(x.split(block) for x in flat), strict=True):
            _sweep_with_products(part, weights, biases, results, sweeps, tol)
        return means
    layers = [[t.contiguous() for t in layer] for layer in zip(weights, biases, means, strict=True)]
    table = np.array([[*layer[0].shape, *(t.data_ptr() for t in layer)] for layer in layers])
    machine = table.ctypes.data, len(table), sweeps, tol
    native.call("mean_field", samples, visible, *machine, scratch=True)
    return means


def _sweep_with_products(
    visible: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    means: list[Tensor],
    sweeps: int,
    tol: float,
) -> None:
    """The library makes the products, and our kernel finishes each layer."""
    fixed = torch.mm(visible, weights[0], out=torch.empty_like(means[0]))
    moved = visible.new_zeros(())
    for mean in means:
        mean.zero_()
    for sweep in range(sweeps + 1):
        moved.zero_()
        for layer, mean in enumerate(means):
            total = fixed.clone() if layer == 0 else torch.empty_like(mean)
            if layer > 0:
                torch.mm(means[layer - 1], weights[layer], out=total)
            lower = layer + 1 < len(means)
            if lower and sweep > 0:
                total.addmm_(means[layer + 1], weights[layer + 1].T)
            gain = 2.0 if lower and sweep == 0 else 1.0
            native.call("activate", (1, *mean.shape), total, gain, biases[layer], tol, mean, moved)
        if sweep > 0 and sweep % 4 == 0 and not native.maybe(moved):  # asking waits for the GPU
            return
