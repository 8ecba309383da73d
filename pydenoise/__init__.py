"""Blind denoising of images whose noise is not one neat Gaussian: `denoise(image)`."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
__all__ = ["NoiseModel", "add_noise", "cnn_em", "denoise", "denoise_tv", "estimate_noise", "report"]

if TYPE_CHECKING:
    from pydenoise.figure import report
    from pydenoise.methods.add_noise import add_noise
    from pydenoise.methods.cnn_em import cnn_em
    from pydenoise.methods.denoise import denoise
    from pydenoise.methods.estimate import estimate_noise
    from pydenoise.methods.tv import denoise_tv
    from pydenoise.noise.model import NoiseModel

# Names load on first use, so that `pydenoise --help` does not wait for torch.
_HOMES = {
    "NoiseModel": "noise.model",
    "add_noise": "methods.add_noise",
    "cnn_em": "methods.cnn_em",
    "denoise": "methods.denoise",
    "denoise_tv": "methods.tv",
    "estimate_noise": "methods.estimate",
    "report": "figure",
}
_SUBMODULES = ("dbm", "files", "nn", "ops")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"pydenoise.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return importlib.import_module(f"pydenoise.{name}")
    raise AttributeError(f"module 'pydenoise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_SUBMODULES})
