"""The blind denoiser: a pilot CNN, an EM fit of its residual, a refiner CNN and a finisher CNN."""

from collections.abc import Callable, Iterable
from copy import copy
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pydenoise.networks import features, fused, patches
from pydenoise.networks.either import Either
from pydenoise.networks.unet import STRIDE, Size, UNet
from pydenoise.networks.views import UPRIGHT, Round, View
from pydenoise.noise.fit import NoiseFit, Sample, typical_sigma
from pydenoise.ops import native

SAMPLE_PIXELS = 1 << 14
_FADING = 48  # pixels in which what one stage hands on to the next dies away
_TAP_GAIN = 8  # or the taps would learn far more slowly than the kernels


class Draft(NamedTuple):
    """The pilot's work on an image (B, C, H, W)."""

    image: Tensor
    centre: Tensor  # its median
    scale: Tensor
    estimate: Tensor
    doubt: Tensor  # the standard deviation of the estimate's error
    marks: Tensor  # (B, C, 3): each plane's lowest value, highest value and noise floor

    def map(self, change: Callable[[Tensor], Tensor]) -> "Draft":
        """Change what the refiner needs, and free the rest."""
        image, centre, scale, estimate, doubt, marks = self
        freed = scale.new_empty(0)
        return Draft(change(image), change(centre), freed, change(estimate), change(doubt), marks)

    def mended(self, clean: Tensor, stage: str) -> "Draft":
        """With a better estimate, for this stage.

        The refiner gets it only where it lies beyond the pilot's doubt: all of it would smooth
        texture a little more in every round.
        """
        if stage != "refiner":
            return self._replace(estimate=clean)
        share = ((clean - self.estimate).abs() / self.doubt - 0.5).clamp(0, 1)
        return self._replace(estimate=torch.lerp(self.estimate, clean, share))

    def around(self, part: tuple[slice, slice], margin: int) -> tuple["Draft", tuple[slice, slice]]:
        """Only what lies within `margin` of some rows and columns, and their place in it."""
        height, width = self.image.shape[2:]
        top, left = (max(cut.start - margin, 0) // STRIDE * STRIDE for cut in part)
        bottom, right = (-(-(cut.stop + margin) // STRIDE) * STRIDE for cut in part)
        if top == left == 0 and bottom >= height and right >= width:
            return self, part

        def crop(x: Tensor) -> Tensor:
            return x[:, :, top:bottom, left:right].contiguous()

        rows, columns = part
        return self.map(crop), (
            slice(rows.start - top, rows.stop - top),
            slice(columns.start - left, columns.stop - left),
        )


class _Informed(UNet):
    """A network that is told the noise's shape."""

    def __init__(self, planes: int, channels: int, answers: int, size: Size) -> None:
        super().__init__(planes, answers * channels, size, exact=False)
        self.condition = nn.Linear(5 * channels, size.widths[0], bias=False)

    def forward(self, planes: Tensor, summary: Tensor) -> Tensor:  # type: ignore[override]
        bias = summary @ self.condition.weight.double().T
        return super().forward(planes, bias.to(planes.dtype))


class _Refiner(_Informed):
    """The noise's shape also sets the taps of the update that follows it."""

    def __init__(self, channels: int, size: Size) -> None:
        super().__init__(6 * channels + 2, channels, 4, size)
        self.filters = nn.Parameter(torch.zeros(27 * channels**2, 5 * channels + 1))

    def taps(self, summary: Tensor) -> Tensor:
        filters = _TAP_GAIN * self.filters.double()
        return torch.addmm(filters[:, 0], summary, filters[:, 1:].T).to(self.filters.dtype)


class Cascade(nn.Module):
    dice: Tensor

    def __init__(self, channels: int, pilot: Size, refiner: Size, finisher: Size) -> None:
        super().__init__()
        self.channels, self.sizes = channels, (pilot, refiner, finisher)
        self.pilot = UNet(4 * channels + 1, 3 * channels, pilot, exact=False)
        self.refiner = _Refiner(channels, refiner)
        self.finisher = _Informed(8 * channels + 2, channels, 3, finisher)
        # Standard normal values from the golden-ratio sequence: the same on every machine.
        uniform = (
            torch.arange(1, 2 * SAMPLE_PIXELS, dtype=torch.float64, device="cpu")
            * 0.5
            * (5**0.5 - 1)
        ) % 1
        self.register_buffer("dice", torch.special.ndtri(uniform).float(), persistent=False)

    def where(self, chosen: Tensor, other: "Cascade") -> "Cascade":
        """This cascade for the `chosen` frames (B), at least one, and the other for the rest."""
        if not native.maybe(~chosen):
            return self
        mixed = copy(self)
        mixed._modules = {
            name: Either(chosen, stage, other.get_submodule(name))
            for name, stage in self.named_children()
        }
        return mixed

    def draft(self, image: Tensor, marks: Tensor, observed: Tensor | None = None) -> Draft:
        """Given `observed` (see `sample`), `marks` holds the limits, and the floor is found."""
        before = _passes(image)
        centre = before.median(image)
        scale = before.local_scale(image, centre)
        if observed is not None:
            floor = features.noise_floor(scale, observed, marks)
            marks = torch.cat([marks, floor.expand(-1, self.channels, 1)], 2)
        answer = self.pilot(before.pilot_planes(image, centre, scale, marks))
        estimate, doubt = _passes(answer).pilot_result(image, centre, scale, answer)
        return Draft(image, centre, scale, estimate, doubt, marks)

    @torch.no_grad()
    def sample(self, draft: Draft, observed: Tensor, pixels: int = SAMPLE_PIXELS) -> Sample:
        """About `pixels` of each frame. `observed` is the image, unpadded and NaN where ignored.

        The pilot sees the pixel that it denoises, so its residual is too small. A draw from its
        own error, added to that, has the noise's distribution.
        """
        height, width = observed.shape[2:]
        step = max(height * width // pixels, 2) | 1  # odd, so as to miss no Bayer or JPEG phase
        count = len(range(0, max(height - 1, 1), step))

        def rows(x: Tensor, first: int = 0) -> Tensor:
            chosen = x[:, :, min(first, height - 1) :: step, :width][:, :, :count]
            return chosen.flatten(2)[..., : len(self.dice)]

        intensity = rows(draft.estimate)
        values = rows(observed)
        residual = values - intensity
        noise = residual.addcmul(rows(draft.doubt), self.dice[: residual.shape[-1]])
        below = rows(observed, 1) - rows(draft.estimate, 1)
        scale = rows(draft.scale).expand_as(noise)
        return Sample(noise, values, intensity, scale, residual, below)

    def refine(self, draft: Draft, fit: NoiseFit) -> Tensor:
        image, centre, _, estimate, doubt, _ = draft
        planes, unit = _passes(estimate).refiner_planes(image, estimate, doubt, fit)
        summary = _summary(fit)
        answer, taps = self.refiner(planes, summary), self.refiner.taps(summary)
        del planes
        result = _passes(answer).refiner_result(image, centre, estimate, unit, answer)
        return _passes(result, taps).update(image, estimate, doubt, fit, unit, result, answer, taps)

    def finish(self, draft: Draft, fit: NoiseFit) -> Tensor:
        """The first planes and the first answer are a Gaussian prior's, so it can start as one."""
        image, _, _, estimate, doubt, _ = draft
        evened, sigma = features.synthesis(image, estimate, doubt, fit)
        planes = _passes(evened).finisher_planes(image, estimate, doubt, fit, evened, sigma)
        answer = self.finisher(planes, _summary(fit))
        del planes
        return features.finisher_result(image, estimate, evened, sigma, answer)

    def polish(self, draft: Draft, fit: NoiseFit) -> Tensor:
        image, _, _, estimate, doubt, _ = draft
        share = patches.trust(fit.correlation)
        if not native.maybe(share > 0):
            return estimate
        evened, sigma = features.synthesis(image, estimate, doubt, fit)
        return estimate.addcmul(patches.polish(estimate, evened, sigma, doubt), share)

    def reach(self, stages: Iterable[str]) -> int:
        """How far these stages can see, one after another, to float32's precision."""
        each = [
            patches.REACH if stage == "patches" else getattr(self, stage).size.reach
            for stage in stages
        ]
        return min(sum(each), max(each) + _FADING)

    def play(self, draft: Draft, fit: NoiseFit, turn: Round) -> Tensor:
        stages = {"refiner": self.refine, "finisher": self.finish, "patches": self.polish}
        stage, views = stages[turn.stage], turn.views

        def refined(view: View) -> Tensor:
            if view == UPRIGHT:
                return stage(draft, fit)
            correlation = fit.correlation.flip(-1) if view.swap else fit.correlation
            return view.undo(stage(draft.map(view.apply), fit._replace(correlation=correlation)))

        result = refined(views[0])
        for count, view in enumerate(views[1:], 2):
            result = result.lerp(refined(view), 1 / count)
        return result


def _passes(*tensors: Tensor) -> ModuleType:
    return fused if native.can_bypass_torch(*tensors) else features


def _summary(fit: NoiseFit) -> Tensor:
    """The noise's shape, free of units and of the number of components: (B, 5C).

    It is float64, for the reason that `typical_sigma` gives.
    """
    sigma = typical_sigma(fit.ratios, fit.variances).double()
    relative = (fit.variances / sigma.square()).clamp(1e-20, 1e20)
    parts = [
        (fit.ratios / relative).sum(-1, keepdim=True).log().clamp(0, 3),
        (fit.ratios * relative).sum(-1, keepdim=True).log().clamp(0, 6) / 2,
        (sigma / sigma.mean(1, keepdim=True)).log().clamp(-2, 2),
        2 * fit.correlation,
    ]
    return torch.cat(parts, -1).flatten(1)
