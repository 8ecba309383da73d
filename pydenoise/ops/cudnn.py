"""Convolutional networks on cuDNN, channels-last in bfloat16, built as `network.Program` is."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pydenoise.ops.winograd import Finish

_ALIGNMENT = 8  # channels; for other counts cuDNN pads a copy of the image on every call


class Program:
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.current_stream(device) if device.type == "cuda" else None
        self._layers: list[tuple[Callable[[Tensor], Tensor], int | None]] = []

    def convolve(self, conv: nn.Conv2d, finish: Finish, target: int | None = None) -> int:
        weight = _packed(conv.weight)
        bias = None if conv.bias is None else conv.bias.detach().bfloat16()
        if not self._layers:
            self._inputs, self._first_bias, bias = weight.shape[1], bias, None
        layer = partial(F.conv2d, weight=weight, bias=bias, padding=1)
        rectify = finish == Finish.RECTIFY
        return self._append((lambda x: layer(x).relu_()) if rectify else layer, target)

    def down(self, conv: nn.Conv2d) -> int:
        return self._append(partial(F.conv2d, weight=_packed(conv.weight), stride=2), None)

    def up(self, conv: nn.ConvTranspose2d, target: int) -> int:
        layer = partial(F.conv_transpose2d, weight=_packed(conv.weight), stride=2)
        return self._append(layer, target)

    def finish(self, planes: int) -> None:
        self._outputs = planes
        self._targets = {target for _, target in self._layers}
        if self._stream is not None and not torch.cuda.is_current_stream_capturing():
            self._stream.synchronize()  # other streams will read these weights too

    def __call__(self, planes: Tensor, frame_bias: Tensor | None) -> Tensor:
        count, _, height, width = planes.shape
        cells = planes.new_zeros(count, height // 2, width // 2, self._inputs, dtype=torch.bfloat16)
        x = cells.permute(0, 3, 1, 2)
        _shuffled(x, planes.shape[1]).copy_(_in_cells(planes))
        bias = self._first_bias if frame_bias is None else frame_bias.bfloat16()
        kept: dict[int, Tensor] = {}
        for number, (layer, target) in enumerate(self._layers):
            x = layer(x) if target is None else kept[target].add_(layer(x))
            if number == 0 and bias is not None:
                x += bias[..., None, None]
            if number in self._targets:
                kept[number] = x
        result = planes.new_empty(count, self._outputs, height, width)
        _in_cells(result).copy_(_shuffled(x, self._outputs))
        return result

    def _append(self, layer: Callable[[Tensor], Tensor], target: int | None) -> int:
        self._layers.append((layer, target))
        return len(self._layers) - 1 if target is None else target


def _packed(weight: Tensor) -> Tensor:
    outputs, inputs = (-length % _ALIGNMENT for length in weight.shape[:2])
    padded = F.pad(weight.detach(), [0, 0, 0, 0, 0, inputs, 0, outputs])
    return padded.to(torch.bfloat16, memory_format=torch.channels_last)


def _in_cells(planes: Tensor) -> Tensor:
    """A view (B, C, H / 2, 2, W / 2, 2)."""
    return planes.unflatten(3, (-1, 2)).unflatten(2, (-1, 2))


def _shuffled(features: Tensor, planes: int) -> Tensor:
    """The same view of a feature map, so that one copy changes order, layout and dtype."""
    return features[:, : 4 * planes].unflatten(1, (planes, 2, 2)).permute(0, 1, 4, 2, 5, 3)
