import functools

import numpy as np
import pytest
import torch

from pydenoise import ops
from pydenoise.ops.tv import split_bregman
from tests.kernels import reference
from tests.kernels.reference import SHAPES, assert_close, host


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("depth", [1, 2, 6])
def test_shrink(put, rng, shape, depth):
    g = rng.normal(size=(2, depth, *shape))
    length = np.linalg.norm(g, axis=1, keepdims=True)
    assert_close(ops.shrink(put(g), 0.9), g / length * np.maximum(length - 0.9, 0))


def test_shrink_at_the_extremes(put):
    g = put([[[0, 3e-30, 3e30]], [[0, 4e-30, 4e30]]])
    assert torch.equal(ops.shrink(g, 0), g)
    np.testing.assert_allclose(host(ops.shrink(g, 1e-30))[1, 0], [0, 3.2e-30, 4e30], rtol=1e-5)
    np.testing.assert_allclose(host(ops.shrink(g, 1e30))[1, 0], [0, 0, 3.2e30], rtol=1e-5)


def test_shrink_gradient(rng):
    g = torch.tensor(rng.normal(size=(2, 3, 4)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda g: ops.shrink(g, 0.9), g)


@functools.cache
def problem(shape, hole):
    rng = np.random.default_rng(0)
    f = (np.arange(shape[2]) > shape[2] / 2) + 0.3 * rng.normal(size=shape)
    a = rng.uniform(0.5, 2, shape)
    a[:, 3 : 3 + hole, 3 : 3 + hole] = 0
    return f, a, reference.tv_objective(reference.tv_minimiser(f, a, 0.4), f, a, 0.4)


@pytest.mark.parametrize(
    ("shape", "hole"), [((1, 1, 30), 0), ((1, 30, 1), 0), ((3, 13, 21), 0), ((1, 19, 41), 9)]
)
def test_split_bregman_finds_the_minimum(put, shape, hole):
    f, a, best = problem(shape, hole)
    v, _, iterations = split_bregman(put(f), None, put(a), put(f), 0.4, 4.0, 3e-5, 3000)
    assert iterations < 3000
    assert reference.tv_objective(host(v), f, a, 0.4) == pytest.approx(best, rel=1e-4)


def test_split_bregman_resumes_from_its_state(put):
    f, a = map(put, problem((3, 13, 21), 0)[:2])
    v, state, _ = split_bregman(f, None, a, f, 0.4, 4.0, 0, 3)
    resumed = split_bregman(v, state, a, f, 0.4, 4.0, 0, 4)[0]
    assert torch.equal(resumed, split_bregman(f, None, a, f, 0.4, 4.0, 0, 7)[0])
