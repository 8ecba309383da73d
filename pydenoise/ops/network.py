"""Convolutional networks on the CPU kernel. `Layer` in operators.h describes the table's rows."""

from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pydenoise.ops import native, winograd
from pydenoise.ops.winograd import Finish

_READ, _CONVOLVE, _DOWN, _UP, _WRITE = range(5)


class Program:
    """A chain of layers with their weights packed once. Each method returns the map it writes."""

    def __init__(self, planes: int, integers: bool) -> None:
        self._rows = [[_READ, 0, 0, planes, winograd.whole_vectors(4 * planes), 0, 0, 0]]
        self._arrays: list[Tensor] = []  # until `finish`, rows number these from 1
        self._integers = integers

    def convolve(self, conv: nn.Conv2d, finish: Finish, target: int | None = None) -> int:
        return self._append(_CONVOLVE, finish, target, conv, winograd.pack(conv.weight.double()))

    def down(self, conv: nn.Conv2d) -> int:
        matrix = conv.weight.permute(2, 3, 1, 0).flatten(0, 2)
        return self._append(_DOWN, Finish.STORE, None, conv, matrix)

    def up(self, conv: nn.ConvTranspose2d, target: int) -> int:
        matrix = conv.weight.permute(0, 2, 3, 1).flatten(1)
        return self._append(_UP, Finish.ADD, target, conv, matrix)

    def finish(self, planes: int) -> None:
        self._rows.append([_WRITE, 0, self._rows[-1][2], 0, planes, 0, 0, 0])
        # One block, so that it gets huge pages. Each array starts on a cache line.
        padded = [F.pad(w, [0, -w.numel() % 16]) for w in self._arrays]
        self._weights = native.empty(padded[0], [max(sum(map(len, padded)), 1 << 20)])
        torch.cat(padded, out=self._weights[: sum(map(len, padded))])
        starts = [0, *accumulate((w.nbytes for w in padded), initial=self._weights.data_ptr())]
        rows = [[*row[:5], *(starts[number] for number in row[5:])] for row in self._rows]
        self._table, self._arrays = torch.tensor(rows, device="cpu"), []

    def __call__(self, planes: Tensor, frame_bias: Tensor | None) -> Tensor:
        count, _, height, width = planes.shape
        result = native.empty(planes, (count, self._rows[-1][4], height, width))
        layers = self._table.data_ptr(), len(self._rows)
        shape = count, height, width
        native.call("run_network", shape, *layers, planes, frame_bias, result, scratch=True)
        return result

    def _append(
        self,
        kind: int,
        finish: int,
        target: int | None,
        conv: nn.Conv2d | nn.ConvTranspose2d,
        matrices: Tensor,
    ) -> int:
        target = len(self._rows) if target is None else target
        outputs = winograd.whole_vectors(conv.out_channels)
        self._rows.append([kind, finish, target, conv.in_channels, outputs, 0, 0, 0])
        weights, step = _in_pairs(matrices) if self._integers else (matrices.float(), None)
        for column, array in enumerate((weights, conv.bias, step), 5):
            if array is not None:
                self._arrays.append(array.detach().ravel().view(torch.int32))
                self._rows[-1][column] = len(self._arrays)
        return target


def _in_pairs(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """16-bit integers (..., rows / 2, columns, 2), and the step between them."""
    step = matrices.norm(dim=-2).max().clamp_min(1e-20) / 32700
    return (matrices / step).round().short().unflatten(-2, (-1, 2)).mT, step.float()
