"""The C++ and CUDA kernels, as torch operators on float32 or float64 tensors."""

from pydenoise.ops import noise_fit  # noqa: F401 (importing registers its operator)
from pydenoise.ops.boltzmann import mean_field
from pydenoise.ops.em import classify, em_step
from pydenoise.ops.median import acwmf
from pydenoise.ops.poisson import ConvergenceError, solve_poisson
from pydenoise.ops.tv import shrink

__all__ = [
    "ConvergenceError",
    "acwmf",
    "classify",
    "em_step",
    "mean_field",
    "shrink",
    "solve_poisson",
]
