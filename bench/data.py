"""Test images, and the figures that the CNN-EM paper gives for its "Proposed" method."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import skimage.data
from PIL import Image

from pydenoise import add_noise

MIXTURES = [(sigmas, r) for sigmas in ((5, 30), (10, 50), (15, 75)) for r in (0.3, 0.5, 0.7)]
IMPULSES = [(sigma, share) for sigma in (5, 10, 15) for share in (0.1, 0.2, 0.3)]
SET12 = {"House": "02", "Peppers": "03", "Lena": "08", "Barbara": "09", "Boat": "10"}
TABLE_II = {
    "Lena": [32.88, 34.18, 35.55, 30.86, 32.12, 33.50, 29.04, 30.36, 32.12],
    "Barbara": [29.76, 31.35, 32.87, 27.67, 28.88, 30.69, 25.23, 26.68, 28.94],
    "Boat": [29.99, 31.66, 33.14, 28.29, 29.43, 30.92, 26.34, 27.65, 29.39],
    "House": [33.59, 34.80, 36.32, 31.56, 32.86, 34.10, 29.68, 30.99, 32.77],
    "Peppers": [31.18, 32.42, 33.89, 28.79, 30.10, 31.69, 26.91, 28.22, 30.00],
}
TABLE_III = [29.60, 30.73, 32.20, 27.46, 28.42, 29.81, 25.74, 26.85, 28.27]
TABLE_IV = [30.54, 28.75, 26.62, 30.89, 28.80, 25.88, 29.66, 27.27, 24.62]


class Cell(NamedTuple):
    name: str
    setting: str
    clean: np.ndarray
    noisy: np.ndarray
    paper: float


def read(path: Path, mode: str = "L") -> np.ndarray:
    return np.asarray(Image.open(path).convert(mode), np.float32)


def named(data: Path, name: str) -> np.ndarray:
    return read(data / "test" / "set12" / f"{SET12[name]}.png")


def mixed(
    clean: np.ndarray, sigmas: tuple[float, float], ratio: float, seed: int = 0
) -> np.ndarray:
    return add_noise(clean, sigmas, ratios=[ratio, 1 - ratio], seed=seed)


def table_ii(data: Path) -> Iterator[Cell]:
    for row, (name, figures) in enumerate(TABLE_II.items()):
        clean = named(data, name)
        for column, ((sigmas, ratio), paper) in enumerate(zip(MIXTURES, figures, strict=True)):
            setting = f"{sigmas[0]}/{sigmas[1]}, {ratio}"
            yield Cell(name, setting, clean, mixed(clean, sigmas, ratio, 9 * row + column), paper)


def table_iv(data: Path) -> Iterator[Cell]:
    clean = named(data, "Barbara")
    for seed, ((sigma, share), paper) in enumerate(zip(IMPULSES, TABLE_IV, strict=True)):
        noisy = add_noise(clean, sigma, impulses=share, limits=(0, 255), seed=seed)
        yield Cell("Barbara", f"σ {sigma}, {share}", clean, noisy, paper)


def photograph(height: int, width: int, dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
    """scikit-image's camera, repeated to this size, and a copy with clipped mixed noise."""
    clean = np.pad(skimage.data.camera(), (0, max(height, width)), "symmetric")[:height, :width]
    return clean, add_noise(clean, [10, 50], ratios=[0.7, 0.3], clip=True, dtype=dtype, seed=0)
