"""Boltzmann machines with binary units. A grey pixel is the mean of its unit."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import torch
from torch import Generator, Tensor, nn

from pydenoise.ops import mean_field

SWEEPS = 5
Edit = Callable[[int, Tensor], Tensor]  # changes a hidden layer's means on the way down


def sample(means: Tensor, dice: Generator) -> Tensor:
    return torch.rand(means.shape, generator=dice, dtype=means.dtype, device=means.device).lt_(
        means
    )


def _zeros(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(shape, dtype=torch.float32), requires_grad=False)


def _difference(data: Sequence[Tensor], model: Sequence[Tensor]) -> list[Tensor]:
    """The negative log-likelihood's gradient for each weight matrix, then each layer's biases."""
    products = [
        torch.addmm(m_low.T @ m_up, d_low.T, d_up, beta=1 / len(m_up), alpha=-1 / len(d_up))
        for (d_low, d_up), (m_low, m_up) in zip(pairwise(data), pairwise(model), strict=True)
    ]
    return products + [m.mean(0) - d.mean(0) for d, m in zip(data, model, strict=True)]


class RBM(nn.Module):
    """Equations 1 to 6. `gains` multiply the input to the hidden and the visible units.

    A DBM's layers are pre-trained with the input doubled on each side that will have another.
    """

    def __init__(self, visible: int, hidden: int, gains: tuple[int, int] = (1, 1)) -> None:
        super().__init__()
        self.gains = gains
        self.weight = _zeros(visible, hidden)
        self.visible_bias, self.hidden_bias = _zeros(visible), _zeros(hidden)

    def up(self, visible: Tensor) -> Tensor:
        return torch.addmm(self.hidden_bias, visible, self.weight, alpha=self.gains[0]).sigmoid_()

    def down(self, hidden: Tensor) -> Tensor:
        return torch.addmm(self.visible_bias, hidden, self.weight.T, alpha=self.gains[1]).sigmoid_()

    def gradient(
        self, data: Tensor, steps: int, dice: Generator, chains: Tensor | None = None
    ) -> tuple[list[Tensor], Tensor]:
        """CD-k, or persistent CD from the hidden means that the last call returned."""
        positive = self.up(data)
        hidden = positive if chains is None else chains
        for _ in range(steps):
            visible = self.down(sample(hidden, dice))
            # CD-1 keeps the means, which lowers its variance. Longer chains must be exact.
            visible = visible if chains is None and steps == 1 else sample(visible, dice)
            hidden = self.up(visible)
        return _difference([data, positive], [visible, hidden]), hidden


class DBN(nn.Module):
    """A deep belief network: a stack of RBMs, each passed through once."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.rbms = [RBM(below, above) for below, above in pairwise(sizes)]
        self.layers = nn.ModuleList(self.rbms)

    def infer(self, visible: Tensor) -> list[Tensor]:
        means = [visible]
        for rbm in self.rbms:
            means.append(rbm.up(means[-1]))
        return means[1:]

    def generate(self, top: Tensor, edit: Edit) -> Tensor:
        for layer, rbm in reversed(list(enumerate(self.rbms))):
            top = rbm.down(edit(layer, top))
        return top


class DBM(nn.Module):
    """A deep Boltzmann machine. Layer 0 is visible, and `weights[l]` joins layers l and l + 1."""

    def __init__(self, sizes: Sequence[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList(_zeros(below, above) for below, above in pairwise(sizes))
        self.biases = nn.ParameterList(_zeros(size) for size in sizes)

    def infer(self, visible: Tensor, sweeps: int = SWEEPS) -> list[Tensor]:
        """Each hidden layer's mean-field means (equations 8 to 10)."""
        return mean_field(
            visible, list(self.weights), list(self.biases)[1:], sweeps=sweeps, tol=1e-4
        )

    def unroll(self, visible: Tensor, sweeps: int) -> list[Tensor]:
        """`infer` in plain torch, for autograd."""
        depth, fixed = len(self.weights), visible @ self.weights[0]
        means = [fixed] * depth
        for sweep, layer in product(range(sweeps + 1), range(depth)):
            total = fixed if layer == 0 else means[layer - 1] @ self.weights[layer]
            if layer + 1 < depth:
                total = (
                    2 * total
                    if sweep == 0
                    else total.addmm(means[layer + 1], self.weights[layer + 1].T)
                )
            means[layer] = (total + self.biases[layer + 1]).sigmoid()
        return means

    def generate(self, top: Tensor, edit: Edit) -> Tensor:
        """The visible means under a clamped top layer. Doubling makes up for the lower input."""
        for layer in reversed(range(len(self.weights))):
            above, gain = edit(layer, top), 2 if layer > 0 else 1
            top = torch.addmm(
                self.biases[layer], above, self.weights[layer].T, alpha=gain
            ).sigmoid_()
        return top

    def conditional(self, layer: int, states: Sequence[Tensor]) -> Tensor:
        """The probability that each of a layer's units is on, given the other layers."""
        total = self.biases[layer]
        if layer > 0:
            total = torch.addmm(total, states[layer - 1], self.weights[layer - 1])
        if layer < len(self.weights):
            total = torch.addmm(total, states[layer + 1], self.weights[layer].T)
        return total.sigmoid_()

    def gibbs(self, states: list[Tensor], dice: Generator) -> None:
        """Advance persistent chains by one step: the odd layers, then the even ones."""
        for layer in (*range(1, len(states), 2), *range(0, len(states), 2)):
            states[layer] = sample(self.conditional(layer, states), dice)

    def gradient(
        self, data: Tensor, chains: Sequence[Tensor], sweeps: int = SWEEPS
    ) -> list[Tensor]:
        """Of the negative variational bound, in the order of `parameters()`."""
        return _difference([data, *self.infer(data, sweeps)], chains)
