"""3×3 convolution by Winograd's F(4×4, 3×3), with its gradients: what makes CPU training fast."""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.ops import native

# Each point of the kernel's transforms, with what they leave to be multiplied in.
_POINTS = {0: 1, 2**-0.5: -2 / 3, -(2**-0.5): -2 / 3, 2**0.5: 2**0.5 / 3, -(2**0.5): 2**0.5 / 3}
_G = torch.tensor(
    [*([gain, gain * x, gain * x * x] for x, gain in _POINTS.items()), [0, 0, 1]],
    dtype=torch.float64,
)
_TRANSFORM = torch.einsum("ya,xb->yxab", _G, _G).reshape(36, 9)


class Finish(IntEnum):
    STORE = 0
    RECTIFY = 1
    ADD = 2


def whole_vectors(channels: int) -> int:
    return -(-channels // 16) * 16


def pack(weight: Tensor) -> Tensor:
    """Kernels (outputs, inputs, 3, 3) as (36, inputs, outputs), with whole vectors of outputs."""
    taps = F.pad(weight.permute(2, 3, 1, 0), [0, -len(weight) % 16]).contiguous()
    return (_TRANSFORM.to(taps) @ taps.view(9, -1)).view(36, *taps.shape[2:])


class Convolution(torch.autograd.Function):
    """conv2d(x, weight, bias, padding=1) for float32 on the CPU."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        frames = ctx.frames = _Frames(x)
        x = frames.bordered(x)
        ctx.save_for_backward(x, weight)
        return frames.inside(frames.convolve(x, weight, bias), len(weight))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), frames = ctx.saved_tensors, ctx.frames
        for_x, _, for_bias = ctx.needs_input_grad
        gradient = frames.bordered(gradient)
        return (
            frames.inside(frames.convolve(gradient, _reversed(weight)), weight.shape[1])
            if for_x
            else None,
            frames.weight_gradient(x, gradient, weight),
            gradient.flatten(0, 2).sum(0)[: len(weight)] if for_bias else None,
        )


class ResidualBlocks(torch.autograd.Function):
    """x + second(relu(first(x) + bias)) for each first, bias and second, with no layout changes."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> Tensor:
        frames = ctx.frames = _Frames(x)
        stream, kept = frames.bordered(x), []
        for first, bias, second in _runs(weights, 3):
            hidden = frames.convolve(stream, first, bias, Finish.RECTIFY)
            kept += [stream, hidden, first, second]
            stream = frames.convolve(hidden, second, add_to=stream.clone())
        ctx.save_for_backward(*kept)
        return frames.inside(stream, x.shape[1])

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        frames, found = ctx.frames, []
        total = frames.bordered(gradient)
        for stream, hidden, first, second in reversed(_runs(ctx.saved_tensors, 4)):
            inner = frames.convolve(total, _reversed(second))
            torch.ops.aten.threshold_backward(inner, hidden, 0, grad_input=inner)
            found += [
                frames.weight_gradient(hidden, total, second),
                inner.flatten(0, 2).sum(0)[: len(first)],
                frames.weight_gradient(stream, inner, first),
            ]
            frames.convolve(inner, _reversed(first), add_to=total)
        return frames.inside(total, gradient.shape[1]), *reversed(found)


def _runs(tensors: Sequence[Tensor], length: int) -> list[Sequence[Tensor]]:
    return [tensors[i : i + length] for i in range(0, len(tensors), length)]


def _reversed(weight: Tensor) -> Tensor:
    return weight.flip(2, 3).transpose(0, 1)


class _Frames:
    """Images of one size as the kernels take them: channels-last, inside a border of zeros."""

    def __init__(self, x: Tensor) -> None:
        self.shape = len(x), x.shape[2], x.shape[3]

    def inside(self, bordered: Tensor, channels: int) -> Tensor:
        _, height, width = self.shape
        return bordered[:, 1 : height + 1, 1 : width + 1, :channels].permute(0, 3, 1, 2)

    def bordered(self, x: Tensor) -> Tensor:
        result = self._border(x, x.shape[1])
        self.inside(result, x.shape[1]).copy_(x)
        result[..., x.shape[1] :].zero_()
        return result

    def convolve(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        finish: Finish = Finish.STORE,
        add_to: Tensor | None = None,
    ) -> Tensor:
        packed = pack(weight)
        bias = None if bias is None else F.pad(bias, [0, -len(bias) % 16])
        result = self._border(x, len(weight)) if add_to is None else add_to
        layer = finish if add_to is None else Finish.ADD, *packed.shape[1:]
        native.call("convolve", self.shape, *layer, x, packed, bias, result, scratch=True)
        return result

    def weight_gradient(self, x: Tensor, gradient: Tensor, weight: Tensor) -> Tensor:
        widths = x.shape[3], gradient.shape[3]
        sums = x.new_empty(torch.get_num_threads(), 36, *widths)
        native.call("weight_gradient", self.shape, *widths, x, gradient, sums, scratch=True)
        taps = (_TRANSFORM.to(x).T @ sums.flatten(2)).sum(0).view(3, 3, *widths)
        return taps.permute(3, 2, 0, 1)[: len(weight), : weight.shape[1]]

    def _border(self, like: Tensor, channels: int) -> Tensor:
        count, height, width = self.shape
        sides = (side + -side % 4 + 2 for side in (height, width))
        result = like.new_empty(count, *sides, whole_vectors(channels))
        for edge in (
            result[:, 0],
            result[:, height + 1 :],
            result[:, :, 0],
            result[:, :, width + 1 :],
        ):
            edge.zero_()
        return result
