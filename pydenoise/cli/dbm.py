"""`pydenoise dbm fit` and `pydenoise dbm apply`."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pydenoise import files
from pydenoise.cli import methods, one_line, paths
from pydenoise.dbm import DBMDenoiser


def fit(args: Namespace) -> None:
    paths.refuse_existing(args.output, args.overwrite)
    options = {name: getattr(args, name) for name in ("method", "threshold", "epochs", "seed")}
    denoiser, device = DBMDenoiser(args.layers, **options), methods.device(args.device)
    clean, names = _read(args.clean)
    if args.noisy is not None:
        noisy, others = _read(args.noisy)
        if names and others and names != others:
            raise ValueError(f"{min(set(names) ^ set(others))} has no partner in the other folder")
    elif args.variance >= 0:
        noise = np.random.default_rng(args.seed).normal(0, args.variance**0.5, clean.shape)
        noisy = np.clip(clean / (255 if clean.dtype == np.uint8 else 1) + noise, 0, 1)
    else:
        raise ValueError(f"--variance must be at least 0, not {args.variance}")
    denoiser.fit(torch.tensor(clean, device=device), noisy, progress=True).save(args.output)


def apply(args: Namespace) -> None:
    denoiser, device = DBMDenoiser.load(args.model), methods.device(args.device)

    def method(picture: files.Picture, values: np.ndarray, invalid: Any, out: np.ndarray) -> None:
        images = torch.tensor(_images(picture, values), device=device)
        clean = denoiser.transform(images).numpy(force=True).reshape(*values.shape[:2], -1)
        clean = clean if clean.dtype == np.uint8 else clean * _peak(picture)
        out[...] = (clean if out.dtype.kind == "f" else clean.round()).reshape(*out.shape[:-1], -1)

    pairs = paths.pair_up([args.noisy], args.output)
    for _, target in pairs:
        paths.refuse_existing(target, args.overwrite)
    for source, target in pairs:
        try:
            files.transform(source, target, files.Process(method))
        except Exception as error:
            raise ValueError(f"{source}: {one_line(error)}") from error


def _read(path: Path) -> tuple[np.ndarray, list[str]]:
    """The images (N, H, W), and for a folder their names."""
    sources, stacks = files.images_in(path) if path.is_dir() else [path], []
    for source in sources:
        try:
            picture = files.read(source)
            stacks.append(_images(picture, picture.physical()[0]))
            if stacks[-1].shape[1:] != stacks[0].shape[1:]:
                raise ValueError(f"its size is {stacks[-1].shape[1:]}, not {stacks[0].shape[1:]}")
        except Exception as error:
            raise ValueError(f"{source}: {one_line(error)}") from error
    if len({stack.dtype for stack in stacks}) > 1:
        stacks = [stack / 255 if stack.dtype == np.uint8 else stack for stack in stacks]
    names = [str(s.relative_to(path).with_suffix("")) for s in sources] if path.is_dir() else []
    return np.concatenate(stacks), names


def _peak(picture: files.Picture) -> int:
    """The value of white."""
    dtype = picture.pixels.dtype
    return 2 ** (picture.bits or 8 * dtype.itemsize) - 1 if dtype.name in ("uint8", "uint16") else 1


def _images(picture: files.Picture, values: np.ndarray) -> np.ndarray:
    if values.ndim == 3 and picture.channel_axis == 2 and values.shape[2] <= 3:
        if (values != values[..., :1]).any():
            raise ValueError("it is in colour, and a DBM takes grey images")
        values = values[..., 0]
    images = values.reshape(-1, *values.shape[-2:])
    is_plain = _peak(picture) in (1, 255) and picture.pixels.dtype != bool
    return images if is_plain else images / _peak(picture)
