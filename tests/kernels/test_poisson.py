import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import ops
from pydenoise.ops.poisson import solve_and_count
from tests.kernels.reference import SHAPES, assert_close, host, relative_residual


@pytest.mark.parametrize("shape", SHAPES)
def test_reaches_the_residual(put, rng, shape):
    a, rhs = put(rng.uniform(0.1, 2, (2, *shape))), put(rng.normal(size=(2, *shape)))
    tol = 1e-5 if a.dtype == torch.float32 else 1e-12
    v = ops.solve_poisson(a, 3.0, rhs, tol=tol)
    assert relative_residual(host(a), 3.0, host(rhs), host(v)) < 1.05 * tol


def hard_weights(kind, side, rng):
    a = 10 ** rng.uniform(-3, 3, (side, side))
    if kind == "holes":
        a[side // 8 : -side // 8, side // 8 : -side // 8] = 0
    if kind == "sparse":
        a *= rng.random(a.shape) < 0.01
    return a


@pytest.mark.parametrize("kind", ["six orders", "holes", "sparse"])
@pytest.mark.parametrize("lam", [1e-3, 1, 1e6])
def test_hard_systems(backend, rng, kind, lam):
    a, rhs = hard_weights(kind, 75, rng), rng.normal(size=(75, 75))
    v = ops.solve_poisson(
        torch.tensor(a, device=backend), lam, torch.tensor(rhs, device=backend), tol=1e-8
    )
    assert relative_residual(a, lam, rhs, host(v)) < 1.05e-8


def test_iterations_do_not_grow_with_the_image(rng):
    def count(side):
        rhs = torch.tensor(rng.normal(size=(side, side)))
        return solve_and_count(torch.full_like(rhs, 1e-6), 1.0, rhs, 1e-6)[1]

    assert count(700) <= count(64) + 3 <= 16


@pytest.mark.parametrize("shape", [(37, 61), (38, 64), (1, 50), (50, 1), (2, 3)])
@pytest.mark.parametrize("lam", [0, 0.2, 4])
def test_relaxation_alone_solves_an_easy_system(put, rng, shape, lam):
    a, rhs = put(rng.uniform(0.7, 1.3, (2, *shape))), put(rng.normal(size=(2, *shape)))
    v, iterations = solve_and_count(a, lam, rhs, 1e-4)
    assert iterations == 1
    assert relative_residual(host(a), lam, host(rhs), host(v)) < 1e-4


def test_multigrid_finishes_where_the_mean_weight_misleads(put, rng):
    a, rhs = put(np.repeat([[2.0, 1e-3]], 40, 1).repeat(50, 0)), put(rng.normal(size=(50, 80)))
    v, iterations = solve_and_count(a, 1.0, rhs, 1e-4)
    assert 1 < iterations < 12
    assert relative_residual(host(a), 1.0, host(rhs), host(v)) < 1.05e-4


def test_warm_start_saves_the_work(put, rng):
    a, rhs = put(rng.uniform(0.1, 2, (40, 50))), put(rng.normal(size=(40, 50)))
    v, cold = solve_and_count(a, 5.0, rhs, 1e-4)
    assert cold > 0 == solve_and_count(a, 5.0, rhs, 1e-4, v)[1]


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_any_units_and_a_zero_plane(put, rng, scale):
    a, rhs = put(rng.uniform(1, 2, (2, 9, 20))), put(rng.normal(size=(2, 9, 20)))
    rhs[1] = 0
    v = ops.solve_poisson(a, 1.0, rhs * scale, tol=1e-6, start=torch.full_like(a, scale))
    assert_close(v.float() / scale, host(ops.solve_poisson(a, 1.0, rhs, tol=1e-6)))
    assert not v[1].any()


def test_raises_when_it_cannot_get_there(put):
    ones = put(np.ones((12, 12)))
    for a, rhs in [(0 * ones, ones), (ones, ones * torch.nan), (ones, ones * torch.inf)]:
        with pytest.raises(ops.ConvergenceError, match="relative residual"):
            ops.solve_poisson(a, 1.0, rhs, tol=1e-4)
    with pytest.raises(ValueError, match="at least 0"):
        ops.solve_poisson(-ones, 1.0, ones, tol=1e-4)


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1e3), st.integers(0, 99))
def test_maximum_principle(height, width, lam, seed):
    rng = np.random.default_rng(seed)
    a, f = torch.tensor(rng.uniform(0.01, 1, (2, height, width)))
    v = ops.solve_poisson(a, lam, a * f, tol=1e-9)
    assert f.min() - 1e-6 <= v.min() and v.max() <= f.max() + 1e-6


def test_gradient(rng):
    a, rhs = (torch.tensor(rng.uniform(0.5, 1, (3, 4)), requires_grad=True) for _ in range(2))
    assert torch.autograd.gradcheck(lambda a, b: ops.solve_poisson(a, 2.0, b, tol=1e-12), (a, rhs))
