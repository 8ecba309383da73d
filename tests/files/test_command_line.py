import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from pydenoise import NoiseModel, denoise, files, report
from pydenoise.cli import main, methods
from tests.files.test_formats import GREY, RGB, run, same
from tests.images import pattern, rms


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        status = main(list(map(str, arguments)))
        return status, "".join(capsys.readouterr())

    return call


@pytest.fixture
def scan(tmp_path):
    tifffile.imwrite(tmp_path / "scan.tif", GREY)
    return tmp_path / "scan.tif"


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_help_does_not_import_torch():
    code = (
        "import sys, pydenoise.cli as c; c.parser().format_help(); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_version_names_the_back_ends(cli):
    status, text = cli("--version")
    assert status == 0 and "cpu: " in text and "cuda: " in text


def test_a_folder_goes_on_past_bad_files(cli, tmp_path):
    source = tmp_path / "in"
    (source / "día 2").mkdir(parents=True)
    good = ["SCAN.TIF", "b.tiff", "c.jpeg", "día 2/é f.png"]
    for name in good:
        Image.fromarray(RGB).save(source / name)
    (source / "notes.txt").write_text("not an image")
    (source / "._SCAN.TIF").write_text("a resource fork")
    (source / "cut.png").write_bytes((source / good[3]).read_bytes()[:900])
    status, text = cli("run", source, "-o", tmp_path / "out")
    assert status == 1 and text.count("\n") == 1 and "cut.png" in text
    assert names(tmp_path / "out") == good
    same(np.asarray(Image.open(tmp_path / "out" / good[3])), denoise(RGB))


@pytest.mark.parametrize(
    "name", ["a.png", "a.jpg", "a.webp", "a.tif", "a.npy", "a.fits", "a.nii.gz"]
)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.9])
@pytest.mark.filterwarnings("ignore")
def test_a_truncated_file_is_refused(cli, tmp_path, name, share):
    stack = np.stack([GREY] * 5) if name.endswith((".tif", ".npy", ".gz")) else RGB[..., 0]
    files.write(tmp_path / name, files.Picture(stack))
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(share * len(content))])
    status, text = cli("run", tmp_path / name, "-o", tmp_path / "out")
    assert status == 1 and name in text and text.count("\n") == 1
    assert names(tmp_path) == [name]


def test_a_header_that_claims_too_much_is_refused(cli, tmp_path, scan):
    with tifffile.TiffFile(scan, mode="r+b") as file:
        for tag in (256, 257):
            file.pages[0].tags[tag].overwrite(1_000_000, dtype="I")
    Image.fromarray(RGB).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 1_000_000, 1_000_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    for path in (scan, tmp_path / "a.png"):
        assert "over the limit" in cli("run", path, "-o", tmp_path / "out")[1]


def test_a_pickle_is_never_loaded(cli, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}]]))
    status, text = cli("run", tmp_path / "a.npy", "-o", tmp_path / "b.npy")
    assert status == 1 and "object" in text


def test_nothing_is_replaced_unasked(cli, scan, tmp_path):
    (tmp_path / "old.tif").write_text("precious")
    for target in (scan, tmp_path / "old.tif", tmp_path):
        status, text = cli("run", scan, "-o", target)
        assert status == 1 and "--overwrite" in text
    assert (tmp_path / "old.tif").read_text() == "precious"
    assert cli("run", scan, "-o", scan, "--overwrite")[0] == 0
    same(tifffile.imread(scan), denoise(GREY))


def test_two_inputs_never_share_an_output(cli, scan, tmp_path):
    (tmp_path / "b").mkdir()
    tifffile.imwrite(tmp_path / "b" / "scan.tif", GREY)
    assert (
        "several inputs"
        in cli("run", scan, tmp_path / "b", "-o", tmp_path / "out", "--overwrite")[1]
    )


@pytest.mark.parametrize(
    ("error", "status"), [(OSError(28, "No space left on device"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_failure_leaves_no_trace(cli, scan, tmp_path, monkeypatch, error, status):
    def fail(*_):
        raise error

    monkeypatch.setattr(methods.Chosen, "__call__", fail)
    assert cli("run", scan, "-o", scan, "--overwrite")[0] == status
    assert [path.name for path in tmp_path.iterdir()] == ["scan.tif"]
    np.testing.assert_array_equal(tifffile.imread(scan), GREY)


@pytest.mark.parametrize(
    ("target", "options"), [("a.jpg", []), ("a.webp", []), ("a.png", ["--dtype", "float32"])]
)
def test_a_format_that_cannot_hold_the_data_names_one_that_can(cli, scan, target, options):
    status, text = cli("run", scan, "-o", scan.with_name(target), *options)
    assert status == 1 and "TIFF" in text


@pytest.mark.parametrize(
    "options",
    [
        ["--method", "tv"],
        ["--method", "cnn-em"],
        ["--sigma", "2400"],
        ["--quality", "best"],
        ["--keep-impulses"],
    ],
)
def test_each_method_removes_noise(scan, options):
    assert rms(tifffile.imread(run(scan, *options)), 200 * pattern()) < 0.5 * rms(
        GREY, 200 * pattern()
    )


def test_an_estimate_is_reused_for_each_channel(cli, tmp_path):
    stack = np.stack([GREY, GREY // 8])
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "CYX"})
    status, text = cli("estimate", tmp_path / "a.tif", "-o", tmp_path / "noise.json")
    noise = NoiseModel.from_json((tmp_path / "noise.json").read_text())
    assert status == 0 and text.strip() == str(noise) and len(noise.sigmas) == 2
    same(
        tifffile.imread(run(tmp_path / "a.tif", "--noise", str(tmp_path / "noise.json"))),
        denoise(stack),
    )


def test_the_report(cli, scan, tmp_path):
    assert cli("run", scan, "-o", tmp_path / "clean.tif", "--report")[0] == 0
    assert np.asarray(Image.open(tmp_path / "clean.tif.report.png")).std() > 20
    panels = report(RGB).axes
    assert len(panels) == 5
    np.testing.assert_allclose(
        sum(line.get_ydata() for line in panels[4].lines[:-1]), panels[4].lines[-1].get_ydata()
    )


def test_the_demo(cli, tmp_path):
    assert cli("demo", "-o", tmp_path / "demo.png")[0] == 0
    before, after = np.hsplit(np.asarray(Image.open(tmp_path / "demo.png"), float), 2)
    assert np.abs(np.diff(after)).mean() < 0.3 * np.abs(np.diff(before)).mean()
