"""What the shipped weights must do on scenes that break other denoisers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image, ImageDraw, ImageFont

from pydenoise import add_noise, denoise
from tests.images import pattern, photograph, psnr, rms

Y, X = np.mgrid[:192, :192]
CENTRES = [
    (y + 0.37 * i, x + 0.21 * i)
    for i, (y, x) in enumerate((y, x) for y in (40, 96, 150) for x in (40, 96, 150))
]

# The right result, which the shipped weights do not reach yet: see the model card.
short = pytest.mark.xfail(reason="the networks need more training")


def stars(peaks, fwhm):
    width = fwhm / 2.355
    squares = [((Y - y) ** 2 + (X - x) ** 2) / width**2 for y, x in CENTRES]
    return sum(peak * np.exp(-square / 2) for peak, square in zip(peaks, squares, strict=True))


@pytest.mark.parametrize("seed", range(4))
def test_a_faint_sky_beside_bright_stars(seed):
    rng = np.random.default_rng(seed)
    noise, light = rng.normal(0, 5, Y.shape), stars(np.geomspace(500, 59_000, 9), 3)
    result, sky = denoise(1000 + light + noise) - 1000, light < 0.5
    assert rms(result[sky]) < rms(denoise(noise)[sky]) + 0.5
    assert (np.abs(result - light) < 25 + 0.01 * light).all()


def test_a_lamp_in_a_dim_colour_image(rng):
    noise, disc = rng.normal(0, 0.02, (192, 192, 3)), np.hypot(Y - 90, X - 100) < 30
    clean = np.where(disc, 50, 0.2)[..., None]
    errors = denoise(clean + noise) - clean
    assert rms(errors[~disc]) < rms(denoise(noise)[~disc]) + 0.002
    assert np.abs(errors).max() < 0.1


def test_a_steep_ramp(rng):
    ramp = 200.0 * X + 130 * Y
    assert rms(denoise(ramp + rng.normal(0, 3, X.shape)), ramp) < 3


def test_a_hot_pixel_goes_however_faint_the_noise(rng):
    ramp = 200.0 * X + 130 * Y
    noisy = ramp + rng.normal(0, 3, X.shape)
    noisy[50::40, 50::40] += 30_000
    assert np.abs(denoise(noisy) - ramp).max() < 1000


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("name", ["camera", "astronaut"])
@pytest.mark.parametrize("height", [600, 30_000])
def test_hot_pixels_too_few_to_be_sampled_leave_no_dots(height, name, quality):
    clean = photograph(name)[:300, :300]
    noisy, hot = add_noise(clean, 15, seed=0), np.s_[22::60, 20::70]  # the fit takes every 5th row
    noisy[hot] += height
    assert rms(denoise(noisy, quality=quality)[hot], clean[hot]) < 10


@pytest.mark.parametrize("fwhm", [2, 3, 5])
def test_hot_pixels_go_and_stars_stay(rng, fwhm):
    light = stars(np.geomspace(1000, 50_000, 9), fwhm)
    hot = (rng.random(Y.shape) < 0.001) & (light < 0.01)
    hot[0, 0] = hot[-1, -1] = hot[0, 70] = hot[120, -1] = True
    noisy = 1000 + light + rng.normal(0, 5, Y.shape) + hot * rng.uniform(300, 60_000, Y.shape)
    result = denoise(noisy) - 1000
    assert np.abs(result[hot]).max() < 15
    for y, x in CENTRES:
        near = np.hypot(Y - y, X - x) < 2 * fwhm
        assert result[near].sum() == pytest.approx(light[near].sum(), rel=0.03)


@pytest.mark.parametrize("hot_pixels", [0, 0.001])
@pytest.mark.parametrize("seed", range(6))
def test_counted_photons_on_a_background_of_exactly_zero(hot_pixels, seed):
    light = stars(np.geomspace(20, 100, 9), 6)
    noisy = add_noise(light, gain=1, hot_pixels=hot_pixels, hot_level=20, seed=seed).round()
    assert rms(denoise(noisy), light) < 0.5 * rms(add_noise(light, gain=1, seed=seed), light)


@pytest.mark.parametrize("quality", ["fast", "best"])
def test_a_quiet_background_does_not_pass_a_micrograph_as_clean(data, quality):
    noisy, clean = (
        np.asarray(Image.open(data / "real/fmd" / kind / "Confocal_FISH_1.png").convert("L"))
        for kind in ("noisy", "gt")
    )
    assert psnr(denoise(noisy, quality=quality), clean) > 30


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("spread", [0, 0.4, 1])
def test_photon_noise_beside_a_quiet_background_is_no_texture(spread, quality):
    clean = np.where(X < 64, 0, pattern(192, 192) / 3)
    noisy = add_noise(clean, 0.5, gain=25, gain_spread=spread, seed=0)
    assert rms(denoise(noisy, quality=quality), clean) < 0.3 * rms(noisy, clean)


def test_salt_goes_from_a_black_background():
    clean = np.where(np.hypot(Y - 96, X - 96) < 40, pattern(192, 192), 0)
    noisy = add_noise(clean, salt_pepper=0.01, limits=(0, 255), seed=0)
    assert psnr(denoise(noisy), clean) > psnr(noisy, clean) + 10


def test_impulses_can_be_kept(rng):
    points = np.zeros((96, 96))
    points[8::16, 8::16] = 300
    result = denoise(points + rng.normal(0, 5, points.shape), impulses=False)
    assert result[points > 0].min() > 280
    assert rms(result[points == 0]) < 1.5


@pytest.mark.parametrize("share", [0.97, pytest.param(1, marks=short)])
def test_zingers_go(share):
    clean = 40 * pattern(192, 192)
    noisy = np.stack([add_noise(clean, 100, zingers=0.002, hot_level=6, seed=s) for s in range(5)])
    # Under a zinger on an edge, either side could be the truth.
    brightest = sliding_window_view(np.pad(clean, 2, "edge"), (5, 5)).max((2, 3))
    excess = (denoise(noisy) - brightest)[noisy - clean > 2000]
    assert (excess < 500).mean() >= share


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
@pytest.mark.parametrize("counts", [0.3, 0.5, 5, 1000])
def test_flat_poisson_fields_keep_their_mean(rng, counts, dtype):
    noisy = rng.poisson(counts, (256, 256)).astype(dtype)
    result = denoise(noisy)
    assert result.mean() == pytest.approx(noisy.mean(), rel=0.01)
    assert result.std() < (0.3 * noisy.std() if dtype is np.float32 else noisy.std())


@pytest.mark.parametrize("shape", [(192, 192), (128, 128, 3)])
def test_nothing_is_invented_in_pure_noise(rng, shape):
    result = denoise(rng.normal(size=shape))
    assert result.std() < 0.12
    assert np.abs(result).max() < 1.2


@pytest.mark.parametrize(
    "name", ["camera", "astronaut", pytest.param("coins", marks=short), "chelsea"]
)
def test_a_clean_photograph_stays(name):
    clean = photograph(name).astype(np.uint8)
    assert psnr(denoise(clean), clean) > 45


@pytest.mark.parametrize("smooth", ["1", "L"])
@pytest.mark.parametrize("inverted", [False, True])
def test_text_and_line_art_stay(smooth, inverted):
    page = Image.new("L", (256, 192), 255)
    draw = ImageDraw.Draw(page)
    draw.fontmode = smooth
    for row, size in enumerate((9, 11, 13, 16, 20)):
        draw.text(
            (4, 22 * row),
            "Thin strokes; i.e. dots, 0.125: jiggling",
            0,
            ImageFont.load_default(size),
        )
    draw.line([0, 120, 255, 190], 0)
    draw.point([(x, 180) for x in range(4, 120, 9)], 0)
    page = np.asarray(page) ^ np.uint8(255 * inverted)
    assert psnr(denoise(page), page) > 45


@pytest.mark.parametrize("quality", ["fast", "best"])
@pytest.mark.parametrize("name", ["camera", "moon"])
def test_a_halftone_keeps_its_dots(name, quality):
    dots = np.float32(Image.fromarray(photograph(name).astype(np.uint8)).convert("1"))
    assert (np.rint(denoise(dots, quality=quality)) != dots).mean() < 0.02


def test_speckle_goes_from_a_black_and_white_picture():
    clean = np.float32(pattern(192, 192) > 128)
    noisy = add_noise(clean, salt_pepper=0.1, seed=0)
    assert (np.rint(denoise(noisy)) != clean).mean() < 0.2 * (noisy != clean).mean()


def small_print(size, smooth):
    page = Image.new("L", (256, 192), 255)
    draw = ImageDraw.Draw(page)
    draw.fontmode = smooth
    for top in range(0, 192, size + 2):
        line = ("The quick, brown fox; 0.125 jumps in a jiffy! " * 3)[top % 17 :]
        draw.text((2, top), line, 0, ImageFont.load_default(size))
    return np.asarray(page)


@pytest.mark.parametrize("size", [9, 12])
@pytest.mark.parametrize("smooth", ["1", "L"])
def test_a_page_of_small_print_stays(size, smooth):
    page = small_print(size, smooth)
    np.testing.assert_array_equal(denoise(page), page)


@pytest.mark.parametrize("size", [9, 12])
@pytest.mark.parametrize("smooth", ["1", "L"])
def test_noise_goes_from_small_print(size, smooth):
    page = small_print(size, smooth)
    noisy = add_noise(page, 20, clip=True, seed=0)
    assert psnr(denoise(noisy), page) > psnr(noisy, page)


def test_clipped_shadows_and_highlights_come_back_level():
    clean = np.where(X < 96, 10, 245).astype(np.uint8)
    result = denoise(add_noise(clean, 40, dtype=np.uint8, seed=0))
    assert result[:, :80].mean() == pytest.approx(10, abs=4)  # the clipped mean is 21
    assert result[:, 112:].mean() == pytest.approx(245, abs=4)


def test_rician_magnitudes_keep_their_local_mean():
    noisy = add_noise(np.where(X < 96, 0.0, 150), 20, rician=True, seed=0)
    result = denoise(noisy)
    for part in (np.s_[:, :80], np.s_[:, 112:]):
        assert result[part].mean() == pytest.approx(noisy[part].mean(), rel=0.04)
