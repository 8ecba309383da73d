"""Working memory beyond the input and the output."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import data
from bench.measure import Row, peak_megabytes
from pydenoise import denoise


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    yield "Memory beyond input and output", _cases()


def _cases() -> Iterator[Row]:
    frame = data.photograph(2000, 2000)[1]
    denoise(frame[:64, :64])
    cases = {
        "100 megapixels, float32": lambda: np.tile(frame, (5, 5)),
        "24 megapixels, RGB uint8": lambda: np.tile(
            np.dstack([frame, frame + 0.5, frame * 0.9]).astype(np.uint8), (2, 3, 1)
        ),
        "4 GB stack, 128 × 2000×2000 float64": lambda: np.tile(frame.astype(float), (128, 1, 1)),
    }
    for name, make in cases.items():
        image = make()
        out = image.copy()
        memory = peak_megabytes(partial(denoise, image, out=out))
        yield {"input": name, "MB": round(memory)}
        del image, out
