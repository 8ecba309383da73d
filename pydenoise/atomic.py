"""Writing a file so that a failure leaves neither a part of it nor a damaged original."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A temporary path with the same name, which replaces `path` if the block succeeds."""
    name, path = Path(path).name, Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".pydenoise-", dir=path.parent) as folder:
        temporary = Path(folder, name)
        yield temporary
        if path.exists():  # the old file goes only once the new one is on the disk
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            shutil.copymode(path, temporary)
        temporary.replace(path)
