"""Tiny machines, against exact enumeration."""

import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise.dbm import DBM, RBM

SIZES = (3, 3, 2, 2)


def randomised(machine, seed=0, scale=1.0):
    dice = torch.Generator().manual_seed(seed)
    for parameter in machine.double().parameters():
        parameter.normal_(0, scale, generator=dice)
    return machine


def all_states(sizes):
    return torch.tensor([*itertools.product([0, 1], repeat=sum(sizes))]).double().split(sizes, 1)


def harmony(weights, biases, states):
    """Minus the energy."""
    pairs = zip(weights, itertools.pairwise(states), strict=True)
    couplings = sum((below @ weight * above).sum(1) for weight, (below, above) in pairs)
    return couplings + sum(state @ bias for state, bias in zip(states, biases, strict=True))


def bound(dbm, visible, means):
    """The variational bound on log p(v), but for −log Z."""
    entropy = sum((torch.special.entr(m) + torch.special.entr(1 - m)).sum(1) for m in means)
    return harmony(dbm.weights, dbm.biases, [visible, *means]) + entropy


def exact_samples(dbm, count):
    states = all_states(SIZES)
    odds = harmony(dbm.weights, dbm.biases, states).softmax(0)
    return [state.repeat_interleave((odds * count).round().long(), 0) for state in states]


@pytest.mark.parametrize("layer", range(len(SIZES)))
def test_conditionals(layer):
    dbm, states = randomised(DBM(SIZES)), all_states(SIZES)
    for unit in range(SIZES[layer]):
        on, off = ([s.clone() for s in states] for _ in range(2))
        on[layer][:, unit], off[layer][:, unit] = 1, 0
        odds = harmony(dbm.weights, dbm.biases, on) - harmony(dbm.weights, dbm.biases, off)
        torch.testing.assert_close(dbm.conditional(layer, states)[:, unit], odds.sigmoid())


@pytest.mark.parametrize("persistent", [False, True])
def test_rbm_gradient(persistent):
    rbm, dice = randomised(RBM(3, 2)), torch.Generator().manual_seed(0)
    data = torch.tensor([[1, 0, 1], [1, 1, 0]]).double()
    found, chains = rbm.gradient(data.repeat(20_000, 1), 1 if persistent else 20, dice)
    for _ in range(20 * persistent):
        found, chains = rbm.gradient(data, 1, dice, chains)

    states = all_states((3, 2))
    rbm.requires_grad_()
    joint = harmony([rbm.weight], [rbm.visible_bias, rbm.hidden_bias], states).log_softmax(0)
    loss = -sum(joint[(states[0] == v).all(1)].logsumexp(0) for v in data) / len(data)
    torch.testing.assert_close(
        found, torch.autograd.grad(loss, [*rbm.parameters()]), atol=0.01, rtol=0
    )


def test_dbm_gradient():
    dbm, data = randomised(DBM(SIZES)), torch.tensor([[1, 0, 1], [0, 1, 0.5]]).double()
    means, found = dbm.infer(data), dbm.gradient(data, exact_samples(dbm, 1e6))
    dbm.requires_grad_()
    loss = (
        harmony(dbm.weights, dbm.biases, all_states(SIZES)).logsumexp(0)
        - bound(dbm, data, means).mean()
    )
    torch.testing.assert_close(
        found, torch.autograd.grad(loss, [*dbm.parameters()]), atol=1e-3, rtol=0
    )


def test_chains_reach_the_exact_distribution():
    dbm, dice = randomised(DBM(SIZES)), torch.Generator().manual_seed(0)
    chains = [torch.zeros(20_000, size).double() for size in SIZES]
    for _ in range(30):
        dbm.gibbs(chains, dice)
    torch.testing.assert_close(
        torch.cat(chains, 1).T.cov(),
        torch.cat(exact_samples(dbm, 1e6), 1).T.cov(),
        atol=0.01,
        rtol=0,
    )


@given(st.integers(0, 10_000), st.floats(0.1, 5))
def test_sweeps_never_lower_the_bound(seed, scale):
    dbm, states = randomised(DBM(SIZES), seed, scale), all_states(SIZES)
    visible = states[0].unique(dim=0)
    bounds = torch.stack([bound(dbm, visible, dbm.infer(visible, sweeps)) for sweeps in range(6)])
    assert (bounds.diff(dim=0) > -1e-12).all()
    assert (
        bounds[-1] < harmony(dbm.weights, dbm.biases, states).view(8, -1).logsumexp(1) + 1e-12
    ).all()


@pytest.mark.parametrize("sizes", [(5, 4), SIZES])
def test_the_unrolled_sweeps_are_the_kernels(sizes):
    dbm, visible = randomised(DBM(sizes)), torch.rand(7, sizes[0]).double()
    torch.testing.assert_close(dbm.unroll(visible, 2), dbm.infer(visible, 2), atol=1e-4, rtol=0)
