"""Throughput on a GPU. It needs nothing but torch."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from bench import peers
from bench.measure import Job, Row, milliseconds
from pydenoise import denoise, ops
from pydenoise.ops.poisson import solve_and_count
from pydenoise.ops.tv import split_bregman

REPEATS = 20
BUDGET = 300  # ms for each job


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    yield "`denoise`", _denoise(args.device)
    yield "Kernels at 4096×4096", _kernels(args.device, 4096)


def _denoise(device: str) -> Iterator[Row]:
    batch = torch.randn(64, 1, 512, 512, device=device)
    jobs = {
        "64 × 512×512": (partial(denoise, batch), 64),
        "512×512": (partial(denoise, batch[0]), 1),
    }
    denoise(batch[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        denoise(batch[0])
    for name, (job, frames) in (jobs | {"512×512 from a graph": (graph.replay, 1)}).items():
        (time,) = milliseconds(job, budget=BUDGET)
        yield {"input": name, "ms": time, "Mpx/s": frames * 512**2 / time / 1000}


def _kernels(device: str, side: int) -> Iterator[Row]:
    g, a = torch.randn(2, side, side, device=device), torch.rand(side, side, device=device) + 0.1
    mixture = g.new_tensor([0.5, 0.5]), g.new_tensor([1.0, 4])
    large = g.repeat(4, 1, 1)  # far more than the cache holds
    plane = (
        milliseconds(_repeated(large.clone), budget=BUDGET)[0] / REPEATS / 16
    )  # to read or write one
    iterations = solve_and_count(a, 100, g[0], 1e-4)[1]
    # Each with its peer, its count of sweeps, and the planes that a sweep must read or write.
    jobs = {
        "`shrink`": (_repeated(ops.shrink, g, 1), _repeated(peers.shrink, g, 1), REPEATS, 4),
        "`em_step`": (
            partial(ops.em_step, a, *mixture, steps=REPEATS),
            _repeated(peers.em_step, a, *mixture),
            REPEATS,
            1,
        ),
        "an iteration of `solve_poisson`, λ = 100": (
            partial(ops.solve_poisson, a, 100, g[0], tol=1e-4),
            partial(peers.conjugate_gradients, a, 100, g[0], 1e-4),
            iterations,
            36,
        ),
        "a Bregman step": (
            partial(split_bregman, g[:1], None, a, g[:1], 1, 2, 0, REPEATS),
            None,
            REPEATS,
            20,
        ),
    }
    for name, (ours, theirs, sweeps, planes) in jobs.items():
        (time,) = milliseconds(ours, budget=BUDGET)
        yield {
            "kernel": name,
            "ms": time / sweeps,
            "× torch": theirs and milliseconds(theirs, budget=BUDGET)[0] / time,
            "% of copy bandwidth": round(100 * sweeps * planes * plane / time),
        }


def _repeated(function: Callable[..., object], *arguments: Any) -> Job:
    """One launch is too short to time from the host."""

    def job() -> None:
        for _ in range(REPEATS):
            function(*arguments)

    return job
