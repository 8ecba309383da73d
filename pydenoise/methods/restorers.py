"""From tiles in the user's units, through a network, and back."""

from abc import ABC, abstractmethod
from typing import cast

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays import gaps
from pydenoise.arrays.gaps import Scene
from pydenoise.arrays.units import Units
from pydenoise.methods.options import Options
from pydenoise.networks import features, patches, unet, weights
from pydenoise.networks.cascade import Cascade, Draft
from pydenoise.networks.views import OPPOSITE, ROUNDS
from pydenoise.noise import conversion, guards, white
from pydenoise.noise.fit import NoiseFit, fit_noise
from pydenoise.noise.measure import measure
from pydenoise.ops import native

Inside = tuple[slice, slice]


def halo(network: weights.Network, quality: str) -> int:
    """The farthest from a pixel that the image can change its result beyond rounding."""
    stages = network.sizes[0].reach
    if isinstance(network, Cascade):
        stages = network.reach(["pilot", *(turn.stage for turn in ROUNDS[quality])])
    return gaps.REACH + features.REACH + guards.REACH + stages


class Restorer(ABC):
    """Denoises any tile of a batch of frames, by what it takes from their overview.

    `group` channels go through the network together, and `channels` says which these are.
    """

    def __init__(self, options: Options, overview: Tensor, channels: slice, group: int) -> None:
        self.options, self.overview, self.group = options, overview, group
        self.network = options.network(group, overview.device)
        self.halo = halo(self.network, options.quality) - guards.REACH
        self.units = Units.of(self._grouped(overview))
        # Which of the image's channels each plane (B, group) is.
        self.planes = np.tile(np.arange(channels.start, channels.stop), len(overview)).reshape(
            -1, group
        )

    def __call__(self, pixels: Tensor, inside: Inside) -> Tensor:
        """The result for a part of a tile (B, C, h, w), NaN where it stays as it is."""
        scene = self._scene(pixels)
        noisy = scene.filled[:, :, *inside]
        clean = self._denoise(scene, inside)
        if self.options.strength != 1:
            clean = torch.lerp(noisy, clean, self.options.strength)
        if scene.ignored is not None:
            clean = clean.masked_fill(scene.ignored[:, :, *inside], torch.nan)
        return self.units.outward(clean).reshape(*pixels.shape[:2], *clean.shape[2:])

    def _grouped(self, pixels: Tensor) -> Tensor:
        return pixels.reshape(-1, self.group, *pixels.shape[2:])

    def _scene(self, pixels: Tensor) -> Scene:
        values = self.units.inward(self._grouped(pixels))
        return Scene.of(values, keep_drawings=self.options.sigma is None)

    @abstractmethod
    def _denoise(self, scene: Scene, inside: Inside) -> Tensor: ...


class KnownSigma(Restorer):
    def _denoise(self, scene: Scene, inside: Inside) -> Tensor:
        given = self.options.sigma.ravel()
        if len(given) == 1:  # no copy from the host, which a CUDA graph could not record
            sigma = float(given[0]) / self.units.scale
        else:
            sigma = (
                self.units.scale.new_tensor(given[self.planes])[..., None, None] / self.units.scale
            )
        sigma = sigma.float().clamp(1e-12, 1e12)
        image, one = unet.pad(scene.filled / sigma), sigma.new_ones(1, 1, 1, 1)
        clean = self.network(image, one)
        if self.options.quality == "best":
            clean = (clean + OPPOSITE.undo(self.network(OPPOSITE.apply(image), one))) / 2
        return sigma * clean[:, :, *inside]


class Blind(Restorer):
    """Pilot, noise fit, and the rounds of the later stages."""

    def __init__(
        self, options: Options, overview: Tensor, channels: slice, group: int, components: int = 2
    ) -> None:
        super().__init__(options, overview, channels, group)
        self._kept: tuple[Scene, Draft] | None = None  # a small frame is its own overview
        if options.noise is None:
            self.fit, self.guards = self._fit_overview(components)
        else:
            self.fit, self.guards, chosen = conversion.to_fit(
                options.noise, self.planes, self.units
            )
            self._choose_cascade(chosen)
        self.guarded = native.maybe(self.guards.step + self.guards.allowance > 0)
        self.halo += guards.REACH * self.guarded

    def _choose_cascade(self, is_white: Tensor) -> None:
        self.is_white, self.cascade = is_white, cast(Cascade, self.network)
        if self.options.model is None and native.maybe(is_white):
            special = weights.shared(weights.shipped("white", self.group), "blind", is_white.device)
            self.cascade = cast(Cascade, special).where(is_white, self.cascade)

    def _fit_overview(self, components: int) -> tuple[NoiseFit, guards.Guards]:
        limits = self.units.inward(self.units.limits)[:, :, 0]
        scene = self._scene(self.overview)
        observed = scene.masked(scene.filled)
        self._choose_cascade(white.frames(observed, limits))
        draft = self.cascade.draft(unet.pad(scene.filled), limits, observed)
        self._kept = scene, draft
        sample = self.cascade.sample(draft, observed)
        fit = fit_noise(sample, draft.marks, components)
        estimate, doubt = (x[self._unpadded(scene)].detach() for x in (draft.estimate, draft.doubt))
        return fit, guards.find(sample, fit, observed.detach(), estimate, doubt)

    @staticmethod
    def _unpadded(scene: Scene) -> tuple[slice, ...]:
        return np.s_[:, :, : scene.filled.shape[2], : scene.filled.shape[3]]

    def measured(self) -> NoiseFit:
        """The overview's noise, without the bias that the refiner is used to."""
        assert self._kept is not None
        scene, draft = self._kept
        whole = self._unpadded(scene)
        clean = self.cascade.refine(draft, self.fit)
        return measure(self.fit, scene.masked(scene.filled), clean[whole], draft.doubt[whole])

    def _scene(self, pixels: Tensor) -> Scene:
        return self._kept[0] if self._kept and pixels is self.overview else super()._scene(pixels)

    def _denoise(self, scene: Scene, inside: Inside) -> Tensor:
        if self._kept and scene is self._kept[0]:
            draft = self._kept[1]
        else:
            draft = self.cascade.draft(unet.pad(scene.filled), self.fit.marks)
        rounds, part = ROUNDS[self.options.quality], inside
        if min(scene.filled.shape[2:]) < patches.LEAST_SIDE:
            rounds = [turn for turn in rounds if turn.stage != "patches"]
        for done, turn in enumerate(rounds):
            reach = self.cascade.reach(stage for stage, _ in rounds[done:])
            draft, part = draft.around(part, reach + guards.REACH * self.guarded)
            clean = self.cascade.play(draft, self.fit, turn)
            if done + 1 < len(rounds):
                draft = draft.mended(clean, rounds[done + 1].stage)
        if self.guarded:
            factor = self.fit.factor(draft.estimate)
            clean = guards.correct(draft.image, clean, draft.doubt, factor, self.guards)
        clean = clean[:, :, *part]
        if self.options.impulses:
            return clean
        return _keep_outliers(scene.filled[:, :, *inside], clean, self.fit)


def _keep_outliers(noisy: Tensor, clean: Tensor, fit: NoiseFit) -> Tensor:
    """Give back the pixels that lie too far off for any common component of the noise."""
    common = fit.ratios >= fit.ratios.amax(-1, keepdim=True).clamp_max(0.2)
    variance = (fit.variances * common).amax(-1)[..., None, None]
    variance = variance * fit.factor(clean)
    distance = (noisy - clean).abs() * variance.rsqrt()
    return torch.lerp(clean, noisy, (distance - 4).clamp(0, 1))
