"""Which files to read, and where their results may go."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydenoise import files


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder")
    if os.path.lexists(path) and not overwrite:
        raise ValueError(f"{path} exists: pass --overwrite to replace it")


def pair_up(inputs: Sequence[Path], output: Path) -> list[tuple[Path, Path]]:
    """Each input file with its output. A folder's structure is kept."""
    names_a_file = bool(output.suffix) and not output.is_dir()
    if len(inputs) == 1 and not inputs[0].is_dir() and names_a_file:
        return [(inputs[0], output)]
    if output.is_file() or (names_a_file and files.is_image(output)):
        raise ValueError(f"{output} names one file, but the inputs need a folder")
    pairs = []
    for source in inputs:
        if source.is_dir():
            found = files.images_in(source, skip=output)
            pairs += [(path, output / path.relative_to(source)) for path in found]
        else:
            pairs.append((source, output / source.name))
    pairs = list(
        {(source.resolve(), target): (source, target) for source, target in pairs}.values()
    )
    readers, writers = (Counter(pair[side].resolve() for pair in pairs) for side in (0, 1))
    for source, target in pairs:
        place = target.resolve()
        if writers[place] > 1:
            raise ValueError(f"several inputs would be written to {target}")
        if readers[place] > (source.resolve() == place):
            raise ValueError(f"the result of {source} would replace another input, {target}")
    return pairs
