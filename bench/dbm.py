"""The DBM paper's experiment, with a picture like its Figure 2."""

import time
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.signal import wiener

from bench.measure import Row
from pydenoise import denoise
from pydenoise.dbm import DBMDenoiser
from pydenoise.dbm.noise_nodes import NoiseNodes, mean_psnr

SETS = {"MNIST": "mnist", "Semeion": "semeion", "Caltech": "caltech101_silhouettes"}
SHOWN = ("clean", "noisy", "Wiener 3×3", "DBM", "DBM with noise nodes", "default")


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    rows: dict[str, Row] = {}
    figure = Figure(figsize=(9, 9), layout="constrained")
    panels = iter(figure.subplots(6, len(SHOWN), subplot_kw={"xticks": [], "yticks": []}))
    for name, file in SETS.items():
        images = np.load(args.data / "dbm" / f"{file}.npz")
        train, test = images["train"][:10_000] / np.float32(255), images["test"] / np.float32(255)
        for variance in (0.1, 0.2):
            rng, setting = np.random.default_rng(0), f"{name} {variance}"
            noisy = [
                (x + rng.normal(0, variance**0.5, x.shape)).clip(0, 1).astype("f4")
                for x in (train, test)
            ]
            results, seconds = _results(train, *noisy)
            for method, result in results.items():
                score = mean_psnr(torch.tensor(result).clamp(0, 1), torch.tensor(test))
                rows.setdefault(method, {"method": method})[setting] = score
            rows.setdefault("fit", {"method": "seconds to fit the default"})[setting] = round(
                seconds
            )
            for axes, method in zip(next(panels), SHOWN, strict=True):
                axes.imshow((results | {"clean": test})[method][7], cmap="gray", vmin=0, vmax=1)
                axes.set_title(setting if method == "clean" else method, fontsize=9)
    figure.savefig(args.out / "dbm.png", dpi=80)
    yield "Mean PSNR per test image, by data set and noise variance", rows.values()


def _results(
    clean: np.ndarray, noisy: np.ndarray, test: np.ndarray
) -> tuple[dict[str, np.ndarray], float]:
    with np.errstate(divide="ignore", invalid="ignore"):
        results = {"noisy": test, "Wiener 3×3": np.stack([wiener(image, 3) for image in test])}
    for machine in ("dbn", "dbm"):
        denoiser = DBMDenoiser(method="paper", machine=machine, noise_nodes="all").fit(clean, noisy)
        assert isinstance(denoiser.model, NoiseNodes)
        # The top layer's T is chosen first, so one fit serves all three.
        thresholds, name = denoiser.model.thresholds, machine.upper()
        everywhere = denoiser.transform(test)
        thresholds[:-1] = 1
        at_the_top = denoiser.transform(test)
        thresholds[-1] = 1
        results |= {name: denoiser.transform(test), f"{name} with noise nodes": at_the_top}
    results["DBM with noise nodes in every layer"] = everywhere
    start = time.perf_counter()
    denoiser = DBMDenoiser().fit(clean, noisy)
    seconds = time.perf_counter() - start
    results |= {"default": denoiser.transform(test), "`denoise`": denoise(test, channel_axis=None)}
    return results, seconds
