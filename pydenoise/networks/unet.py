"""The one network architecture: a three-level residual U-Net at half resolution."""

from typing import NamedTuple, cast
from weakref import WeakKeyDictionary

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pydenoise.ops import cudnn, native, winograd
from pydenoise.ops.network import Products, Program, fastest_products
from pydenoise.ops.winograd import Finish

STRIDE = 8  # sides must be multiples of this
LEAST_SIDE = 24  # the features' medians need five cells


AnyProgram = Program | cudnn.Program


class _Packed(NamedTuple):
    layers: list[nn.Module]  # walking the module tree would take longer than a small image
    state: object
    program: AnyProgram | None


# Packed weights hold addresses, so they stay out of modules, which are copied and pickled.
_packed: WeakKeyDictionary[nn.Module, _Packed] = WeakKeyDictionary()


class Size(NamedTuple):
    widths: tuple[int, int, int]  # channels at 1/2, 1/4 and 1/8 resolution; multiples of 16
    blocks: tuple[int, int, int, int, int]  # residual blocks down the U and up again

    @property
    def reach(self) -> int:
        """How far an output pixel can see, after a further 3×3 filter. It is in whole strides."""
        convolutions = [2 * count for count in self.blocks]
        pixels = sum(n * step for n, step in zip(convolutions, (2, 4, 8, 4, 2), strict=True))
        return -(-(pixels + 2 * 2 + STRIDE) // STRIDE) * STRIDE


def _padded(length: int, stride: int = STRIDE, least: int = LEAST_SIDE) -> int:
    return max((length + stride - 1) // stride * stride, least)


def _mirrored(length: int, device: torch.device) -> Tensor:
    period = max(2 * length - 2, 1)
    place = torch.arange(_padded(length), device=device) % period
    return torch.minimum(place, period - place)


def pad(image: Tensor) -> Tensor:
    """Mirror the bottom and right edges out to sides that the networks take."""
    height, width, device = image.shape[2], image.shape[3], image.device
    if not torch.jit.is_scripting():
        if torch.compiler.is_compiling():  # a branch would tie the graph to some sizes
            image = image.index_select(2, _mirrored(height, device))
            return image.index_select(3, _mirrored(width, device))
    if _padded(height) > height:
        image = image.index_select(2, _mirrored(height, device))
    if _padded(width) > width:
        image = torch.cat([image, image.index_select(3, _mirrored(width, device)[width:])], 3)
    return image


def _has_bfloat16(x: Tensor) -> bool:
    return x.is_cuda and torch.cuda.get_device_capability(x.device) >= (8, 0)


def _trains_on_kernel(layer: nn.Module, x: Tensor) -> bool:
    in_floats = x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return layer.training and x.is_cpu and in_floats


class Conv(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, padding=1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if _trains_on_kernel(self, x):
                return winograd.Convolution.apply(x, self.weight, self.bias)
        return F.conv2d(x, self.weight, self.bias, padding=1)


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Conv(width, width)
        self.second = Conv(width, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(F.relu(self.first(x), inplace=True))


class Blocks(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if len(self) and _trains_on_kernel(self, x):
                return winograd.ResidualBlocks.apply(x, *self.parameters())
        for block in self:
            x = block(x)
        return x


class UNet(nn.Module):
    """Maps planes (B, inputs, H, W) to (B, outputs, H, W). `bias` (B, width) is added early on.

    Unless it is `exact`, the CPU kernel multiplies in 16 bits where that is faster.
    """

    def __init__(self, inputs: int, outputs: int, size: Size, exact: bool = True) -> None:
        super().__init__()
        self.size, self.exact = size, exact
        fine, middle, coarse = size.widths
        self.head = Conv(4 * inputs, fine)
        self.down1 = nn.Conv2d(fine, middle, 2, 2, bias=False)
        self.down2 = nn.Conv2d(middle, coarse, 2, 2, bias=False)
        self.up2 = nn.ConvTranspose2d(coarse, middle, 2, 2, bias=False)
        self.up1 = nn.ConvTranspose2d(middle, fine, 2, 2, bias=False)
        self.tail = Conv(fine, 4 * outputs, bias=False)
        self.encode1, self.encode2, self.bottom, self.decode2, self.decode1 = (
            Blocks(*(Block(width) for _ in range(count)))
            for width, count in zip((fine, middle, coarse, middle, fine), size.blocks, strict=True)
        )
        nn.init.zeros_(self.tail.weight)

    def forward(self, planes: Tensor, bias: Tensor | None = None) -> Tensor:
        if not torch.jit.is_scripting():
            program = self.packed_for(planes)
            if program is not None:
                frame_bias = None if bias is None else bias + cast(Tensor, self.head.bias)
                return program(planes, frame_bias)
            if _has_bfloat16(planes):
                with torch.autocast("cuda", torch.bfloat16, cache_enabled=False):
                    return self._convolve(planes, bias)
        return self._convolve(planes, bias)

    def _convolve(self, planes: Tensor, bias: Tensor | None) -> Tensor:
        fine = self.head(F.pixel_unshuffle(planes, 2))
        if bias is not None:
            fine = fine + bias[:, :, None, None].to(fine.dtype)
        fine = self.encode1(fine)
        middle = self.encode2(self.down1(fine))
        middle = self.decode2(middle + self.up2(self.bottom(self.down2(middle))))
        fine = self.decode1(fine + self.up1(middle))
        return F.pixel_shuffle(self.tail(fine).to(planes.dtype), 2).contiguous()

    def packed_for(self, planes: Tensor) -> AnyProgram | None:
        """The packed network, unless torch has to run it. It is packed again when it changes."""
        # A graph that trains on a GPU changes the weights unseen.
        packs = planes.is_cpu or (_has_bfloat16(planes) and not self.training)
        if not packs or not native.can_bypass_torch():
            return None
        packed = _packed.get(self) or _Packed([*self.modules()][1:], None, None)
        weights = [
            w for layer in packed.layers for w in layer._parameters.values() if w is not None
        ]
        same = (
            planes.dtype == weights[0].dtype == torch.float32 and weights[0].device == planes.device
        )
        if not same or not native.can_bypass_torch(planes, *weights):
            return None
        products = Products.FLOATS if self.exact else fastest_products()
        state = products, [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in weights]
        if packed.state != state:
            program = (
                Program(planes.shape[1], products)
                if planes.is_cpu
                else cudnn.Program(planes.device)
            )
            packed = _packed[self] = _Packed(packed.layers, state, self._describe(program))
        return packed.program

    def _describe(self, program: AnyProgram) -> AnyProgram:
        """Fill an empty program with this network's layers."""

        def run(blocks: Blocks, stream: int) -> int:
            for block in cast(list[Block], blocks):
                program.convolve(block.first, Finish.RECTIFY)
                program.convolve(block.second, Finish.ADD, stream)
            return stream

        fine = run(self.encode1, program.convolve(self.head, Finish.STORE))
        middle = run(self.encode2, program.down(self.down1))
        run(self.bottom, program.down(self.down2))
        run(self.decode2, program.up(self.up2, middle))
        run(self.decode1, program.up(self.up1, fine))
        program.convolve(self.tail, Finish.STORE)
        program.finish(self.tail.out_channels // 4)
        return program
