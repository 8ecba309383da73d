"""The bridge from tensors to the compiled kernels."""

import ctypes
import functools
import importlib
import math
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NoReturn, cast

import numpy as np
import torch
from torch import Tensor

_cpu = importlib.import_module("pydenoise._cpu")
INSTRUCTION_SETS: list[str] = _cpu.instruction_sets()
if "avx512" in INSTRUCTION_SETS and torch.cpu._init_amx():  # Linux has to be asked for it
    INSTRUCTION_SETS.insert(0, "avx512+amx")
instruction_set = os.environ.get("PYDENOISE_ISA", INSTRUCTION_SETS[0])

# Loops run on torch's own threads: a second OpenMP runtime would fight them for the cores.
_torch_cpu = ctypes.CDLL(str(next(Path(torch.__file__).parent.glob("lib/libtorch_cpu.*"))))
_parallel_for = ctypes.cast(_torch_cpu.torch_parallel_for, ctypes.c_void_p).value

_DTYPES = {torch.float32: "float32", torch.float64: "float64"}
_KEPT_SCRATCH_BYTES = 1 << 27
_HUGE_PAGE = 1 << 21
_thread = threading.local()


def check(**tensors: Tensor | None) -> None:
    """Require one device, and one dtype that the kernels have."""
    given = {name: tensor for name, tensor in tensors.items() if tensor is not None}
    first_name, first = next(iter(given.items()))
    for name, tensor in given.items():
        if not isinstance(tensor, Tensor) or tensor.dtype not in _DTYPES:
            found = tensor.dtype if isinstance(tensor, Tensor) else type(tensor).__name__
            raise TypeError(f"{name} must be a float32 or float64 tensor, not {found}")
        if (tensor.dtype, tensor.device) != (first.dtype, first.device):
            raise TypeError(
                f"{name} is {tensor.dtype} on {tensor.device}, "
                f"but {first_name} is {first.dtype} on {first.device}"
            )


def _cuda_module() -> Any:
    try:
        return importlib.import_module("pydenoise._cuda")
    except ModuleNotFoundError:
        raise RuntimeError(
            "pydenoise was built without CUDA: put nvcc on PATH, then run "
            "`pip install --force-reinstall --no-deps .` in its source folder"
        ) from None


def operators(like: Tensor) -> Any:
    """The kernels for this tensor's device and dtype."""
    if like.is_cuda:
        stream = torch.cuda.current_stream(like.device).cuda_stream
        return getattr(_cuda_module(), _DTYPES[like.dtype])(stream)
    if not like.is_cpu:
        raise ValueError(f"pydenoise runs on cpu and cuda devices, not {like.device.type}")
    return _cpu_operators(like.dtype, torch.get_num_threads(), instruction_set)


@functools.cache
def _cpu_operators(dtype: torch.dtype, threads: int, instructions: str) -> Any:
    return getattr(_cpu, _DTYPES[dtype])(threads, _parallel_for, instructions.removesuffix("+amx"))


def call(name: str, *arguments: Any, scratch: bool = False) -> None:
    """Run a kernel. Tensors go as addresses, so those that it writes must be contiguous."""
    dense, wire = [], []
    for argument in arguments:
        if isinstance(argument, Tensor):
            dense.append(argument.contiguous())
            argument = dense[-1].data_ptr()
        wire.append(0 if argument is None else argument)
    like = dense[0]
    kernel = getattr(operators(like), name)
    if scratch:
        memory = _scratch(kernel(*wire, 0), like)
        wire.append(memory.data_ptr())
    with torch.cuda.device(like.device) if like.is_cuda else nullcontext():
        kernel(*wire)


def _scratch(size: int, like: Tensor) -> Tensor:
    """Each thread keeps its CPU memory: faulting in fresh pages costs more than most kernels."""
    if like.is_cuda or size > _KEPT_SCRATCH_BYTES:
        return empty(like, [size + 1], torch.uint8)
    if not hasattr(_thread, "scratch") or _thread.scratch.numel() <= size:
        _thread.scratch = empty(like, [size + 1], torch.uint8)
    return _thread.scratch


def release_scratch() -> None:
    """Free the memory that this thread keeps between calls."""
    vars(_thread).clear()


def can_bypass_torch(*tensors: Tensor) -> bool:
    """Whether nothing needs to see these tensors' operations: no autograd and no tracer."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing():
        return False
    return not (torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors))


def is_recorded(tensor: Tensor) -> bool:
    """Whether a CUDA graph is being recorded, so that no value can be looked at."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def maybe(mask: Tensor) -> bool:
    """Whether any element is set. While a CUDA graph is recorded, it has to assume so."""
    return is_recorded(mask) or bool(mask.any())


def planes(image: Tensor) -> tuple[int, int, int]:
    """The kernels' view of a tensor (..., H, W)."""
    return image.shape[:-2].numel(), image.shape[-2], image.shape[-1]


def empty(
    like: Tensor, shape: Sequence[int] | None = None, dtype: torch.dtype | None = None
) -> Tensor:
    """A contiguous tensor. NumPy makes the large ones, because it asks for huge pages."""
    shape, dtype = like.shape if shape is None else shape, dtype or like.dtype
    size = math.prod(shape) * dtype.itemsize
    if type(like) is not Tensor or not like.is_cpu or size < 2 * _HUGE_PAGE:
        return like.new_empty(shape, dtype=dtype)
    memory = np.empty(size + 2 * _HUGE_PAGE, np.uint8)  # ragged ends would get small pages
    aligned = memory[-memory.ctypes.data % _HUGE_PAGE :][:size]
    return torch.frombuffer(aligned, dtype=dtype).view(shape).detach()


def operator[Function: Callable[..., Any]](
    fake: Callable[..., Any], backward: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Register a function as torch.ops.pydenoise.<name>.

    `fake` allocates its outputs. `backward(inputs, output, *gradients)` gives its gradients;
    without one, differentiating it raises.
    """

    def register(function: Function) -> Function:
        short = function.__name__.lstrip("_")
        name = f"pydenoise::{short}"

        def refuse(*_: Any) -> NoReturn:
            raise NotImplementedError(f"pydenoise.ops: {short} has no gradient")

        def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
            if backward is not None:
                values = (*inputs, output)
                ctx.save_for_backward(*(v if isinstance(v, Tensor) else None for v in values))
                ctx.others = [None if isinstance(v, Tensor) else v for v in values]

        def differentiate(ctx: Any, *gradients: Tensor) -> Any:
            pairs = zip(ctx.saved_tensors, ctx.others, strict=True)
            *inputs, output = (other if saved is None else saved for saved, other in pairs)
            return cast(Callable[..., Any], backward)(inputs, output, *gradients)

        torch.library.define(name, torch.library.infer_schema(function, mutates_args=()))
        torch.library.impl(name, ("cpu", "cuda"), function)
        torch.library.register_fake(name, fake)
        torch.library.register_autograd(
            name, differentiate if backward else refuse, setup_context=remember
        )
        dispatched = getattr(torch.ops.pydenoise, short).default

        def run(*arguments: Any) -> Any:
            """Skip torch's dispatcher where it has no job: it is slower than a small kernel."""
            unseen = can_bypass_torch() and not torch.overrides.has_torch_function(arguments)
            direct = unseen and all(map(_is_plain, arguments))
            return function(*arguments) if direct else dispatched(*arguments)

        return cast(Function, run)

    return register


def _is_plain(value: Any) -> bool:
    if type(value) is not Tensor:
        return value is None or type(value) in (int, float)
    return value.is_cpu and not value.requires_grad and torch.func.debug_unwrap(value) is value
