import itertools

import pytest
import torch

from pydenoise import ops
from tests.kernels import reference
from tests.kernels.reference import assert_close


def machine(rng, sizes):
    weights = [rng.normal(size=pair) / pair[0] ** 0.5 for pair in itertools.pairwise(sizes)]
    return weights, [rng.normal(size=size) for size in sizes[1:]]


@pytest.mark.parametrize("samples", [0, 1, 3, 7, 45, 301, 1100])
@pytest.mark.parametrize("sizes", [(1, 1), (5, 3, 2), (131, 150, 32, 17, 9)])
@pytest.mark.parametrize("sweeps", [0, 3])
def test_sweeps(put, rng, samples, sizes, sweeps):
    visible, (weights, biases) = rng.random((samples, sizes[0])), machine(rng, sizes)
    found = ops.mean_field(
        put(visible), [*map(put, weights)], [*map(put, biases)], sweeps=sweeps, tol=0
    )
    expected = reference.mean_field(visible, weights, biases, sweeps)
    for mine, theirs in zip(found, expected, strict=True):
        assert_close(mine, theirs)


@pytest.mark.parametrize("samples", [1, 20])
def test_stops_at_the_fixed_point(put, rng, samples):
    visible, (weights, biases) = rng.random((samples, 9)), machine(rng, (9, 20, 6))
    found = ops.mean_field(put(visible), [*map(put, weights)], [*map(put, biases)], sweeps=10**9)
    assert_close(found[0].float(), reference.mean_field(visible, weights, biases, 99)[0])


def test_names_the_layer_that_does_not_fit():
    with pytest.raises(ValueError, match="layer 1"):
        ops.mean_field(torch.ones(2), [torch.ones(2, 3)] * 2, [torch.ones(3)] * 2, sweeps=1)
