"""Working memory beyond the input and the output."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from bench import data
from bench.measure import Row, peak_megabytes
from pydenoise import denoise


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    yield "Memory beyond input and output", _cases()
    yield "8192×8192 float32 at 30,000 with σ = 5: the RMS error in each corner", _corners()


def _cases() -> Iterator[Row]:
    frame = data.photograph(2000, 2000)[1]
    denoise(frame[:64, :64])
    colour = np.dstack([frame, frame + 0.5, frame * 0.9]).astype(np.uint8)
    cases = [
        ("100 megapixels, float32", frame, (5, 5), "fast"),
        ("24 megapixels, RGB uint8", colour, (2, 3, 1), "fast"),
        ("4 GB stack, 128 × 2000×2000 float64", frame.astype(float), (128, 1, 1), "fast"),
        ("16 megapixels, float32", frame, (2, 2), "best"),
        ("4 megapixels, RGB uint8", colour, (1, 1, 1), "best"),
    ]
    for name, piece, repeats, quality in cases:
        image = np.tile(piece, repeats)
        out = image.copy()
        memory = peak_megabytes(partial(denoise, image, quality=quality, out=out))
        yield {"input": name, "quality": quality, "MB": round(memory)}
        del image, out


def _corners() -> Iterator[Row]:
    noisy = np.random.default_rng(0).standard_normal((8192, 8192), np.float32) * 5 + 30_000
    out = noisy.copy()
    row = {"MB": round(peak_megabytes(partial(denoise, noisy, out=out)))}
    for (vertical, y), (side, x) in product(
        {"top": 1, "bottom": -1}.items(), {"left": 1, "right": -1}.items()
    ):
        row[f"{vertical} {side}"] = float(
            np.sqrt(np.mean((out[::y, ::x][:512, :512] - 30_000) ** 2))
        )
    yield row
