"""Each kernel beside its peer at equal accuracy, and beside what the machine can do."""

import math
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.ndimage import median_filter
from skimage.restoration import denoise_tv_bregman, denoise_tv_chambolle
from sklearn.mixture import GaussianMixture
from torch import Tensor

from bench import data, peers
from bench.measure import Job, Row, milliseconds
from pydenoise import denoise_tv, ops
from pydenoise.networks import weights
from pydenoise.ops.network import Products, fastest_products
from pydenoise.ops.poisson import solve_and_count


def run(args: Namespace) -> Iterator[tuple[str, Any]]:
    torch.manual_seed(0)
    yield f"Kernels at {args.size}×{args.size}, float32", _beside_peers(args.size)
    yield "Iterations of `solve_poisson`, to 1e-6 in float64", _iterations()
    yield "Shares of the machine's measured limit", _limits()


def compare(name: str, ours: Job, peer: str, theirs: Job) -> Row:
    mine, other = milliseconds(ours, theirs)
    return {"kernel": name, "ms": mine, "peer": peer, "peer's ms": other, "speed-up": other / mine}


def system(side: int, device: str = "cpu") -> tuple[Tensor, Tensor]:
    """Weights of two noise classes, as CNN-EM makes them, and a right-hand side."""
    a = torch.where(torch.rand(side, side, device=device) < 0.7, 1.0, 0.04)
    return a, a * torch.tensor(data.photograph(side, side)[1], device=device)


def _beside_peers(side: int) -> Iterator[Row]:
    clean, noisy = data.photograph(side, side)
    image, residual = torch.tensor(noisy), torch.tensor(data.mixed(0 * clean, (10, 50), 0.7))
    a, rhs = system(side)
    for lam in (1, 100):
        solve = partial(ops.solve_poisson, a, lam, rhs, tol=1e-4)
        yield compare(
            f"`solve_poisson`, λ = {lam}",
            solve,
            "torch CG",
            partial(peers.conjugate_gradients, a, lam, rhs, 1e-4),
        )

    mixture = torch.tensor([0.5, 0.5]), torch.tensor([50.0, 500])
    torch.testing.assert_close(
        ops.em_step(residual, *mixture), peers.em_step(residual, *mixture), rtol=1e-3, atol=0
    )
    yield compare(
        "`em_step`",
        partial(ops.em_step, residual, *mixture),
        "torch",
        partial(peers.em_step, residual, *mixture),
    )
    start = {
        "means_init": [[0], [0]],
        "precisions_init": [[1 / 50], [1 / 500]],
        "weights_init": [0.5, 0.5],
    }
    theirs = GaussianMixture(2, covariance_type="diag", init_params="random_from_data", **start)
    fit = partial(theirs.fit, residual.view(-1, 1).numpy())
    steps = fit().n_iter_
    yield compare(
        f"a whole fit, {steps} steps",
        partial(ops.em_step, residual, *mixture, steps=steps),
        "scikit-learn",
        fit,
    )

    g = torch.randn(2, side, side)
    yield compare("`shrink`", partial(ops.shrink, g, 1), "torch", partial(peers.shrink, g, 1))
    yield compare(
        "`acwmf`", partial(ops.acwmf, image), "SciPy 3×3 median", partial(median_filter, noisy, 3)
    )
    yield compare("`denoise_tv`", partial(denoise_tv, noisy, 25), *_fastest_tv(noisy, 25))

    sizes = (784, 1000, 500, 250)
    machine = (
        [0.05 * torch.randn(sizes[i : i + 2]) for i in range(3)],
        [torch.randn(n) for n in sizes[1:]],
    )
    for batch in (1, 64, 10_000):
        visible = torch.rand(batch, 784)
        ours = partial(ops.mean_field, visible, *machine, sweeps=10, tol=0)
        yield compare(
            f"`mean_field`, 10 sweeps, batch {batch:,}",
            ours,
            "torch",
            partial(peers.mean_field, visible, *machine, 10),
        )


