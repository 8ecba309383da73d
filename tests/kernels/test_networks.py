"""The fused passes and the convolution kernel, against their plain definitions in float64."""

import copy

import pytest
import torch

from pydenoise.networks import features, fused
from pydenoise.networks.unet import Block, Blocks, Conv, Size, UNet
from pydenoise.noise.fit import NoiseFit
from pydenoise.ops import cudnn, native
from pydenoise.ops.network import FASTEST, Products
from tests.conftest import VECTOR_SETS
from tests.kernels.reference import assert_close, host


def flatten(values):
    if isinstance(values, torch.Tensor):
        return [values]
    return [tensor for value in values for tensor in flatten(value)]


@pytest.mark.parametrize("shape", [(2, 1, 24, 24), (1, 3, 40, 152), (1, 1, 136, 72)])
def test_fused_passes(put, rng, shape):
    frames, channels = shape[:2]

    def random(*sizes):
        return torch.tensor(rng.uniform(0.2, 1, sizes)).float().double()

    def like(value):
        if isinstance(value, tuple):
            return type(value)(*map(like, value))
        return None if value is None else put(value.numpy())

    def agree(name, *arguments):
        expected = getattr(features, name)(*arguments)
        found = getattr(fused, name)(*map(like, arguments))
        for mine, theirs in zip(flatten(found), flatten(expected), strict=True):
            assert_close(mine, host(theirs), ulps=1000)
        return expected

    image = torch.tensor(rng.standard_t(2, shape)).float().double().clamp(-20, 9)
    limits = torch.tensor([-20.0, 9.0, 0.25]).double().expand(frames, channels, 3)
    answer = 20 * random(frames, 4 * channels, *shape[2:]) - 8
    fit = NoiseFit(*(random(frames, channels, n) for n in (3, 3, 1, 1, 2)), limits)
    centre = agree("median", image)
    scale = agree("local_scale", image, centre)
    agree("steps", image, random(frames, 1, 1, 1))
    agree("pilot_planes", image, centre, scale, limits)
    agree("pilot_result", image, centre, scale, answer[:, : 3 * channels])
    _, unit = agree("refiner_planes", image, random(*shape), random(*shape), fit)
    agree("finisher_planes", image, random(*shape), random(*shape), fit, -image, unit)
    agree("refiner_result", image, centre, random(*shape), unit, answer)
    taps = random(frames, 27 * channels**2) - 0.6
    drafted = random(*shape), random(*shape)
    for model in fit, fit._replace(ratios=fit.ratios[..., :2], variances=fit.variances[..., :2]):
        agree("update", image, *drafted, model, unit, random(*shape), answer - 4, taps)


@pytest.mark.parametrize("passes", [features, fused])
def test_the_update_can_take_a_wiener_step_that_no_hot_pixel_joins(passes):
    zero = torch.zeros(1, 1, 24, 24)
    image, sigma, doubt = zero + 0.1, 2.0, 1.5
    image[..., 9, 9] = 1e6
    fit = NoiseFit(*(torch.tensor([[[x]]]) for x in (1.0, sigma**2, 0.0, 0.0, 0.0, 0.0)))
    taps = torch.zeros(1, 3, 3, 3)
    taps[0, 1, 1, 1] = 2  # the planes are at half scale
    draft, answer = (image, zero, zero + doubt), zero.repeat(1, 4, 1, 1)
    found = passes.update(*draft, fit, zero + sigma, zero, answer, taps.flatten(1))
    variance = 1 / (doubt**-2 + sigma**-2)
    expected = image.where(image < 1, 0) * variance / (variance + sigma**2)
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def test_no_zinger_sways_the_median_wherever_it_is():
    places = torch.eye(100).view(100, 1, 10, 10)
    zingers = torch.nn.functional.max_pool2d(places, 3, 1, 1)
    assert not features.median(zingers).any()


@pytest.mark.parametrize("instruction_set", VECTOR_SETS)
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("shape", [(1, 8, 8), (5, 24, 40), (1, 600, 104), (1, 40, 1000)])
@torch.no_grad()
def test_convolution_kernel(monkeypatch, threads, instruction_set, count, shape):
    monkeypatch.setattr(native, "instruction_set", instruction_set)
    threads(count)
    torch.manual_seed(0)
    network = UNet(3, 2, Size((16, 32, 48), (1, 1, 2, 0, 1)))
    network.tail.reset_parameters()
    planes, bias = torch.randn(shape[0], 3, *shape[1:]), torch.randn(shape[0], 16)
    expected = copy.deepcopy(network).double()(planes.double(), bias.double())
    assert_close(network(planes, bias), host(expected))


@pytest.mark.parametrize("instruction_set", VECTOR_SETS)
@pytest.mark.parametrize("gain", [0, 1e-6, 1, 1e6])
@pytest.mark.parametrize(("inputs", "widths"), [(5, (16, 16, 48)), (8, (32, 64, 96))])
@torch.no_grad()
def test_integer_convolution_kernel(monkeypatch, threads, instruction_set, gain, inputs, widths):
    monkeypatch.setattr(native, "instruction_set", instruction_set)
    monkeypatch.setitem(FASTEST, instruction_set, Products.INTEGERS)
    torch.manual_seed(0)
    network = UNet(inputs, 3, Size(widths, (1, 1, 1, 1, 1)), exact=False)
    network.tail.reset_parameters()
    planes = gain * torch.randn(1, inputs, 200, 168)
    expected = copy.deepcopy(network).double()(planes.double())
    threads(1)
    found = network(planes)
    assert 1e-5 < (found - expected).norm() / expected.norm() < 4e-3  # bfloat16 gives 5e-3
    threads(3)
    assert network(planes).equal(found)


