"""Every format keeps its depth, axes and metadata, and loses noise."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin
from PIL.ExifTags import IFD

from pydenoise import denoise, files
from pydenoise.cli import main
from tests.images import noisy_pattern, pattern, rms

GREY = (noisy_pattern() * 200).clip(0).astype(np.uint16)
RGB = noisy_pattern(96, 112, 3).clip(0, 255).astype(np.uint8)
ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def run(source, *options, suffix=None):
    target = source.with_name("out-" + source.name)
    target = target.with_suffix(suffix) if suffix else target
    before = source.read_bytes()
    assert main(["run", str(source), "-o", str(target), "--overwrite", *options]) == 0
    assert source.read_bytes() == before
    return target


def same(a, b):
    """Within one step of dither."""
    assert (a.shape, a.dtype.name) == (b.shape, b.dtype.name)
    assert np.abs(a.astype(float) - b).max() <= 1


def test_png_keeps_sixteen_bits_and_alpha(tmp_path, rng):
    rgba = np.dstack([RGB * np.uint16(250), rng.integers(0, 65536, RGB.shape[:2], np.uint16)])
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(rgba))
    result = imagecodecs.imread(run(tmp_path / "a.png"))
    np.testing.assert_array_equal(result, np.dstack([denoise(rgba[..., :3]), rgba[..., 3]]))


def test_png_keeps_its_text_and_transparent_colour(tmp_path):
    text, image = PngImagePlugin.PngInfo(), RGB.copy()
    text.add_text("Author", "Ångström")
    image[::9, ::9] = 1, 2, 3
    Image.fromarray(image).save(tmp_path / "a.png", pnginfo=text, transparency=(1, 2, 3))
    result = Image.open(run(tmp_path / "a.png"))
    assert result.info == Image.open(tmp_path / "a.png").info
    np.testing.assert_array_equal(np.asarray(result)[::9, ::9], image[::9, ::9])


@pytest.mark.parametrize("source", [".png", ".jpg", ".webp", ".tif"])
@pytest.mark.parametrize("target", [".png", ".jpg", ".webp", ".tif"])
def test_orientation_profile_and_resolution_survive(tmp_path, source, target):
    exif = Image.Exif()
    exif[274] = 3
    options = {".jpg": {"quality": 95}, ".webp": {"lossless": True}}.get(source, {})
    Image.fromarray(RGB).save(
        tmp_path / f"a{source}", exif=exif, icc_profile=ICC, dpi=(300, 300), **options
    )
    path = run(tmp_path / f"a{source}", suffix=target)
    result = Image.open(path)
    assert (result.getexif()[274], result.info["icc_profile"]) == (3, ICC)
    if ".webp" not in (source, target):
        assert result.info["dpi"] == pytest.approx((300, 300), abs=0.01)
    assert rms(files.read(path).pixels, pattern(96, 112, 3)) < 0.7 * rms(RGB, pattern(96, 112, 3))


@pytest.mark.parametrize("frames", [3, 4])
@pytest.mark.parametrize(
    "options", [{}, {"compression": "lzw", "tile": (32, 48)}, {"bigtiff": True, "byteorder": ">"}]
)
def test_a_short_stack_stays_grey(tmp_path, frames, options):
    stack = np.stack([GREY // (1 + i) for i in range(frames)])
    tifffile.imwrite(tmp_path / "a.tif", stack, photometric="minisblack", **options)
    with tifffile.TiffFile(run(tmp_path / "a.tif")) as result:
        assert (len(result.pages), result.pages[0].photometric) == (frames, 1)
        same(result.asarray(), denoise(stack, channel_axis=None))


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize(
    "kind",
    [{"imagej": True}, {"imagej": True, "truncate": True}, {"ome": True, "compression": "zlib"}],
)
def test_hyperstacks_keep_axes_spacing_and_units(tmp_path, kind, dtype):
    stack = np.stack([GREY[:40, :48] + 9 * i for i in range(12)]).reshape(2, 2, 3, 40, 48)
    metadata = {"axes": "TZCYX", "spacing": 0.5, "unit": "um", "PhysicalSizeZ": 0.5}
    tifffile.imwrite(tmp_path / "a.tif", stack, resolution=(4, 4), metadata=metadata, **kind)
    with (
        tifffile.TiffFile(tmp_path / "a.tif") as old,
        tifffile.TiffFile(run(tmp_path / "a.tif", "--dtype", dtype)) as new,
    ):
        assert new.series[0].axes == "TZCYX"
        assert new.pages[0].description.replace("float", "uint16") == old.pages[0].description
        assert new.pages[0].resolution == (4, 4)
        same(new.asarray(), denoise(stack, channel_axis=None, dtype=dtype))


def camera_exif():
    exif = Image.Exif()
    exif[274] = 3
    exif.get_ifd(IFD.Exif).update({33434: 0.004, 36867: "2020:01:02 03:04:05", 37500: b"maker"})
    exif.get_ifd(IFD.GPSInfo).update({1: "N", 2: (48.0, 8.0, 30.5)})
    return exif


@pytest.mark.parametrize(("mode", "big"), [("RGB", False), ("RGB", True), ("I;16B", False)])
def test_a_tiff_written_anew_keeps_exif_and_gps(tmp_path, mode, big):
    image = Image.fromarray(RGB if mode == "RGB" else GREY.astype(">u2"))
    image.save(tmp_path / "a.tif", exif=camera_exif().tobytes(), big_tiff=big)
    paths = tmp_path / "a.tif", run(tmp_path / "a.tif", "--dtype", "float32")
    with tifffile.TiffFile(paths[0]) as before, tifffile.TiffFile(paths[1]) as after:
        assert after.asarray().dtype == np.float32
        for name in ("ExifTag", "GPSTag"):
            assert after.pages[0].tags[name].value == before.pages[0].tags[name].value != {}


def test_twelve_bit_jpeg_keeps_its_depth_and_metadata(tmp_path):
    eight = io.BytesIO()
    Image.fromarray(RGB).save(eight, "JPEG", exif=camera_exif(), icc_profile=ICC, dpi=(300, 300))
    header = eight.getvalue().partition(b"\xff\xdb\0")[0]
    coded = imagecodecs.jpeg8_encode(RGB * np.uint16(16), 98, bitspersample=12, subsampling="444")
    (tmp_path / "a.jpg").write_bytes(header + coded[coded.index(b"\xff\xdb") :])
    path = run(tmp_path / "a.jpg")
    assert path.read_bytes().startswith(header)
    result = files.read(path)
    assert (result.bits, result.metadata.icc) == (12, ICC)
    assert rms(result.pixels / 16, pattern(96, 112, 3)) < 0.7 * rms(RGB, pattern(96, 112, 3))


def test_a_jpeg_of_200_megapixels_is_read(tmp_path):
    Image.new("L", (16_320, 12_240), 9).save(tmp_path / "a.jpg")
    assert files.read(tmp_path / "a.jpg").pixels.shape == (12_240, 16_320)


def test_a_pyramid_keeps_its_levels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        writer.write(GREY, subifds=1, compression="zlib")
        writer.write(GREY[::2, ::2], subfiletype=1, compression="zlib")
    for dtype in ("uint16", "float32"):
        same(
            tifffile.imread(run(tmp_path / "a.tif", "--dtype", dtype), level=1),
            denoise(GREY[::2, ::2], dtype=dtype),
        )


def test_a_palette_becomes_rgb(tmp_path):
    for name in ("a.png", "a.tif"):
        Image.fromarray(RGB).quantize().save(tmp_path / name)
        same(
            np.asarray(Image.open(run(tmp_path / name))),
            denoise(np.asarray(Image.open(tmp_path / name).convert("RGB"))),
        )


def test_min_is_white_looks_the_same_as_png(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB[..., 0], photometric="miniswhite")
    same(np.asarray(Image.open(run(tmp_path / "a.tif", suffix=".png"))), denoise(255 - RGB[..., 0]))


def test_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(RGB.astype(">f4")))
    np.testing.assert_array_equal(np.load(run(tmp_path / "a.npy")), denoise(RGB.astype("f4")))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
@pytest.mark.parametrize("compressed", [False, True])
def test_fits_keeps_headers_and_other_planes(tmp_path, dtype, compressed):
    fits = pytest.importorskip("astropy.io.fits")
    science = (fits.CompImageHDU if compressed else fits.ImageHDU)(GREY, name="SCI")
    science.header.update(CRVAL1=250.4, CTYPE1="RA---TAN")
    table = fits.BinTableHDU.from_columns([fits.Column("flux", "E", array=[1, 2])])
    hdus = fits.HDUList([fits.PrimaryHDU(), science, fits.ImageHDU(GREY, name="VAR"), table])
    hdus.writeto(tmp_path / "a.fits", checksum=True)
    with fits.open(run(tmp_path / "a.fits", "--dtype", dtype), checksum=True) as result:
        same(result["SCI"].data, denoise(GREY, dtype=dtype))
        assert result["SCI"].header["CRVAL1"] == 250.4
        np.testing.assert_array_equal(result["VAR"].data, GREY)
        assert result[3].data["flux"].tolist() == [1, 2]
        assert result[0].verify_checksum() == 1


@pytest.mark.parametrize("slope", [1, 0.25])
def test_nifti_keeps_values_dtype_and_affine(tmp_path, slope):
    nibabel = pytest.importorskip("nibabel")
    volume, affine = np.dstack([GREY // 2] * 3).astype(np.int16), np.diag([2, 3, 4, 1.0])
    image = nibabel.Nifti1Image(volume, affine)
    image.header.set_slope_inter(slope, -10)
    nibabel.save(image, tmp_path / "a.nii.gz")
    for dtype in ("int16", "float32"):
        result = nibabel.load(run(tmp_path / "a.nii.gz", "--dtype", dtype))
        assert (result.get_data_dtype(), result.affine.tolist()) == (dtype, affine.tolist())
        expected = denoise(volume.T * slope - 10.0, channel_axis=None).T
        np.testing.assert_allclose(result.get_fdata(), expected, atol=1.01 * slope)
    assert (
        nibabel.load(run(tmp_path / "a.nii.gz", "--strength", "0")).dataobj.get_unscaled().tolist()
        == volume.tolist()
    )


# Palettes that become RGB, and codecs that tifffile does not write or that would lose detail.
ENCODED_ANEW = ("palette", "poppies", "multi_color", "jpg", "jpeg", "group4")


def public_files(data):
    return [
        *files.images_in(data / "formats"),
        *files.images_in(data / "real" / "astro"),
        *files.images_in(data / "real" / "mri"),
    ]


def as_viewed(path):
    """What an independent reader makes of a file: its pixels and its metadata."""
    if path.suffix == ".png":
        info = {
            k: v for k, v in Image.open(path).info.items() if k not in ("interlace", "transparency")
        }
        return imagecodecs.imread(path).tolist(), info
    if path.suffix in (".tif", ".tiff"):
        with tifffile.TiffFile(path) as file:
            tags = [
                {
                    t.code: str(t.value)
                    for t in page.aspage().tags
                    if t.code not in (273, 279, 324, 325)
                }
                for page in file.pages
            ]
            return [series.asarray().tobytes() for series in file.series], tags
    picture = files.read(path)
    return picture.pixels.tobytes(), picture.scaling


def test_public_files_come_back_unchanged_at_strength_zero(data, tmp_path):
    for source in public_files(data):
        target = tmp_path / source.name
        assert main(["run", str(source), "-o", str(target), "--strength", "0"]) == 0, source
        old, new = (files.as_shown(files.read(path)) for path in (source, target))
        assert rms(new.pixels, old.pixels) <= (3 if source.suffix == ".jpg" else 0), source
        assert new.space == old.space, source
        if not any(word in source.name for word in ENCODED_ANEW):
            assert as_viewed(target) == as_viewed(source), source


def test_public_files_are_denoised_or_left_alone(data, tmp_path):
    for source in public_files(data):
        if source.stat().st_size < 150_000 and "random" not in source.name:
            assert main(["run", str(source), "-o", str(tmp_path / source.name)]) == 0, source
            old, new = (
                files.as_shown(files.read(p)).pixels for p in (source, tmp_path / source.name)
            )
            assert (new.shape, new.dtype) == (old.shape, old.dtype), source
            assert abs(np.mean(new - old.astype(float))) <= 0.03 * np.ptp(old.astype(float)), source
