"""3×3 convolution by Winograd's F(4×4, 3×3), with its gradients: what makes CPU training fast."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from pydenoise.ops import native

_G = torch.tensor(
    [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]], dtype=torch.float64
)
_TRANSFORM = torch.einsum("ya,xb->xyab", _G, _G).reshape(36, 9) / 24**2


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
        bordered = _bordered(x)
        ctx.save_for_backward(bordered, weight)
        return _convolve(bordered, x.shape, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        bordered, (count, outputs, height, width) = _bordered(gradient), gradient.shape
        sums = x.new_empty(torch.get_num_threads(), 36, x.shape[3], bordered.shape[3])
        frames = (count, height, width), *sums.shape[2:]
        native.call("weight_gradient", *frames, x, bordered, sums, scratch=True)
        taps = (_TRANSFORM.to(x).T @ sums.flatten(2)).sum(0).view(3, 3, *sums.shape[2:])
        for_x, _, for_bias = ctx.needs_input_grad
        reverse = weight.flip(2, 3).transpose(0, 1)
        return (
            _convolve(bordered, gradient.shape, reverse, None) if for_x else None,
            taps.permute(3, 2, 0, 1)[:outputs, : weight.shape[1]],
            bordered.flatten(0, 2).sum(0)[:outputs] if for_bias else None,
        )


def _bordered(x: Tensor) -> Tensor:
    count, channels, height, width = x.shape
    sides = (side + -side % 4 + 2 for side in (height, width))
    result = x.new_empty(count, *sides, whole_vectors(channels))
    result[:, 1 : height + 1, 1 : width + 1, :channels] = x.permute(0, 2, 3, 1)
    edges = result[:, 0], result[:, height + 1 :], result[:, :, 0], result[:, :, width + 1 :]
    for edge in (*edges, result[..., channels:]):
        edge.zero_()
    return result


def _convolve(bordered: Tensor, shape: torch.Size, weight: Tensor, bias: Tensor | None) -> Tensor:
    count, _, height, width = shape
    packed, outputs = pack(weight), len(weight)
    bias = None if bias is None else F.pad(bias, [0, -outputs % 16])
    sides = count, packed.shape[2], height, width
    result = torch.empty(sides, dtype=packed.dtype, memory_format=torch.channels_last)
    frames, pixels = ((count, height, width), *packed.shape[1:]), result.permute(0, 2, 3, 1)
    native.call("convolve", *frames, bordered, packed, bias, pixels, scratch=True)
    return result[:, :outputs] if outputs % 16 else result
