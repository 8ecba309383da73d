"""Throughput on a GPU. It needs nothing but torch."""

from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from bench import peers
from bench.measure import Row, milliseconds
from pydenoise import denoise, ops
from pydenoise.ops.poisson import solve_and_count
from pydenoise.ops.tv import split_bregman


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
        (time,) = milliseconds(job)
        yield {"input": name, "ms": time, "Mpx/s": frames * 512**2 / time / 1000}


def _kernels(device: str, side: int) -> Iterator[Row]:
    g, a = torch.randn(2, side, side, device=device), torch.rand(side, side, device=device) + 0.1
    mixture = g.new_tensor([0.5, 0.5]), g.new_tensor([1.0, 4])
    plane = milliseconds(a.clone)[0] / 2  # the time to read or write one
    iterations = solve_and_count(a, 100, g[0], 1e-4)[1]
    # Each with its peer, and the planes that it must read or write.
    jobs = {
        "shrink": (partial(ops.shrink, g, 1), partial(peers.shrink, g, 1), 4),
        "em_step": (partial(ops.em_step, a, *mixture), partial(peers.em_step, a, *mixture), 1),
        "solve_poisson": (
            partial(ops.solve_poisson, a, 100, g[0], tol=1e-4),
            partial(peers.conjugate_gradients, a, 100, g[0], 1e-4),
            36 * iterations,
        ),
        "20 Bregman steps": (
            partial(split_bregman, g[:1], None, a, g[:1], 1, 2, 0, 20),
            None,
            20 * 20,
        ),
    }
    for name, (ours, theirs, planes) in jobs.items():
        (time,) = milliseconds(ours)
        speed_up = theirs and milliseconds(theirs)[0] / time
        yield {
            "kernel": name,
            "ms": time,
            "× torch": speed_up,
            "% of copy bandwidth": round(100 * planes * plane / time),
        }
