import numpy as np
import pytest
import torch

from pydenoise import ops
from tests.kernels import reference
from tests.kernels.reference import SHAPES, host


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("salt_pepper", "deltas"), [(False, (40, 25, 10, 5)), (True, (55, 40, 25, 15))]
)
def test_matches_the_definition(put, rng, shape, salt_pepper, deltas):
    image = np.where(
        rng.random((2, *shape)) < 0.3, rng.uniform(0, 255, shape), rng.normal(99, 15, shape)
    ).round()
    filtered, mask = ops.acwmf(put(image), salt_pepper=salt_pepper, s=0.25, span=255)
    for i in range(2):
        expected = reference.acwmf(image[i], deltas, 0.25)
        np.testing.assert_array_equal(host(filtered[i]), expected[0])
        np.testing.assert_array_equal(host(mask[i]), expected[1])


def test_thresholds_follow_the_units(rng):
    image = torch.tensor(rng.random((40, 40)))
    assert torch.equal(ops.acwmf(image)[1], ops.acwmf(image * 4096 - 1024)[1])
