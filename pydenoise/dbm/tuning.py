"""Past the paper: a DBM fine-tuned on the pairs, through its unrolled mean-field sweeps."""

from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn

from pydenoise.dbm.learning import Course, Descent
from pydenoise.dbm.machines import DBM
from pydenoise.dbm.noise_nodes import Pairs, mean_psnr

_SWEEPS = 2
_STEPS, _RATE = 1500, 2e-3
_VALIDATE_EVERY = 100
_LEVELS, _DRAWS = 32, 4096


class Tuned(nn.Module):
    """The visible means given the first hidden layer, with each noisy pixel as evidence too."""

    def __init__(self, machine: DBM) -> None:
        super().__init__()
        self.machine = machine
        self.readout = nn.Parameter(
            machine.weights[0].new_zeros(machine.weights[0].T.shape), requires_grad=False
        )
        self.evidence = nn.Parameter(machine.biases[0].new_tensor(0.2), requires_grad=False)

    def forward(self, noisy: Tensor) -> Tensor:
        infer = self.machine.unroll if self.readout.requires_grad else self.machine.infer
        hidden = infer(noisy, _SWEEPS)[0]
        prior = torch.addmm(self.machine.biases[0], hidden, self.readout)
        return (prior + 10 * self.evidence * (noisy - 0.5)).sigmoid()


def tune(
    model: Tuned, train: Pairs, held_out: Pairs, shape: tuple[int, int], course: Course
) -> None:
    """Minimise the squared error, and keep the weights that do best on the held-out pairs."""
    with torch.no_grad():
        model.readout.copy_(model.machine.weights[0].T)
    parameters = list(model.parameters())
    descent, noise = Descent(parameters, _RATE), _NoiseTable.of(train, shape)
    best, kept = -torch.inf, model.state_dict()
    last = course.steps(len(train.clean), _STEPS)
    for step, (batch, factor) in enumerate(course.batches("tuning", len(train.clean), _STEPS), 1):
        clean, noisy = train.clean[batch], train.noisy[batch]
        clean, noisy = _shifted(torch.stack([clean, noisy]), shape, course.dice)
        noisy = noisy if noise is None else noise.draw(clean, course.dice)
        with torch.enable_grad():
            errors = (model.requires_grad_()(noisy) - clean).square().mean(1)
            gradients = torch.autograd.grad(
                (errors + 1e-3).sqrt().mean(), parameters, materialize_grads=True
            )
        model.requires_grad_(False)
        descent.step(gradients, factor)
        if step % _VALIDATE_EVERY == 0 or step == last:
            if (score := mean_psnr(model(held_out.noisy), held_out.clean)) > best:
                best, kept = score, {name: t.clone() for name, t in model.state_dict().items()}
    model.load_state_dict(kept)


def _shifted(images: Tensor, shape: tuple[int, int], dice: Generator) -> Tensor:
    """Half of the pairs (2, B, pixels) move by up to a pixel, which multiplies a small set."""
    count = images.shape[1]
    moves = torch.randint(3, (2, count, 1), generator=dice, device=images.device) - 1
    moves[:, ::2] = 0
    rows, columns = (
        (torch.arange(side, device=images.device) + move).clamp(0, side - 1)
        for side, move in zip(shape, moves, strict=True)
    )
    places = (rows[:, :, None] * shape[1] + columns[:, None]).flatten(1)
    return images.gather(2, places.expand_as(images))


class _NoiseTable(NamedTuple):
    """Samples of the pairs' own noise at each grey level, from which to draw it afresh."""

    draws: Tensor  # (levels, samples)

    @classmethod
    def of(cls, pairs: Pairs, shape: tuple[int, int]) -> "_NoiseTable | None":
        """None if the noise has any structure, which independent draws would lose."""
        levels, noise = _level(pairs.clean[:2000]), (pairs.noisy - pairs.clean)[:2000]
        draws, scores = noise.new_zeros(_LEVELS, _DRAWS), torch.zeros_like(noise)
        for level in range(_LEVELS):
            values = noise[levels == level]
            if len(values):
                draws[level] = values[
                    torch.arange(_DRAWS, device=noise.device) * len(values) // _DRAWS
                ]
                scores[levels == level] = (values - values.mean()) / (
                    values.std(correction=0) + 1e-6
                )
        images = scores.view(-1, *shape)
        for x in (images, images.abs() - images.abs().mean()):
            neighbours = (x[:, 1:] * x[:, :-1]).mean(), (x[:, :, 1:] * x[:, :, :-1]).mean()
            fixed_pattern = x.mean(0).square().mean() - x.square().mean() / len(x)
            if any(
                measure.abs() > 0.05 * x.square().mean() for measure in (*neighbours, fixed_pattern)
            ):
                return None
        return cls(draws)

    def draw(self, clean: Tensor, dice: Generator) -> Tensor:
        picks = torch.randint(_DRAWS, clean.shape, generator=dice, device=clean.device)
        return (clean + self.draws[_level(clean), picks]).clamp(0, 1)


def _level(clean: Tensor) -> Tensor:
    return (clean * (_LEVELS - 1)).round().long()
