from functools import partial

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from pydenoise import ops


def samples(device):
    def random(*shape):
        return torch.rand(shape, device=device) + 0.1

    image, mixture = random(2, 9, 40).mT, (random(2, 3), random(2, 3))
    return {
        "solve_poisson": (image.clone().requires_grad_(), 2.0, random(2, 40, 9), 1e-5, None),
        "shrink": (image.clone().requires_grad_(), 0.5),
        "split_bregman": (image, None, image, image, 0.1, 1.0, 0.0, 3),
        "em_steps": (image, *mixture, 2),
        "classify": (image, *mixture),
        "fit_noise": (image, image, image, image, image, 2),
        "precision": (image, *mixture),
        "acwmf": (image, random(2, 4), 0.2),
        "mean_field": (image, [random(9, 5), random(5, 3)], [random(5), random(3)], 2, 0.0),
    }


@pytest.mark.parametrize("name", samples("cpu"))
def test_opcheck(device, name):
    results = torch.library.opcheck(getattr(torch.ops.pydenoise, name), samples(device)[name])
    assert set(results.values()) == {"SUCCESS"}


def test_an_operator_with_no_gradient_says_so():
    residual = torch.randn(9, requires_grad=True)
    with pytest.raises(NotImplementedError, match="no gradient"):
        ops.em_step(residual, torch.ones(1), torch.ones(1))[1].sum().backward()


def test_transforms_and_tracers_see_the_operators():
    g = torch.randn(3, 2, 4, 5)
    shrink = partial(ops.shrink, threshold=0.5)
    assert torch.equal(torch.vmap(shrink)(g), shrink(g))
    assert torch.equal(make_fx(lambda x: shrink(x))(g)(2 * g), shrink(2 * g))


def test_sums_do_not_depend_on_the_threads(threads):
    a, mixture = torch.rand(300, 301), torch.tensor([0.4, 0.6])

    def results(count):
        threads(count)
        return ops.solve_poisson(a, 9.0, a * a, tol=1e-4), ops.em_step(a, mixture, mixture)[1]

    for count in (2, 3):
        assert all(map(torch.equal, results(1), results(count)))
