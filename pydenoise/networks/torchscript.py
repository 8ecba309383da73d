"""TorchScript files, with the versions of torch that still have them."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn


def save(module: nn.Module, path: str | os.PathLike[str]) -> None:
    with _deprecated("export to a .pt2 file"):
        torch.jit.save(torch.jit.script(module), path)


def load(path: str | os.PathLike[str], device: torch.device) -> nn.Module:
    with _deprecated("pass the prior as a callable"):
        try:
            return torch.jit.load(path, device).eval()
        except RuntimeError as error:
            raise ValueError(f"{path} is not a TorchScript file") from error


@contextmanager
def _deprecated(alternative: str) -> Iterator[None]:
    if not hasattr(torch.jit, "load"):
        raise RuntimeError(
            f"torch {torch.__version__} has no TorchScript: {alternative}, or use torch 2.13"
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.*")  # the user asked for it by name
        yield