def _fastest_tv(f: np.ndarray, weight: float) -> tuple[str, Job]:
    """scikit-image's faster solver, run just until its objective is as low as ours."""

    def objective(v: np.ndarray) -> float:
        down, across = (np.diff(v, axis=a, append=v.take([-1], a)) for a in (0, 1))
        return float(np.sum((v - f) ** 2 / 2 + weight * np.hypot(down, across), dtype=float))

    goal, found = objective(denoise_tv(f, weight)), []
    solvers = {
        "Chambolle": partial(denoise_tv_chambolle, f, weight, eps=0),
        "Bregman": partial(denoise_tv_bregman, f, 1 / weight, eps=0),
    }
    for name, solver in solvers.items():
        jobs = (partial(solver, max_num_iter=round(10 * 1.4**i)) for i in range(12))
        if job := next((job for job in jobs if objective(job()) <= goal), None):
            found.append((milliseconds(job, budget=1)[0], f"scikit-image {name}", job))
    return min(found, key=lambda each: each[0])[1:]


def _iterations() -> Iterator[Row]:
    systems = {side: [x.double() for x in system(side)] for side in (128, 512, 2048)}
    for lam in (1, 100, 10_000):
        counts = {
            f"{side}²": solve_and_count(a, lam, rhs, 1e-6)[1] for side, (a, rhs) in systems.items()
        }
        yield {"λ": lam, **counts}


def _limits() -> Iterator[Row]:
    g = torch.randn(2, 4096, 4096)
    mixture = torch.tensor([0.5, 0.5]), torch.tensor([1.0, 4])
    fresh = lambda: ops.native.empty(g).copy_(g)  # noqa: E731 - the kernels allocate their results too
    streams = {
        "`shrink`": (partial(ops.shrink, g, 1), 1),
        "`em_step`": (partial(ops.em_step, g, *mixture), 0.5),
        "`acwmf`": (partial(ops.acwmf, g), 1),
    }
    for name, (job, traffic) in streams.items():
        copy, time = milliseconds(fresh, job)
        yield {
            "kernel": f"{name}, 2×4096×4096",
            "limit": f"copy, {2 * g.nbytes / copy / 1e6:.0f} GB/s",
            "%": round(100 * traffic * copy / time),
        }

    yield _refiner(torch.float32)
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        yield _refiner(torch.bfloat16)


def _refiner(dtype: torch.dtype) -> Row:
    """Its products, in 32 or 16 bits, beside a wide convolution in torch, at its best."""
    refiner = weights.load(weights.shipped("blind", 1), "blind").refiner
    refiner.exact = dtype == torch.float32
    saving = 4 if refiner.exact or fastest_products() != Products.BFLOAT16 else 1  # Winograd's
    planes, work = torch.randn(1, refiner.head.in_channels // 4, 512, 512), []

    def count(layer: Any, inputs: tuple[Tensor], output: Tensor) -> None:
        pixels = min(math.prod(x.shape[2:]) for x in (inputs[0], output))
        work.append(pixels * layer.weight.numel() / (saving if layer.kernel_size == (3, 3) else 1))

    layers = [layer for layer in refiner.modules() if hasattr(layer, "kernel_size")]
    hooks = [layer.register_forward_hook(count) for layer in layers]
    summary = torch.zeros(1, refiner.condition.in_features, dtype=torch.float64)
    refiner(planes.clone().requires_grad_(), summary)
    for hook in hooks:
        hook.remove()
    image, kernel = (
        torch.randn(shape).to(dtype, memory_format=torch.channels_last)
        for shape in [(1, 256, 128, 128), (256, 256, 3, 3)]
    )
    wide = partial(torch.conv2d, image, kernel, padding=1)
    time, product = milliseconds(partial(refiner, planes, summary), wide)
    peak = 128**2 * kernel.numel() / product
    return {
        "kernel": f"the refiner's {dtype.itemsize * 8}-bit products, 512×512",
        "limit": f"{str(dtype).removeprefix('torch.')} convolution, {peak / 1e6:.0f} GMAC/s",
        "%": round(100 * sum(work) / time / peak),
    }
