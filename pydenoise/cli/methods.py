"""The `run` command's options, as a method that files can apply."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pydenoise.arrays.stack import Output, Stack
from pydenoise.files import Picture
from pydenoise.methods.cnn_em import cnn_em
from pydenoise.methods.estimate import estimate_noise
from pydenoise.methods.options import Options
from pydenoise.methods.tiled import denoise_stack
from pydenoise.methods.tv import denoise_tv
from pydenoise.noise.model import NoiseModel

_TV_WEIGHT = 0.8  # in units of the noise's standard deviation
_UNUSED = {"cnn-em": ("noise", "sigma", "keep_impulses"), "tv": ("model", "keep_impulses")}


class Chosen:
    """`advance` is told of every element that is done."""

    def __init__(self, args: Namespace, advance: Callable[[int], object]) -> None:
        unused = [
            name
            for name in _UNUSED.get(args.method, ())
            if getattr(args, name) not in (None, False)
        ]
        if args.method != "default" and args.quality != "fast":
            unused.append("quality")
        if unused:
            raise ValueError(
                f"--{unused[0].replace('_', '-')} does not apply to --method {args.method}"
            )
        noise = args.noise and NoiseModel.from_json(args.noise.read_bytes())
        self.options = Options(
            True, args.quality, args.model, noise, args.sigma, not args.keep_impulses, args.strength
        )
        self.name, self.device, self.advance = args.method, device(args.device), advance

    @torch.inference_mode()
    def __call__(self, picture: Picture, values: np.ndarray, invalid: Any, out: np.ndarray) -> None:
        options = replace(self.options, rgb=picture.space == "rgb")
        if options.noise is not None and picture.channel is not None:
            options = replace(options, noise=options.noise.channel(picture.channel))
        stack = Stack(values, picture.channel_axis, invalid, self.device)
        output = Output(stack, out.dtype, out)
        if self.name == "default":
            denoise_stack(stack, output, options, self.advance)
            return
        for window in stack.layout.batches(
            0, split_channels=not options.rgb and options.noise is None
        ):
            noisy = stack.read(window)
            clean = (
                None
                if options.changes_nothing
                else noisy.lerp(self._iterate(noisy, options), options.strength)
            )
            output.write(window, clean)
            self.advance(noisy.numel())

    def _iterate(self, noisy: Tensor, options: Options) -> Tensor:
        if self.name == "cnn-em":
            return cnn_em(noisy, denoiser=options.model, channel_axis=1, rgb=options.rgb).image
        sigma = options.sigma
        if sigma is None:
            noise = options.noise or estimate_noise(noisy, channel_axis=1, rgb=options.rgb)
            sigma = np.sqrt(noise.common_variance.mean())
        return denoise_tv(noisy, float(_TV_WEIGHT * sigma) * noisy.shape[1] ** 0.5, channel_axis=1)


def device(name: str) -> torch.device:
    chosen = torch.device(name)
    if chosen.type != "cpu" and not (
        chosen.type == "cuda" and (chosen.index or 0) < torch.cuda.device_count()
    ):
        raise ValueError(f"there is no device {name} here that pydenoise can use")
    return chosen
