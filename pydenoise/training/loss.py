"""What the networks are trained to minimise."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.networks import fused
from pydenoise.networks.cascade import Cascade, Draft
from pydenoise.networks.features import DROP_BIAS, KEEP_BIAS, noise_floor, squash
from pydenoise.networks.prior import Prior
from pydenoise.networks.views import ROUNDS
from pydenoise.networks.weights import Network
from pydenoise.noise.fit import NoiseFit, Sample, fit_noise
from pydenoise.training.data import Batch
from pydenoise.training.hooks import watching


def loss_and_errors(network: Network, batch: Batch, quality: str = "fast") -> tuple[Tensor, Tensor]:
    """The loss of the stages that this quality adds, and each result's mean squared error (B)."""
    if isinstance(network, Prior):
        errors = _errors(network(batch.noisy, batch.sigma), batch)
        return _balanced(errors), errors
    return _best(network, batch) if quality == "best" else _fast(network, batch)


def _draft_and_fit(network: Cascade, batch: Batch) -> tuple[Draft, NoiseFit]:
    noisy = batch.noisy
    limits = torch.stack([noisy.amin((2, 3)), noisy.amax((2, 3))], -1)
    marks = torch.cat([limits, _floor(batch, limits).expand(-1, network.channels, 1)], 2)
    draft = network.draft(noisy, marks)
    sample = network.sample(draft, noisy.masked_fill(batch.ignored, torch.nan))
    # One crop's fit is far less certain than an image's, and the networks would learn to doubt it.
    pooled = Sample(*(part[batch.kin].transpose(1, 2).flatten(2) for part in sample))
    return draft, _of_whole_image(fit_noise(pooled, marks, 2), batch)


def _of_whole_image(fit: NoiseFit, batch: Batch) -> NoiseFit:
    """Rare photons in a dark background fit as a mixture, and smooth parts show the true σ."""
    dimming, calming = batch.elsewhere[:, 2:, None, None].unbind(1)
    noise = (batch.noisy - batch.clean).square().mean((2, 3))[..., None]
    power = (fit.ratios * fit.variances).sum(2, keepdim=True)
    narrow, wide = (fit.variances * (noise / power).clamp(calming**-2).clamp_max(1)).split(1, 2)
    odds = torch.cat([fit.ratios[..., :1] * dimming, fit.ratios[..., 1:]], 2)
    return fit._replace(
        ratios=odds / odds.sum(2, keepdim=True),
        variances=torch.cat([narrow / dimming.square(), wide], 2),
    )


def _best(network: Cascade, batch: Batch) -> tuple[Tensor, Tensor]:
    with torch.no_grad():
        draft, fit = _draft_and_fit(network, batch)
        for turn, following in pairwise(ROUNDS["best"]):
            if turn.stage == "finisher":
                break
            draft = draft.mended(network.play(draft, fit, turn), following.stage)
    # Only the views' mean is judged, so each can leave to the other what that sees better.
    errors = _errors(network.play(draft, fit, turn), batch)
    return _balanced(errors), errors


def _fast(network: Cascade, batch: Batch) -> tuple[Tensor, Tensor]:
    noisy, clean, counted = batch.noisy, batch.clean, ~batch.ignored
    answers: list[Tensor] = []
    with watching([network.pilot, network.refiner], lambda _, answer: answers.append(answer)):
        draft, fit = _draft_and_fit(network, batch)
        # Each stage learns alone. That keeps the pilot's doubt calibrated, which the fit needs.
        fixed = draft._replace(estimate=draft.estimate.detach(), doubt=draft.doubt.detach())
        errors = _errors(network.refine(fixed, fit), batch)
    doubt = draft.doubt + 0.1 / 255  # noise-free drawings would drive its logarithm without end
    surprise = ((fixed.estimate - clean) / doubt).square()
    student_t = (counted * (doubt.log() + 10.5 * (1 + surprise / 20).log())).mean()
    pilot = _balanced(_errors(draft.estimate, batch)) + 0.02 * student_t

    keep = answers[0].chunk(3, 1)[0]
    late_keep, _, drop, _ = answers[1].chunk(4, 1)
    gates = [
        (keep, draft.centre, noisy),
        (late_keep - KEEP_BIAS, fixed.estimate, noisy),
        (drop - DROP_BIAS, fixed.estimate, draft.centre),
    ]
    choices = sum(_choice(*gate, clean, draft.scale) for gate in gates)
    return _balanced(errors) + pilot + 0.02 * choices, errors


def _floor(batch: Batch, limits: Tensor) -> Tensor:
    """The noise floor of the whole image, of which the network sees only a crop."""
    observed = batch.noisy.masked_fill(batch.ignored, torch.nan)
    own, noise = (
        noise_floor(fused.local_scale(x, fused.median(x)), observed, limits)
        for x in (batch.noisy, batch.noisy - batch.clean)
    )
    quietest, smoothest = batch.elsewhere[:, None, :2, None].unbind(2)
    return torch.minimum(own, torch.hypot(noise * quietest, smoothest))


def _choice(logit: Tensor, shut: Tensor, opened: Tensor, clean: Tensor, scale: Tensor) -> Tensor:
    """Cross-entropy of a gate, where its two ends lie far apart and the truth is near one.

    The squared error of a missed hot pixel has next to no gradient, since its gate is saturated.
    """
    with torch.no_grad():
        gap = (opened - shut).abs_()
        to_open, to_shut = ((end - clean).abs_() for end in (opened, shut))
        stake = (gap / (8 * (scale + 1 / 255))).clamp_(1, 16).log2_()
        stake *= 8 * torch.minimum(to_open, to_shut) < gap
        opens = to_open < to_shut
        # Each answer counts alike in each image, so that a few zingers weigh as much as many edges.
        opening, shutting = ((stake * k).sum((1, 2, 3), keepdim=True) for k in (opens, ~opens))
        stake /= 40 + torch.where(opens, opening, shutting)
    loss = F.binary_cross_entropy_with_logits(logit, opens.float(), stake, reduction="sum")
    return loss / len(logit)


def _errors(result: Tensor, batch: Batch) -> Tensor:
    """Errors beyond a quarter of the range are compressed, so that no hot pixel rules a batch."""
    error = (result - batch.clean).masked_fill(batch.ignored, 0)
    return (squash(32 * error) / 16).square().mean((1, 2, 3))


def _balanced(errors: Tensor) -> Tensor:
    """Each image's RMSE, whose gradient is as large for faint noise as for strong."""
    return 2 * (errors + 255**-2).sqrt().mean()
