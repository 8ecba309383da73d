"""Whole methods beside their peers, at other sizes, and through the command line."""

import subprocess
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import bm3d
import cv2
import numpy as np
import torch
from matplotlib.figure import Figure

from bench import data, peers
from bench.measure import Job, Row, milliseconds, peak_megabytes, psnr
from pydenoise import cli, cnn_em, denoise, denoise_tv, files
from pydenoise.ops import native


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    cv2.setNumThreads(args.threads)
    rows = list(_beside_peers(args))
    _plot(rows, args.out / "quality-and-time.png")
    yield f"{args.batch} × {args.size}×{args.size} {args.dtype}, grey, with mixed noise", rows
    yield "Other inputs to `denoise`", _other_inputs(args.device)
    yield "The command line", _command_line()


def _beside_peers(args: Namespace) -> Iterator[Row]:
    clean, frame = data.photograph(args.size, args.size, args.dtype)
    frames = np.stack([frame] * args.batch)[:, None]
    tensor = torch.tensor(frames, device=args.device)
    noisy = frames if args.device == "cpu" else tensor
    floats, eight_bits = tensor.float(), frames[:, 0].astype(np.uint8)

    def plain_torch() -> Any:
        with patch.object(native, "can_bypass_torch", lambda *_: False):
            return denoise(noisy)

    def avx2_only() -> Any:
        with patch.object(native, "instruction_set", "avx2"):
            return denoise(noisy)

    def nlm(h: float) -> Any:
        return [cv2.fastNlMeansDenoising(x, None, h) for x in eight_bits]

    def block_matching(sigma: float) -> Any:
        profile = bm3d.BM3DProfile()
        profile.num_threads = args.threads
        return [255 * bm3d.bm3d(x / 255, sigma / 255, profile) for x in eight_bits]

    def score(result: Any) -> float:
        return psnr(result.cpu() if isinstance(result, torch.Tensor) else result, clean)

    def tuned(method: Any, settings: list[float]) -> Job:
        """With the setting that does best against the truth."""
        return partial(method, max(settings, key=lambda setting: score(method(setting))))

    jobs: dict[str, Job] = {
        "denoise": lambda: denoise(noisy),
        "denoise, torch in and out": lambda: denoise(tensor),
        "denoise, best": lambda: denoise(noisy, quality="best"),
        "denoise in plain torch": plain_torch,
        "cnn_em": lambda: cnn_em(noisy).image,
        "denoise_tv": tuned(partial(denoise_tv, noisy), [15, 20, 25, 30]),
        "OpenCV non-local means": tuned(nlm, [18, 21, 24, 27, 30, 33]),
        "BM3D": tuned(block_matching, [28, 32, 36]),
        "FFDNet, float32": peers.ffdnet(floats),
    }
    if args.device != "cpu" or torch.ops.mkldnn._is_mkldnn_bf16_supported():
        jobs["FFDNet, bfloat16"] = peers.ffdnet(floats, torch.bfloat16)
    if args.device == "cpu" and native.instruction_set.startswith("avx512"):
        jobs["denoise, held to AVX2"] = avx2_only
    times = milliseconds(*jobs.values())
    for (name, job), time in zip(jobs.items(), times, strict=True):
        results: list[Any] = []
        memory = peak_megabytes(lambda job=job, results=results: results.append(job()))
        quality = None if "FFDNet" in name else score(results[0])
        yield {
            "method": name,
            "dB": quality,
            "ms": time,
            "× denoise": time / times[0],
            "peak MB": round(memory),
        }


def _other_inputs(device: str) -> Iterator[Row]:
    large = data.photograph(4096, 4096)[1]
    square = large[:512, :512].copy()
    inputs = {
        "512×512": square,
        "512×512 colour": np.dstack(
            [data.mixed(data.photograph(512, 512)[0], (10, 50), 0.7, seed) for seed in range(3)]
        ),
        "64×64": large[:64, :64].copy(),
        "333×1001 uint16": (large[:333, :1001] * 200).astype(np.uint16),
        "1,000 frames of 64×64": large.reshape(64, 64, 64, 64)
        .swapaxes(1, 2)
        .reshape(-1, 64, 64)[:1000],
        "4096×4096": large,
    }
    images = [x if device == "cpu" else torch.tensor(x, device=device) for x in inputs.values()]
    times = milliseconds(*(partial(denoise, image) for image in images), budget=2500)
    for (name, image), time in zip(inputs.items(), times, strict=True):
        pixels = image.size / (3 if "colour" in name else 1)
        yield {
            "input": name,
            "ms": time,
            "Mpx/s": pixels / time / 1000,
            "time per pixel": time / pixels / (times[0] / 512**2),
        }


def _command_line() -> Iterator[Row]:
    noisy = data.photograph(512, 512, "uint8")[1]
    clean = files.Picture(denoise(noisy))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for i in range(200):
            files.write(folder / "in" / f"{i}.png", files.Picture(noisy))

        def codecs() -> None:
            files.read(folder / "in" / "0.png")
            files.write(folder / "x.png", clean)

        start = [sys.executable, "-m", "pydenoise"]
        one = [*start, "run", folder / "in" / "0.png", "-o", folder / "x.png", "--overwrite"]
        times = milliseconds(
            lambda: cli.main(["run", f"{folder}/in", "-o", tempfile.mkdtemp(dir=folder)]),
            lambda: denoise(noisy),
            codecs,
            lambda: subprocess.run([*start, "--help"], capture_output=True, check=True),
            lambda: subprocess.run(one, check=True),
        )
    yield {"job": "`run` on 200 PNGs of 512×512, start-up aside", "ms": times[0]}
    yield {"job": "`denoise` on them, one by one", "ms": 200 * times[1]}
    yield {"job": "reading and writing them", "ms": 200 * times[2]}
    yield {"job": "`--help`, from the shell", "ms": times[3]}
    yield {"job": "`run` on one, from the shell", "ms": times[4]}


def _plot(rows: list[Row], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="milliseconds", ylabel="PSNR (dB)")
    for row in rows:
        name, time = row["method"], row["ms"]
        if row["dB"] is None:
            axes.axvline(time, color="0.6", linestyle=":")
            axes.annotate(
                f"{name} (time only)",
                (time, 0.03),
                xycoords=("data", "axes fraction"),
                rotation=90,
                color="0.4",
            )
        elif "torch" not in name and "AVX2" not in name:
            axes.plot(time, row["dB"], "o", color="C0" if name[0].islower() else "C3")
            axes.annotate(name, (time, row["dB"]), (5, 4), textcoords="offset points")
    axes.margins(0.15)
    figure.savefig(path)
