"""Tiles, streams and threads. Small limits stand in for large images."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pydenoise import denoise, estimate_noise
from pydenoise.arrays.layout import Layout
from pydenoise.arrays.tiles import tiles
from pydenoise.methods import tiled
from pydenoise.ops import network
from tests.images import noisy_pattern, pattern, rms


@pytest.mark.parametrize("options", [{}, {"sigma": 12}, {"quality": "best", "impulses": False}])
def test_tiles_give_the_whole_result(in_floats, monkeypatch, options):
    noisy = noisy_pattern(*((203, 2700) if "quality" in options else (403, 1300)))
    noisy[90:130, 300:600], noisy[::7, ::9], noisy[150:, 500:800] = np.nan, np.nan, 255
    wholes = denoise(noisy, **options), denoise(noisy.T, **options)
    monkeypatch.setitem(tiled.TILE, "cpu", 150_000)
    for image, whole in zip((noisy, noisy.T), wholes, strict=True):
        np.testing.assert_allclose(denoise(image, **options), whole, atol=0.01)


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_16_bit_products_change_only_the_rounding(monkeypatch, quality):
    noisy = noisy_pattern(100, 1500, sigma=12)
    monkeypatch.setitem(tiled.TILE, "cpu", 100_000)
    result = denoise(noisy, quality=quality)
    monkeypatch.undo()
    monkeypatch.setattr(network, "FASTEST", {})
    difference = (result - denoise(noisy, quality=quality)) / 12
    assert difference.std() < 0.003 and np.abs(difference).max() < 0.1


@given(st.integers(1, 30_000), st.integers(1, 30_000), st.integers(1 << 20, 1 << 23))
def test_tiles_cover_a_frame_once_within_their_budget(height, width, pixels):
    layout = Layout((height, width), None)
    found = tiles(next(layout.batches(0)), pixels, 184, 8)
    assert sum(layout.size(tile.core) for tile in found) == height * width
    assert max(layout.size(tile.padded) for tile in found) < 1.05 * pixels
    assert all(cut.start % 8 == 0 for tile in found for cut in tile.padded[2:])


def test_a_large_frame_is_equally_good_in_every_corner(rng, monkeypatch):
    monkeypatch.setitem(tiled.TILE, "cpu", 800_000)
    noisy = rng.normal(30_000, 5, (1100, 1100)).astype(np.float32)
    result = denoise(noisy)
    errors = [rms(result[::y, ::x][:200, :200], 30_000) for y in (1, -1) for x in (1, -1)]
    assert max(errors) < min(0.8, 1.5 * min(errors))
    np.testing.assert_array_equal(denoise(noisy, noise=estimate_noise(noisy)), result)


def test_a_small_object_in_a_large_blank_frame_is_found():
    image = np.zeros((1500, 1500), np.float32)
    image[10:74, 10:74] = noisy_pattern(64, 64)
    assert rms(denoise(image)[10:74, 10:74], pattern(64, 64)) < 5


@pytest.mark.parametrize("kind", ["memmap", "zarr", "h5py"])
def test_arrays_on_disk_stream_through_out(tmp_path, kind):
    stack = np.stack([noisy_pattern(seed=i) for i in range(5)]).astype(np.uint16)

    def on_disk(name):
        if kind == "memmap":
            return np.memmap(tmp_path / name, stack.dtype, "w+", shape=stack.shape)
        library = pytest.importorskip(kind)
        if kind == "zarr":
            return library.create_array(tmp_path / name, shape=stack.shape, dtype=stack.dtype)
        return library.File(tmp_path / name, "w").create_dataset("x", stack.shape, stack.dtype)

    source, out = on_disk("in"), on_disk("out")
    source[:] = stack
    assert denoise(source, out=out) is out
    np.testing.assert_array_equal(out[:], denoise(stack))
    with pytest.raises(ValueError, match="shares its storage"):
        denoise(source, out=source)


def test_a_stack_past_two_to_the_31_elements(tmp_path):
    stack = np.memmap(tmp_path / "sparse", np.uint8, "w+", shape=(2060, 1024, 1024))
    stack[-1] = noisy_pattern(1024, 1024).clip(0, 255)
    written = {}

    class Ends:
        shape, dtype = stack.shape, stack.dtype

        def __setitem__(self, index, frames):
            if frames.any():
                written[index[0].start] = frames[0].copy()

    denoise(stack, out=Ends())
    assert list(written) == [2059]
    np.testing.assert_array_equal(written[2059], denoise(stack[-1]))


def test_threads_change_no_more_than_rounding(threads):
    noisy, results = noisy_pattern(150, 200), []
    for count in (1, 2, 3):
        threads(count)
        results.append(denoise(noisy))
        np.testing.assert_array_equal(denoise(noisy), results[-1])
    np.testing.assert_allclose(results[1:], [results[0]] * 2, atol=1e-3)


def test_python_threads_and_global_state():
    def state():
        return torch.get_num_threads(), torch.is_grad_enabled(), torch.get_rng_state().tolist()

    images, before = [noisy_pattern(seed=i) for i in range(16)], state()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(denoise, images))
    np.testing.assert_allclose(results, [denoise(image) for image in images], atol=1e-3)
    assert state() == before
