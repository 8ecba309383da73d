"""What the networks are trained to minimise."""

import torch
from torch import Tensor

from pydenoise.networks.features import squash
from pydenoise.networks.prior import Prior
from pydenoise.networks.weights import Network
from pydenoise.noise.fit import fit_noise
from pydenoise.training.data import Batch


def loss_and_errors(network: Network, batch: Batch) -> tuple[Tensor, Tensor]:
    """The loss, and each result's mean squared error (B)."""
    if isinstance(network, Prior):
        errors = _errors(network(batch.noisy, batch.sigma), batch.clean)
        return _balanced(errors), errors

    limits = torch.stack(batch.noisy.flatten(2).aminmax(dim=2), -1)
    draft = network.draft(batch.noisy, limits)
    # Each stage learns alone. That keeps the pilot's doubt calibrated, which the noise fit needs.
    fixed = draft._replace(estimate=draft.estimate.detach(), doubt=draft.doubt.detach())
    fit = fit_noise(network.sample(fixed, batch.noisy), limits, 2)
    errors = _errors(network.refine(fixed, fit), batch.clean)
    surprise = ((fixed.estimate - batch.clean) / draft.doubt).square()
    student_t = (draft.doubt.log() + 10.5 * (1 + surprise / 20).log()).mean()
    pilot = _balanced(_errors(draft.estimate, batch.clean)) + 0.02 * student_t
    return _balanced(errors) + pilot, errors


def _errors(result: Tensor, clean: Tensor) -> Tensor:
    """Errors beyond a quarter of the range are compressed, so that no hot pixel rules a batch."""
    return (squash(32 * (result - clean)) / 16).square().mean((1, 2, 3))


def _balanced(errors: Tensor) -> Tensor:
    """Between RMSE, which neglects faint noise, and PSNR, which clean crops would rule."""
    return (errors + 255**-2).pow(0.3).mean()
