"""Blind PSNR on public test sets, with default settings."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench import data
from bench.measure import Row, psnr
from pydenoise import add_noise, denoise, estimate_noise

QUALITIES = ("fast", "best")
Pair = tuple[np.ndarray, np.ndarray]


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    second, fourth = (list(table(args.data)) for table in (data.table_ii, data.table_iv))
    scores = [_scores((cell.clean, cell.noisy) for cell in cells) for cells in (second, fourth)]
    yield "Table II: fast / best / the paper, by σ₁/σ₂ and r₁", _grid(second, scores[0])
    yield (
        "Table IV: fast / best / the paper, by σ and the share of impulses",
        _grid(fourth, scores[1]),
    )
    yield "Means", _means(args.data, scores)
    yield (
        "`estimate_noise` on Table II: cells with each σ within 15% and the ratio within 0.05",
        _estimates(second),
    )


def _scores(pairs: Iterable[Pair]) -> np.ndarray:
    return np.array(
        [[psnr(denoise(noisy, quality=q), clean) for q in QUALITIES] for clean, noisy in pairs]
    )


def _grid(cells: list[data.Cell], scores: np.ndarray) -> Iterator[Row]:
    rows: dict[str, Row] = defaultdict(dict)
    for cell, (fast, best) in zip(cells, scores, strict=True):
        rows[cell.setting] |= {
            "noise": cell.setting,
            cell.name: f"{fast:.2f} / {best:.2f} / {cell.paper:.2f}",
        }
    yield from rows.values()


def _means(folder: Path, tables: list[np.ndarray]) -> Iterator[Row]:
    def row(name: str, scores: np.ndarray, reference: str) -> Row:
        return {
            "set": name,
            **dict(zip(QUALITIES, scores.mean(0).tolist(), strict=True)),
            "reference": reference,
        }

    def gaussian(images: Iterable[np.ndarray], sigma: float) -> np.ndarray:
        return _scores((x, add_noise(x, sigma, seed=i)) for i, x in enumerate(images))

    def real(name: str, mode: str) -> np.ndarray:
        paths = sorted((folder / "real" / name / "gt").glob("*.png"))
        return _scores(
            (data.read(p, mode), data.read(p.parent.parent / "noisy" / p.name, mode)) for p in paths
        )

    papers = np.ravel(list(data.TABLE_II.values()))
    above = (tables[0] > papers[:, None]).sum(0)
    yield row(
        "Table II, over the paper",
        tables[0] - papers[:, None],
        f"cells above it: {above[0]} and {above[1]} of 45",
    )
    yield row("Table IV, over the paper", tables[1] - np.mean(data.TABLE_IV), "")
    bsds = folder / "test" / "bsds100"
    greys = [data.read(path) for path in sorted(bsds.glob("*.jpg"))]
    # Each image gets a third of the nine settings, in turn.
    settings = [(i, (i + 3 * k) % 9) for i in range(len(greys)) for k in range(3)]
    third = _scores(
        (greys[i], data.mixed(greys[i], *data.MIXTURES[s], seed=i)) for i, s in settings
    )
    third -= np.array([[data.TABLE_III[s]] for _, s in settings])
    yield row("Table III (100 BSDS images), over the paper", third, "")
    set12 = [data.read(path) for path in sorted((folder / "test" / "set12").glob("*.png"))]
    yield row("Set12, σ = 25", gaussian(set12, 25), "told σ: BM3D 29.97, FFDNet 30.43")
    names = (bsds / "cbsd68_ids.txt").read_text().split()
    colour = gaussian((data.read(bsds / f"{name}.jpg", "RGB") for name in names), 25)
    yield row("CBSD68, σ = 25", colour, "told σ: BM3D 30.71, FFDNet 31.21")
    yield row(
        "FMD micrographs", real("fmd", "L"), "noisy 27.11; FFDNet, σ tuned on the truth, 34.11"
    )
    yield row(
        "CC15 photographs", real("cc15", "RGB"), "noisy 33.41; FFDNet, σ tuned on the truth, 37.91"
    )
    for name, images in ("Set12", set12), ("BSDS", greys):
        clean = gaussian(images, 0).clip(max=60)
        kept = " and ".join(map(str, (clean >= 45).sum(0)))
        yield row(
            f"{name}, clean, against itself", clean, f"at 45 or more: {kept} of {len(images)}"
        )


def _estimates(cells: list[data.Cell]) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    for cell, (sigmas, ratio) in zip(cells, data.MIXTURES * 5, strict=True):
        noise = estimate_noise(cell.noisy)
        errors = np.abs(noise.sigmas / sigmas - 1).max(), abs(noise.ratios[0] - ratio)
        row = rows.setdefault(
            cell.name, {"image": cell.name, "of 9": 0, "worst σ, %": 0, "worst ratio": 0.0}
        )
        row["of 9"] += int(errors[0] <= 0.15 and errors[1] <= 0.05)
        row["worst σ, %"] = max(row["worst σ, %"], round(100 * errors[0]))
        row["worst ratio"] = max(row["worst ratio"], float(errors[1]))
    yield from rows.values()
