import numpy as np
import pytest

from pydenoise import denoise
from tests.images import noisy_pattern

da = pytest.importorskip("dask.array")


def test_small_frames_each_have_their_own_noise():
    stack = np.stack([noisy_pattern(64, 80, 3, sigma=s) for s in (3, 10, 30, 5, 8)])
    invalid = np.eye(64, 80, dtype=bool)
    lazy = denoise(da.from_array(stack, (2, 30, 50, 1)), invalid=invalid)
    assert isinstance(lazy, da.Array) and lazy.chunksize == (2, 30, 50, 1)
    np.testing.assert_allclose(lazy.compute(), denoise(stack, invalid=invalid), atol=0.01)


def test_nothing_runs_until_it_is_asked_for():
    broken = da.map_blocks(
        lambda x: 1 // 0, da.zeros((3000, 3000), chunks=1000), meta=np.empty((0, 0))
    )
    assert denoise(broken, dtype=np.float32).dtype == np.float32


def test_zarr_to_zarr_on_a_cluster_has_no_seams(tmp_path, in_floats, monkeypatch):
    monkeypatch.setenv("PYDENOISE_ISA", "baseline")  # the workers multiply in floats too
    distributed, zarr = pytest.importorskip("distributed"), pytest.importorskip("zarr")
    frames = (
        np.stack([noisy_pattern(480, 2300, sigma=s) * 100 for s in (5, 25)])
        .clip(0)
        .astype(np.uint16)
    )
    zarr.create_array(tmp_path / "in", data=frames, chunks=(1, 300, 550))
    with distributed.Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ):
        denoise(da.from_zarr(str(tmp_path / "in")), channel_axis=None).to_zarr(
            str(tmp_path / "out")
        )
    difference = zarr.open(tmp_path / "out")[:] - denoise(frames, channel_axis=None).astype(int)
    assert np.abs(difference).max() <= 1  # where σ is 500 or more
