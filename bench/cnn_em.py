"""Algorithm 1 against the paper: its tables, what each step adds, and Figures 6 and 7."""

import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from bench import data
from bench.measure import Row, psnr
from pydenoise import cnn_em, denoise
from pydenoise.networks import weights

# Each adds one thing to the one before it.
STEPS: dict[str, dict[str, Any]] = {
    "the CNN alone (after the ACWMF, for impulses)": {"max_iter": 0},
    "one round of EM, synthesis and the CNN": {"max_iter": 1, "tv_weight": 0},
    "iterated, with noise put back": {"tv_weight": 0},
    "with TV: the default": {},
}


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    tables = {
        "Table II": list(data.table_ii(args.data)),
        "Table IV": list(data.table_iv(args.data)),
    }
    yield "`cnn_em`, mean dB over the paper's", _steps(tables)
    yield "Where its time goes, at 512×512", _time(tables["Table II"][0].noisy)
    _figures(data.named(args.data, "Barbara"), args.out / "figures-6-and-7.png")


def _steps(tables: dict[str, list[data.Cell]]) -> Iterator[Row]:
    def gains(**options: Any) -> dict[str, np.ndarray]:
        return {
            name: np.array(
                [psnr(cnn_em(c.noisy, **options).image, c.clean) - c.paper for c in cells]
            )
            for name, cells in tables.items()
        }

    for step, options in STEPS.items():
        usual = gains(**options)
        yield {"step": step, **{name: float(gain.mean()) for name, gain in usual.items()}}
    longer = gains(max_iter=30, tol=0)
    yield {"step": "30 iterations", **{name: float(gain.mean()) for name, gain in longer.items()}}
    yield {
        "step": "their worst cell, against the default",
        **{n: float((longer[n] - usual[n]).min()) for n in tables},
    }


def _time(noisy: np.ndarray) -> Iterator[Row]:
    prior, marks = (
        weights.shared(weights.shipped("gaussian", 1), "gaussian", torch.device("cpu")),
        [],
    )
    with (
        prior.register_forward_pre_hook(lambda *_: marks.append(-time.perf_counter())),
        prior.register_forward_hook(lambda *_: marks.append(time.perf_counter())),
    ):
        start = time.perf_counter()
        iterations = [len(cnn_em(noisy).history) for _ in range(5)]
        total = time.perf_counter() - start
    yield {
        "iterations": iterations[0],
        "ms": 200 * total,
        "% outside the prior": round(100 * (1 - sum(marks) / total)),
    }


def _figures(clean: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(10, 3.8), layout="constrained")
    sweeps = {
        "σ₂, with σ₁ = 15 and r₁ = 0.3": {s: ((15, s), 0.3) for s in range(5, 51, 5)},
        "r₁, with σ₁ = 5 and σ₂ = 30": {r / 10: ((5, 30), r / 10) for r in range(11)},
    }
    for axes, (label, settings) in zip(figure.subplots(1, 2), sweeps.items(), strict=True):
        scores = []
        for sigmas, ratio in settings.values():
            noisy = data.mixed(clean, sigmas, ratio)
            overall = np.dot([ratio, 1 - ratio], np.square(sigmas)) ** 0.5
            scores.append(
                [psnr(x, clean) for x in (cnn_em(noisy).image, denoise(noisy, sigma=overall))]
            )
        axes.plot(
            list(settings), scores, "o-", label=["CNN-EM", "the CNN alone, told the overall σ"]
        )
        axes.set(xlabel=label, ylabel="PSNR (dB)")
        axes.legend()
    figure.savefig(path)
