import numpy as np
import pytest
import torch
from PIL import Image

from pydenoise import stored
from pydenoise.cli import main
from pydenoise.dbm import DBMDenoiser
from tests.images import rms

SMALL = {"layers": (48, 32), "epochs": 40}


def bars(count, seed, grey=False):
    """A bright row and a bright column, and the same with noise."""
    rng = np.random.default_rng(seed)
    rows, columns = (np.eye(n)[rng.integers(n, size=count)] for n in (6, 8))
    clean = np.maximum(rows[:, :, None], columns[:, None])
    if grey:
        clean = 0.2 + clean * rng.uniform(0.2, 0.7, (count, 1, 1))
    return clean, np.clip(clean + rng.normal(0, 0.15 if grey else 0.4, clean.shape), 0, 1)


def gain(denoiser, **options):
    clean, noisy = bars(200, 1, **options)
    return 20 * np.log10(rms(noisy, clean) / rms(denoiser.transform(noisy), clean))


@pytest.fixture(scope="module")
def fitted():
    return DBMDenoiser(**SMALL).fit(*bars(1000, 0))


def test_the_default_denoises(fitted):
    assert gain(fitted) > 6


def test_grey_levels():
    assert gain(DBMDenoiser(**SMALL).fit(*bars(1000, 0, grey=True)), grey=True) > 3


def test_structured_noise_is_learnt_as_it_is():
    clean, _ = bars(1000, 0)
    noisy = clean.copy()
    noisy[:, 1:4, 2:5] = 0.5
    assert rms(DBMDenoiser(**SMALL).fit(clean, noisy).transform(noisy), clean) < 0.5 * rms(
        noisy, clean
    )


@pytest.mark.parametrize("options", [{}, {"machine": "dbn"}, {"noise_nodes": "all"}])
def test_the_papers_method(tmp_path, options):
    denoiser = DBMDenoiser(**SMALL, method="paper", **options).fit(*bars(1000, 0))
    denoiser.save(tmp_path / "dbm")
    assert gain(DBMDenoiser.load(tmp_path / "dbm")) == gain(denoiser) > 0


def test_persistent_chains_learn_the_images():
    pairs = bars(1000, 0)
    denoiser = DBMDenoiser([48], method="paper", persistent=True, epochs=200).fit(*pairs)
    assert rms(denoiser.transform(pairs[0]), pairs[0]) < 0.7 * pairs[0].std()


def test_noise_nodes_take_their_clean_mean():
    clean, noisy = bars(300, 0)
    denoiser = DBMDenoiser(**SMALL, method="paper", threshold=0).fit(clean, noisy)
    assert denoiser.transform(noisy).std(0).max() < 1e-6  # every node is one, so nothing varies


def test_arrays_keep_their_kind(fitted):
    noisy = (255 * bars(5, 1)[1]).astype(np.uint8)
    expected = fitted.transform(noisy / 255)
    assert fitted.transform(noisy).dtype == np.uint8
    np.testing.assert_allclose(fitted.transform(noisy), 255 * expected, atol=0.51)
    np.testing.assert_allclose(fitted.transform(noisy[0] / 255), expected[0], atol=1e-3)
    assert fitted.transform(torch.tensor(noisy).half() / 255).dtype == torch.float16
    assert fitted.transform(noisy[:0]).shape == (0, 6, 8)


def test_a_seed_fixes_the_result_and_nothing_else():
    pairs, before = bars(50, 0), torch.get_rng_state()
    a, b, c = (
        DBMDenoiser([9], epochs=2, seed=seed).fit(*pairs).transform(pairs[1]) for seed in (1, 1, 2)
    )
    assert (a == b).all() and (a != c).any()
    assert torch.equal(torch.get_rng_state(), before)


def test_saved_files(fitted, tmp_path):
    fitted.save(tmp_path / "dbm")
    assert gain(DBMDenoiser.load(tmp_path / "dbm")) == gain(fitted)
    stored.save(tmp_path / "other", "network", {})
    with pytest.raises(ValueError, match="not a pydenoise dbm"):
        DBMDenoiser.load(tmp_path / "other")


def test_mistakes(fitted):
    clean, noisy = bars(9, 0)
    for call, cause in [
        (lambda: DBMDenoiser().transform(noisy), "call fit"),
        (lambda: DBMDenoiser().fit(clean, noisy[1:]), "pairs"),
        (lambda: DBMDenoiser().fit(clean * 255, noisy), "0…1"),
        (lambda: DBMDenoiser().fit(clean.astype(int), noisy), "uint8"),
        (lambda: DBMDenoiser(threshold=0.3), "method='paper'"),
        (lambda: fitted.transform(noisy * np.nan), "NaN"),
        (lambda: fitted.transform(noisy[:, 1:]), r"\(6, 8\)"),
    ]:
        with pytest.raises((RuntimeError, TypeError, ValueError), match=cause):
            call()


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_command_line(tmp_path, monkeypatch, mode):
    monkeypatch.chdir(tmp_path)
    clean, noisy = bars(1000, 0)
    np.save("clean.npy", clean)
    np.save("noisy.npy", noisy[:9])
    (tmp_path / "in").mkdir()
    Image.fromarray(np.uint8(255 * noisy[0])).convert(mode).save("in/0.png")
    assert (
        main(
            [
                "dbm",
                "fit",
                "clean.npy",
                "--variance",
                "0.16",
                "-o",
                "m",
                "--layers",
                "48",
                "--epochs",
                "40",
            ]
        )
        == 0
    )
    assert main(["dbm", "apply", "m", "noisy.npy", "-o", "out.npy"]) == 0
    assert main(["dbm", "apply", "m", "in", "-o", "out"]) == 0
    assert rms(np.load("out.npy"), clean[:9]) < 0.6 * rms(noisy, clean)
    np.testing.assert_allclose(
        Image.open("out/0.png").convert("L"), 255 * np.load("out.npy")[0], atol=3
    )
    assert main(["dbm", "fit", "clean.npy", "noisy.npy", "-o", "unpaired"]) == 1
