"""Every example in the docs runs. A page's blocks share their names, in order."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile

from pydenoise.cli import main
from tests.images import noisy_pattern

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"```(python|sh)\n(.*?)```", re.DOTALL)
PAGES = [
    p for p in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if BLOCK.search(p.read_text())
]


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scans").mkdir()
    for name in ("noisy.tif", "scans/a.tif", "scans/b.tif"):
        tifffile.imwrite(name, (100 * noisy_pattern()).clip(0).astype(np.uint16))
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "sh":
            for line in code.splitlines():
                assert main(shlex.split(line, comments=True)[1:]) == 0, line
            continue
        try:
            exec(code, names)
        except ModuleNotFoundError as error:
            assert error.name == "deepinv"  # `make test` has it
        except RuntimeError as error:
            assert "has no TorchScript" in str(error)
