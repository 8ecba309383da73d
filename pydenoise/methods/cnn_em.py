"""`cnn_em`: the paper's iterative method, with any Gaussian denoiser as its prior."""

import functools
import math
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pydenoise.arrays import colour
from pydenoise.arrays.gaps import Scene
from pydenoise.arrays.layout import ChannelAxis, Window
from pydenoise.arrays.stack import Array, Output, Stack
from pydenoise.arrays.units import Units
from pydenoise.methods import algorithm1
from pydenoise.networks import torchscript, unet, weights
from pydenoise.noise.fit import check_components
from pydenoise.noise.model import NoiseModel
from pydenoise.ops import classify

Prior = Callable[[Tensor, Tensor], Tensor]


class Step(NamedTuple):
    """The state after one iteration."""

    change: float  # ‖u − previous u‖²/‖previous u − its mean‖², which is compared with `tol`
    log_likelihood: float  # the residual's mean, under the mixture before this step's update
    noise: NoiseModel


@dataclass(frozen=True)
class Result:
    """For a stack, `noise` and `history` are lists with an entry for each frame."""

    image: Array
    noise: Any
    weights: Array  # (K, *image.shape): each pixel's probability of each class, NaN if ignored
    history: Any  # a Step for each iteration


@torch.no_grad()
def cnn_em(
    image: Array,
    *,
    denoiser: Prior | str | os.PathLike[str] | None = None,
    components: int = 2,
    max_iter: int = 6,
    tol: float = 2e-5,
    tv_weight: float = 0.005,
    channel_axis: ChannelAxis = "auto",
    rgb: bool = True,
    invalid: Array = None,
) -> Result:
    """Remove mixed noise by Algorithm 1 of "Variational based Mixed Noise Removal with CNN Deep
    Learning Regularization".

    It minimises the negative log-likelihood of a Gaussian mixture, plus a CNN prior and total
    variation, by operator splitting. `denoise` is faster and usually better; use this to plug in
    a prior of your own or to study the iteration.

    Parameters
    ----------
    denoiser
        Called as `denoiser(x, sigma)`, with x (1, C, H, W) and a 0-D σ in the image's units.
        A path names a TorchScript file, which is code and must be trusted, or a file from
        `pydenoise train --gaussian`. By default, the shipped network.
    components
        The number of Gaussians, from 1 to 8.
    max_iter, tol
        Stop after this many iterations, or once one changes the image by less than this share of
        its variance.
    tv_weight
        The weight of total variation, in units of one over the noise level.
    channel_axis, rgb, invalid
        As for `denoise`.
    """
    check_components(components)
    if max_iter < 0 or not tol >= 0 or not 0 <= tv_weight < math.inf:
        raise ValueError(
            f"max_iter, tol and tv_weight must be at least 0: {max_iter}, {tol}, {tv_weight}"
        )
    stack = Stack(image, channel_axis, invalid)
    if isinstance(denoiser, str | os.PathLike) and zipfile.is_zipfile(denoiser):
        denoiser = torchscript.load(denoiser, stack.device)
    output = Output(stack)
    classes = torch.empty(components, *stack.layout.shape, dtype=torch.float32, device=stack.device)
    noises, histories = [], []
    for window in stack.layout.batches(0):
        pixels = stack.read(window)
        units = Units.of(pixels)
        scene = Scene.of(units.inward(pixels))
        if callable(denoiser):
            smooth = functools.partial(_call_prior, denoiser, units)
        else:
            joint = rgb and pixels.shape[1] == 3 and bool(colour.related(pixels))
            path = denoiser or weights.shipped("gaussian", 3 if joint else 1)
            smooth = functools.partial(
                _call_network, weights.shared(path, "gaussian", stack.device)
            )
        with torch.autocast(stack.device.type, enabled=False):
            u, iterations = algorithm1.solve(scene, smooth, components, tv_weight, max_iter, tol)
        output.write(window, units.outward(scene.masked(u[None])))
        _write_classes(classes, stack, window, scene.masked(scene.filled - u), iterations[-1])
        steps = [_step(i, units, stack.layout.channel_axis is not None) for i in iterations]
        noises.append(steps[-1].noise)
        histories.append(steps[1:])
    found = classes if isinstance(image, Tensor) else classes.numpy()
    if len(noises) == 1:
        return Result(output.array, noises[0], found, histories[0])
    return Result(output.array, noises, found, histories)


def _call_prior(prior: Prior, units: Units, x: Tensor, sigma: Tensor) -> Tensor:
    image = units.outward(x[None]).float()
    result = prior(image, (sigma.mean() * units.scale).float().squeeze())
    if not isinstance(result, Tensor) or result.shape != image.shape:
        raise ValueError(
            f"the denoiser must return a tensor of its input's shape, {tuple(image.shape)}"
        )
    if not result.isfinite().all():
        raise ValueError("the denoiser returned NaN or an infinity")
    return ((result - units.offset) / units.scale)[0].float()


def _call_network(network: weights.Network, x: Tensor, sigma: Tensor) -> Tensor:
    if len(x) % network.channels:
        raise ValueError(f"a colour network cannot denoise {len(x)} channels")
    groups = (x / sigma).view(-1, network.channels, *x.shape[1:])
    clean = network(unet.pad(groups), x.new_ones(1, 1, 1, 1))
    return clean[:, :, : x.shape[1], : x.shape[2]].reshape(x.shape) * sigma


def _write_classes(
    classes: Tensor, stack: Stack, window: Window, residual: Tensor, last: algorithm1.Iteration
) -> None:
    variances, order = last.variances.sort()
    found = classify(residual[0], last.ratios.gather(1, order), variances)
    for k, target in enumerate(classes):
        planes = found[None, :, k].masked_fill(residual.isnan(), torch.nan)
        target[stack.layout.index(window)] = stack.layout.from_planes(planes, window)


def _step(iteration: algorithm1.Iteration, units: Units, has_channels: bool) -> Step:
    variances, order = iteration.variances.double().sort()
    scale = units.scale.item()
    arrays = {
        "ratios": iteration.ratios.gather(1, order).numpy(force=True),
        "sigmas": variances.sqrt().numpy(force=True) * scale,
        "level": units.offset.flatten().numpy(force=True),
    }
    noise = NoiseModel.from_channels(arrays, has_channels)
    return Step(iteration.change, iteration.log_likelihood - math.log(scale), noise)
