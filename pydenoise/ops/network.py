"""Convolutional networks on the CPU kernel. `Layer` in operators.h describes the table's rows."""

from enum import IntEnum
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pydenoise.ops import native, winograd
from pydenoise.ops.winograd import Finish

_READ, _CONVOLVE, _DOWN, _UP, _WRITE = range(5)


class Products(IntEnum):
    FLOATS = 0
    INTEGERS = 1
    BFLOAT16 = 2


FASTEST = {"avx2": Products.INTEGERS, "avx512": Products.INTEGERS, "avx512+amx": Products.BFLOAT16}


def fastest_products() -> Products:
    return FASTEST.get(native.instruction_set, Products.FLOATS)


class Program:
    """A chain of layers with their weights packed once. Each method returns the map it writes."""

    def __init__(self, planes: int, products: Products) -> None:
        self._rows = [[_READ, 0, 0, planes, winograd.whole_vectors(4 * planes), 0, 0, 0]]
        self._arrays: list[Tensor] = []  # until `finish`, rows number these from 1
        self._products = products

    def convolve(self, conv: nn.Conv2d, finish: Finish, target: int | None = None) -> int:
        if self._products == Products.BFLOAT16:
            padding = [0, -conv.out_channels % 16, 0, -conv.in_channels % 16]
            matrices = F.pad(conv.weight.permute(2, 3, 1, 0), padding).flatten(1, 2)
        else:
            matrices = winograd.pack(conv.weight.double())
        return self._append(_CONVOLVE, finish, target, conv, matrices)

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
        rows = [[*row[:5], *(starts[n] for n in row[5:]), self._products] for row in self._rows]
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
        weights, step = matrices.float(), None
        if self._products == Products.INTEGERS:
            weights, step = _in_pairs(matrices)
        elif self._products == Products.BFLOAT16:
            weights = _in_tiles(matrices)
        for column, array in enumerate((weights, conv.bias, step), 5):
            if array is not None:
                self._arrays.append(array.detach().ravel().view(torch.int32))
                self._rows[-1][column] = len(self._arrays)
        return target


def _in_pairs(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """16-bit integers (..., rows / 2, columns, 2), and the step between them."""
    step = matrices.norm(dim=-2).max().clamp_min(1e-20) / 32700
    return (matrices / step).round().short().unflatten(-2, (-1, 2)).mT, step.float()


def _in_tiles(matrices: Tensor) -> Tensor:
    """bfloat16 (columns / 16, rows / 2, 16, 2), with each matrix's rows padded to whole tiles."""
    padded = F.pad(matrices, [0, 0, 0, -matrices.shape[-2] % 32]).bfloat16()
    return padded.reshape(-1, 2, padded.shape[-1] // 16, 16).permute(2, 0, 3, 1)