@pytest.mark.skipif("avx512+amx" not in native.INSTRUCTION_SETS, reason="needs AMX")
@pytest.mark.parametrize("shape", [(1, 8, 8), (5, 24, 40), (1, 600, 104), (1, 40, 1000)])
@pytest.mark.parametrize(("inputs", "widths"), [(5, (16, 16, 48)), (10, (48, 64, 112))])
@torch.no_grad()
def test_bfloat16_convolution_kernel(monkeypatch, threads, shape, inputs, widths):
    monkeypatch.setattr(native, "instruction_set", "avx512+amx")
    torch.manual_seed(0)
    network = UNet(inputs, 9, Size(widths, (1, 1, 1, 0, 1)), exact=False)
    network.tail.reset_parameters()
    planes, bias = torch.randn(shape[0], inputs, *shape[1:]), torch.randn(shape[0], widths[0])
    expected = copy.deepcopy(network).double()(planes.double(), bias.double())
    threads(1)
    found = network(planes, bias)
    assert 1e-5 < (found - expected).abs().max() / expected.std() < 0.03
    threads(3)
    native._thread.scratch.numpy().fill(255)  # NaN wherever the kernel has not written
    assert network(planes, bias).equal(found)


@pytest.mark.parametrize("shape", [(1, 8, 8), (5, 24, 40), (1, 200, 104)])
@pytest.mark.parametrize(("inputs", "widths"), [(5, (16, 16, 48)), (8, (32, 64, 96))])
@torch.no_grad()
def test_the_program_for_cudnn(device, shape, inputs, widths):
    torch.manual_seed(0)
    network = UNet(inputs, 3, Size(widths, (1, 2, 1, 0, 1)))
    network.tail.reset_parameters()
    planes, bias = torch.randn(shape[0], inputs, *shape[1:]), torch.randn(shape[0], widths[0])
    expected = copy.deepcopy(network).double()(planes.double(), bias.double())
    program = network.to(device)._describe(cudnn.Program(torch.device(device)))
    found = program(planes.to(device), bias.to(device) + network.head.bias).cpu()
    assert (found - expected).abs().max() < 0.05 * expected.std()


@pytest.mark.parametrize("instruction_set", VECTOR_SETS)
@torch.no_grad()
def test_integers_do_not_overflow(monkeypatch, instruction_set):
    """All of a tile's energy is in the one pattern that the transform magnifies most."""
    monkeypatch.setattr(native, "instruction_set", instruction_set)
    monkeypatch.setitem(FASTEST, instruction_set, Products.INTEGERS)
    line = torch.tensor([0, 0, 0, 1, 0, -2.5, 0, 1, 0, 0, 0, 0])
    for lit in (1, 16):
        network = UNet(4, 1, Size((16, 16, 16), (0, 0, 0, 0, 0)), exact=False)
        for weights in network.parameters():
            weights.zero_()
        network.head.weight[:, :lit, 0, 0] = network.tail.weight[:, 0, 1, 1] = 1
        channels = (torch.arange(16) < lit)[:, None, None] * line[:, None] * line
        planes = torch.pixel_shuffle(channels[None], 2)
        expected = copy.deepcopy(network).double()(planes.double())
        assert (network(planes) - expected).abs().max() < 0.01 * expected.abs().max()


@torch.no_grad()
def test_packed_weights_follow_the_module():
    network, planes = UNet(1, 1, Size((16, 16, 16), (0, 0, 0, 0, 0))), torch.ones(1, 1, 8, 8)
    assert not network(planes).any()
    network.tail.weight.fill_(1)
    assert network(planes).any()


@pytest.mark.parametrize("instruction_set", VECTOR_SETS)
@pytest.mark.parametrize(
    ("inputs", "outputs", "shape"),
    [(20, 12, (3, 10, 13)), (32, 32, (9, 24, 8)), (16, 48, (1, 1, 1))],
)
@pytest.mark.parametrize("blocks", [0, 2])
def test_training_convolution(monkeypatch, instruction_set, inputs, outputs, shape, blocks):
    monkeypatch.setattr(native, "instruction_set", instruction_set)
    torch.manual_seed(0)
    layer = Blocks(*(Block(inputs) for _ in range(blocks))) if blocks else Conv(inputs, outputs)
    x = torch.randn(shape[0], inputs, *shape[1:])

    def results(layer, x):
        y = layer(x.requires_grad_())
        return y, *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])

    expected = results(copy.deepcopy(layer).double(), x.double())
    for mine, theirs in zip(results(layer, x), expected, strict=True):
        assert_close(mine, host(theirs), ulps=200 * theirs.abs().max().item())


def test_reach_bounds_what_a_pixel_sees():
    size = Size((16, 16, 16), (1, 1, 2, 1, 0))
    network = UNet(1, 1, size).eval()
    network.tail.reset_parameters()
    planes = torch.randn(1, 1, 8, 256, requires_grad=True)
    network(planes)[..., 120:128].sum().backward()
    seen = planes.grad.abs().sum((0, 1, 2)).nonzero()
    assert 120 - size.reach <= seen.min() < 120 - size.reach + 16
    assert seen.max() < 128 + size.reach
