"""A picture of what denoising did."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from pydenoise.arrays.layout import ChannelAxis
from pydenoise.arrays.stack import Array, Stack
from pydenoise.atomic import replacing
from pydenoise.methods.denoise import denoise
from pydenoise.methods.estimate import estimate_noise
from pydenoise.noise.fit import variance_factor
from pydenoise.ops import classify

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LARGEST_SIDE = 1024


def report(
    image: Array,
    clean: Array = None,
    path: str | os.PathLike[str] | None = None,
    *,
    channel_axis: ChannelAxis = "auto",
    invalid: Array = None,
) -> "Figure":
    """Draw the input, the result, the removed noise, its classes and its histogram.

    It shows the middle frame, cropped to 1024×1024, and the first channel unless there are three.
    `clean` is `denoise(image)` by default. The matplotlib figure is saved to `path`, if given.
    """
    from matplotlib.figure import Figure

    noisy = _middle(Stack(image, channel_axis, invalid))
    if clean is not None and np.shape(clean) != np.shape(image):
        raise ValueError(f"clean has shape {np.shape(clean)}, but the image has {np.shape(image)}")
    result = (
        denoise(noisy, channel_axis=0) if clean is None else _middle(Stack(clean, channel_axis))
    )
    noise, removed = estimate_noise(noisy, channel_axis=0), noisy - result
    shown = len(noisy) // 2  # green, of three
    ratios, sigmas = noise.ratios[shown], noise.sigmas[shown]
    factor = variance_factor(result[shown] - noise.level[shown], torch.tensor(noise.slope[shown]))
    residual = removed[shown] * factor.rsqrt()

    figure = Figure(figsize=(16, 10), layout="constrained")
    panels = figure.subplot_mosaic(
        [["Input", "Result", "Removed"], ["Classes", "Histogram", "Histogram"]]
    )
    low, high = np.nanpercentile(result.nan_to_num(torch.nan, torch.nan, torch.nan), [0.2, 99.8])
    reach = 3 * np.exp(ratios @ np.log(sigmas))
    _show(panels["Input"], "Input", noisy, low, high)
    _show(panels["Result"], "Result", result, low, high)
    _show(panels["Removed"], f"Removed noise, ±{reach:.3g}", removed, -reach, reach)
    weights = classify(residual, torch.tensor(ratios), torch.tensor(sigmas**2))
    _show(panels["Classes"], "Probability of the wider noise class", weights[-1:], 0, 1)
    _histogram(panels["Histogram"], residual.numpy(), ratios, sigmas)
    if path is not None:
        save(figure, path)
    return figure


def save(figure: "Figure", path: str | os.PathLike[str]) -> None:
    with replacing(path) as temporary:
        figure.savefig(temporary, format=temporary.suffix[1:] or "png")


def _middle(stack: Stack) -> torch.Tensor:
    frames = list(stack.layout.batches(0))
    if not frames:
        raise ValueError("an empty image has nothing to show")
    rows, columns = (
        slice(max(side - LARGEST_SIDE, 0) // 2, min((side + LARGEST_SIDE) // 2, side))
        for side in (stack.layout.height, stack.layout.width)
    )
    channels = slice(0, 3 if stack.layout.channels == 3 else 1)
    window = frames[len(frames) // 2]._replace(channels=channels, rows=rows, columns=columns)
    return stack.read(window)[0].detach().cpu().double()


def _show(axes: Any, title: str, planes: torch.Tensor, low: float, high: float) -> None:
    scaled = ((planes - low) / (high - low or 1)).clamp(0, 1).expand(3, -1, -1)
    axes.imshow(scaled.nan_to_num().permute(1, 2, 0).numpy())
    axes.set_title(title)
    axes.set_axis_off()


def _histogram(axes: Any, residual: np.ndarray, ratios: np.ndarray, sigmas: np.ndarray) -> None:
    values = np.append(residual[np.isfinite(residual)], 0)
    reach = max(np.percentile(np.abs(values), 99.98), 3 * sigmas[0])
    heights, edges = np.histogram(values, 201, (-reach, reach))
    density = heights / len(values) / np.diff(edges)
    axes.stairs(density, edges, fill=True, color="0.8", label="removed noise")
    curves = ratios / sigmas / np.sqrt(2 * np.pi) * np.exp(-0.5 * (edges[:, None] / sigmas) ** 2)
    for curve, ratio, sigma in zip(curves.T, ratios, sigmas, strict=True):
        axes.plot(edges, curve, "--", label=f"{100 * ratio:.3g}% σ = {sigma:.3g}")
    axes.plot(edges, curves.sum(1), "k", label="fitted mixture")
    axes.set(yscale="log", ylim=(density[density > 0].min() / 2, 2 * density.max()))
    axes.set(title="Residual at the typical intensity", xlabel="image units", ylabel="density")
    axes.legend()
