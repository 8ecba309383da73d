"""Unsupervised training: each layer as an RBM, then a DBM's layers together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor
from tqdm import trange

from pydenoise.dbm.machines import DBM, DBN, RBM, sample

BATCH = 100
_MOST_EPOCHS = 300
_LAYER_STEPS, _LAYER_RATE = 800, 6e-3
_JOINT_STEPS, _JOINT_RATE = 100, 5e-6  # faster, and the chains fall behind the weights


@dataclass
class Course:
    """What every stage of a fit shares."""

    dice: Generator
    epochs: float | None = None
    cd_steps: int = 1
    persistent: bool = False
    progress: bool = False

    def steps(self, samples: int, usual: int) -> int:
        per_epoch = max(samples // BATCH, 1)
        if self.epochs is None:
            return min(usual, _MOST_EPOCHS * per_epoch)
        return max(round(self.epochs * per_epoch), 1)

    def batches(self, name: str, samples: int, usual_steps: int) -> Iterator[tuple[Tensor, float]]:
        """Indices of samples, each with a learning-rate factor that falls to zero."""
        size = min(BATCH, samples)
        per_epoch, steps = samples // size, self.steps(samples, usual_steps)
        for step in trange(steps, desc=name, disable=not self.progress, leave=False):
            place = step % per_epoch * size
            if place == 0:
                order = torch.randperm(samples, generator=self.dice, device=self.dice.device)
            yield order[place : place + size], min(2 - 2 * step / steps, 1, (step + 1) / 10)


class Descent:
    """Adam, on gradients that are given."""

    def __init__(self, parameters: Sequence[Tensor], rate: float) -> None:
        self.parameters, self.rate = parameters, rate
        self.adam = torch.optim.AdamW(parameters, rate, (0.9, 0.99), weight_decay=0.05, fused=True)

    def step(self, gradients: Sequence[Tensor], factor: float) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=False):
            parameter.grad = gradient
        self.adam.param_groups[0]["lr"] = self.rate * factor
        self.adam.step()
        self.adam.zero_grad()


def train_rbm(rbm: RBM, data: Tensor, course: Course, visible_bias: Tensor | None = None) -> None:
    """A `visible_bias` that is given stays fixed."""
    rbm.weight.normal_(0, 0.01, generator=course.dice)
    rbm.visible_bias.copy_(data.mean(0).logit(1e-3) if visible_bias is None else visible_bias)
    learnt = [rbm.weight, rbm.hidden_bias, rbm.visible_bias][: 3 if visible_bias is None else 2]
    slower = 4 if course.persistent else 1  # chains must keep up with the weights
    descent = Descent(learnt, _LAYER_RATE / max(rbm.gains) / slower)
    chains = rbm.up(data[:BATCH]) if course.persistent else None
    for batch, factor in course.batches("layer", len(data), _LAYER_STEPS):
        (weight, visible, hidden), ends = rbm.gradient(
            data[batch], course.cd_steps, course.dice, chains
        )
        chains = ends if course.persistent else None
        descent.step([weight, hidden, visible], factor)


def train_dbn(dbn: DBN, data: Tensor, course: Course) -> None:
    for rbm in dbn.rbms:
        train_rbm(rbm, data, course)
        data = rbm.up(data)


def train_dbm(dbm: DBM, data: Tensor, course: Course) -> None:
    _pretrain(dbm, data, course)
    descent = Descent(list(dbm.parameters()), _JOINT_RATE)
    chains = [sample(means, course.dice) for means in (data[:BATCH], *dbm.infer(data[:BATCH]))]
    for batch, factor in course.batches("joint", len(data), _JOINT_STEPS):
        dbm.gibbs(chains, course.dice)
        descent.step(dbm.gradient(data[batch], chains), factor)


def _pretrain(dbm: DBM, data: Tensor, course: Course) -> None:
    """Two RBMs that meet in a layer share its biases, so half of each one's input adds up."""
    top = len(dbm.weights) - 1
    for layer, weight in enumerate(dbm.weights):
        gains = 1 if layer == top else 2, 1 if layer == 0 else 2
        rbm = RBM(weight.shape[0], weight.shape[1], gains).to(weight.device)
        train_rbm(rbm, data, course, dbm.biases[layer] if layer > 0 else None)
        weight.copy_(rbm.weight)
        dbm.biases[layer].copy_(rbm.visible_bias)
        dbm.biases[layer + 1].copy_(rbm.hidden_bias)
        data = rbm.up(data)
