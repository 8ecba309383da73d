import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import ops
from pydenoise.ops.em import precision
from tests.kernels import reference
from tests.kernels.reference import assert_close, host


@pytest.mark.parametrize("components", range(1, 9))
@pytest.mark.parametrize("count", [1, 31, 20011])
def test_step_and_classes(put, rng, components, count):
    residual = rng.standard_t(4, (2, count))
    ratios = rng.dirichlet(np.full(components, 3), 2)
    variances = rng.uniform(0.3, 9, (2, components))
    arguments = put(residual), put(ratios), put(variances)
    found = *ops.em_step(*arguments), ops.classify(*arguments).mT
    for i in range(2):
        expected = reference.em_step(residual[i], ratios[i], variances[i])
        for mine, theirs in zip(found, expected, strict=True):
            assert_close(mine[i], theirs)
        assert_close(precision(*arguments)[i], expected[3] @ (1 / variances[i]))


def test_nan_is_ignored(put, rng):
    residual, mixture = rng.normal(size=99), (put([0.4, 0.6]), put([0.5, 2]))
    with_gaps = ops.em_step(put(np.insert(residual, [0, 50, 99], np.nan)), *mixture)
    for mine, theirs in zip(with_gaps, ops.em_step(put(residual), *mixture), strict=True):
        assert_close(mine, host(theirs))


@pytest.mark.parametrize(
    ("residual", "ratios", "variances"),
    [
        ([0, 0, 0], [0.5, 0.5], [1, 4]),
        ([1e6, -1e12, 0], [0.5, 0.5], [1e-8, 1e-6]),
        ([1, 2, 3], [0, 1], [1, 4]),
        ([1, 2, 3], [0.5, 0.5], [0, 4]),
        ([np.nan], [0.5, 0.5], [1, 4]),
        ([], [0.5, 0.5], [1, 4]),
    ],
)
def test_degenerate_input_stays_finite(put, residual, ratios, variances):
    ratios, variances, likelihood = ops.em_step(put(residual), put(ratios), put(variances), steps=3)
    assert ratios.sum().item() == pytest.approx(1)
    assert (variances > 0).all() and variances.isfinite().all() and likelihood.isfinite()


@given(st.integers(1, 8), st.integers(1, 3000), st.floats(-8, 8), st.integers(0, 99))
def test_likelihood_never_falls(components, count, exponent, seed):
    rng = np.random.default_rng(seed)
    residual = torch.tensor(rng.standard_t(2, count) * 10**exponent)
    ratios = torch.tensor(rng.dirichlet(np.ones(components)))
    variances = torch.tensor(10 ** rng.uniform(-3, 3, components))
    history = []
    for _ in range(15):
        ratios, variances, likelihood = ops.em_step(residual, ratios, variances)
        history.append(likelihood.item())
    assert np.diff(history).min() > -1e-10


def test_errors_name_the_shapes():
    with pytest.raises(ValueError, match="1 to 8"):
        ops.em_step(torch.ones(5), torch.ones(9), torch.ones(9))
    with pytest.raises(ValueError, match=r"\(3, 5\)"):
        ops.em_step(torch.ones(3, 5), torch.ones(2, 2), torch.ones(2, 2))
    with pytest.raises(TypeError, match="float16"):
        ops.em_step(torch.ones(5).half(), torch.ones(2), torch.ones(2))
