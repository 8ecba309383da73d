import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from pydenoise.ops import native, network

settings.register_profile(
    "quick",
    max_examples=15,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

GPUS = ["cuda", "cuda-side-stream"] if torch.cuda.is_available() else []
VECTOR_SETS = [name for name in native.INSTRUCTION_SETS if "amx" not in name]


def _on(name):
    if name == "cuda-side-stream":
        with torch.cuda.stream(torch.cuda.Stream()):
            yield "cuda"
    else:
        yield "cuda" if name == "cuda" else "cpu"


@pytest.fixture(params=["cpu", *GPUS])
def device(request):
    yield from _on(request.param)


@pytest.fixture(params=[*VECTOR_SETS, "emulated", *GPUS])
def backend(request, monkeypatch):
    """Routes the kernels to one back end, and gives the device for their tensors."""
    if request.param == "emulated":
        module = pytest.importorskip("pydenoise._cuda_emulated")
        monkeypatch.setattr(
            native, "operators", lambda like: getattr(module, str(like.dtype).split(".")[1])(0)
        )
    elif request.param in native.INSTRUCTION_SETS:
        monkeypatch.setattr(native, "instruction_set", request.param)
    yield from _on(request.param)


@pytest.fixture(params=[torch.float32, torch.float64], ids=["float32", "float64"])
def put(request, backend):
    """Turns an array into a tensor for each back end and dtype."""
    return lambda array: torch.tensor(np.array(array), dtype=request.param, device=backend)


@pytest.fixture
def in_floats(monkeypatch):
    """For differences so small that the rounding of 16-bit products would hide them."""
    monkeypatch.setattr(network, "FASTEST", {})


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def data():
    if "PYDENOISE_DATA" not in os.environ:
        pytest.skip("PYDENOISE_DATA names no folder of public images")
    return Path(os.environ["PYDENOISE_DATA"])
