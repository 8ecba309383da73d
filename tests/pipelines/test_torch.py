import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from pydenoise import cnn_em, denoise
from pydenoise.cli import main
from pydenoise.nn import Denoiser, GaussianDenoiser, export
from tests.images import noisy_pattern, pattern, rms


def batch(channels=1, height=40, width=52):
    images = [noisy_pattern(height, width, channels, seed=seed) for seed in range(2)]
    return torch.tensor(np.stack(images)).permute(0, 3, 1, 2)


@pytest.fixture(params=[Denoiser, GaussianDenoiser])
def module(request):
    return request.param()


def call(module, x):
    return (
        module(x) if isinstance(getattr(module, "_orig_mod", module), Denoiser) else module(x, 12.0)
    )


def close(a, b):
    torch.testing.assert_close(a, b, atol=0.02, rtol=0, check_dtype=False, check_device=False)


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_modules_are_denoise(channels):
    x = batch(channels)
    close(Denoiser()(x), denoise(x, channel_axis=1))
    close(GaussianDenoiser()(x, 12), denoise(x, channel_axis=1, sigma=12))


def test_to_pickle_and_autocast(in_floats, module):
    expected = call(module, batch())
    with torch.autocast("cpu", torch.bfloat16):
        close(call(module, batch()), expected)
    with torch.inference_mode():
        close(call(module, batch()), expected)
    close(call(pickle.loads(pickle.dumps(module)), batch()), expected)
    double = call(module.to(torch.float64), batch().double())
    assert double.dtype == torch.float64
    close(double, expected)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_after_a_call_in_the_parent(module):
    expected = call(module, batch())
    options = {"num_workers": 2, "timeout": 60, "multiprocessing_context": "fork"}
    loader = DataLoader([batch()] * 4, None, collate_fn=lambda x: call(module, x), **options)
    close(list(loader), [expected] * 4)


def test_compile(module):
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    close(call(compiled, batch()), call(module, batch()))


@pytest.mark.parametrize("compiled", [False, True])
def test_gradients_reach_the_input(in_floats, module, compiled):
    x = batch(3).requires_grad_()
    result = call(torch.compile(module, backend="aot_eager") if compiled else module, x)
    close(result, call(module, x.detach()))
    result.sum().backward()
    assert x.grad.mean().item() == pytest.approx(1, abs=1e-3)  # adding b to x adds b to the result


def test_sigma_as_a_number_a_list_or_a_map():
    prior, x = GaussianDenoiser(), batch(3, 40, 200)
    low, high = prior(x, 3), prior(x, torch.tensor(12.0))
    close(prior(x, torch.tensor([3.0, 12])), torch.stack([low[0], high[1]]))
    mapped = prior(x, torch.where(torch.arange(200) < 100, 3, 12).expand(2, 1, 40, 200))
    assert rms(mapped[..., :40], low[..., :40]) < 0.1 > rms(mapped[..., -40:], high[..., -40:])
    assert rms(low, x) < 0.4 * rms(high, x)
    close(prior(x, 0), x)


needs_torchscript = pytest.mark.skipif(not hasattr(torch.jit, "load"), reason="torch removed it")


@pytest.mark.parametrize(
    ("name", "load"),
    [
        pytest.param("prior.pt", "torch.jit.load('prior.pt')", marks=needs_torchscript),
        ("prior.pt2", "torch.export.load('prior.pt2').module()"),
    ],
)
def test_exports_load_without_pydenoise(tmp_path, name, load):
    assert main(["export", "-o", str(tmp_path / name)]) == 0
    inputs = [batch(), batch(1, 64, 48)[:1], batch(1, 9, 131)]
    torch.save(inputs, tmp_path / "inputs")
    code = f"""import sys, torch; sys.modules['pydenoise'] = None; prior = {load}
torch.save([prior(x, torch.tensor(12.0)) for x in torch.load('inputs')], 'results')"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    close(torch.load(tmp_path / "results"), [GaussianDenoiser()(x, 12) for x in inputs])
    path = tmp_path / name
    prior = path if name == "prior.pt" else torch.export.load(path).module()
    assert rms(cnn_em(noisy_pattern(), denoiser=prior).image, cnn_em(noisy_pattern()).image) < 0.05


def test_a_torch_without_torchscript_is_named(tmp_path, monkeypatch):
    monkeypatch.delattr(torch.jit, "load", raising=False)
    with pytest.raises(RuntimeError, match=r"has no TorchScript: export to a \.pt2"):
        export(tmp_path / "prior.pt")
    assert not list(tmp_path.iterdir())
    torch.save(torch.ones(1), tmp_path / "prior.pt")
    with pytest.raises(RuntimeError, match="has no TorchScript: pass the prior as a callable"):
        cnn_em(noisy_pattern(), denoiser=tmp_path / "prior.pt")


def test_the_main_path_warns_of_nothing():
    code = (
        "import numpy, pydenoise as p; x = numpy.random.rand(40, 40, 3); p.denoise(x); p.cnn_em(x)"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)


def test_deblurring_with_deepinv():
    deepinv = pytest.importorskip("deepinv")
    clean = torch.tensor(pattern(64, 64))[None, None] / 255
    blur = deepinv.physics.BlurFFT((1, 64, 64), torch.ones(1, 1, 5, 5) / 25)
    blurred = blur(clean) + 0.01 * torch.randn(
        clean.shape, generator=torch.Generator().manual_seed(0)
    )
    solver = deepinv.optim.DPIR(sigma=0.01, denoiser=GaussianDenoiser())
    assert rms(solver(blurred, blur).detach(), clean) < 0.5 * rms(blurred, clean)
