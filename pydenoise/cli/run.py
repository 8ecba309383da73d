"""`pydenoise run`."""

import sys
import threading
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from pydenoise import files
from pydenoise.cli import methods, one_line, paths
from pydenoise.figure import report, save

_SMALL_FILE_BYTES = 1 << 24
_MOST_WORKERS = 4  # each may hold a tile's working memory
_drawing = threading.Lock()  # matplotlib is not thread-safe


def main(args: Namespace) -> int:
    pairs = paths.pair_up(args.inputs, args.output)
    if isinstance(args.report, Path):
        if len(pairs) > 1:
            raise ValueError("--report FILE is for one input: leave FILE out to draw one for each")
        if args.report.resolve() in (path.resolve() for path in pairs[0]):
            raise ValueError(f"the report would replace {args.report}")
    if args.report:
        import matplotlib  # noqa: F401 - a missing extra should stop the run before its work

    several = len(pairs) > 1
    total, unit = (len(pairs), "file") if several else (None, "px")
    with tqdm(total=total, unit=unit, unit_scale=not several, disable=None, leave=False) as bar:
        method = methods.Chosen(args, (lambda _: None) if several else bar.update)

        def attempt(pair: tuple[Path, Path]) -> bool:
            try:
                _denoise_file(*pair, method, args)
            except Exception as error:  # decoders raise anything, and the other files must go on
                bar.write(f"pydenoise: {pair[0]}: {one_line(error)}", file=sys.stderr)
                return False
            finally:
                bar.update(several)
            return True

        return 0 if all(_each(attempt, pairs)) else 1


def _each(attempt: Any, pairs: list[tuple[Path, Path]]) -> list[bool]:
    """Small files go side by side, so that no core waits for a codec."""
    threads = torch.get_num_threads()
    workers = min(threads, len(pairs), _MOST_WORKERS)
    if workers == 1 or any(p.is_file() and p.stat().st_size > _SMALL_FILE_BYTES for p, _ in pairs):
        return list(map(attempt, pairs))
    torch.set_num_threads(threads // workers)
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(attempt, pairs))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)


def _denoise_file(source: Path, target: Path, method: methods.Chosen, args: Namespace) -> None:
    if not source.is_file():
        raise ValueError("no such file")
    paths.refuse_existing(target, args.overwrite)
    drawing = target.with_name(target.name + ".report.png") if args.report is True else args.report
    if drawing:
        paths.refuse_existing(drawing, args.overwrite)
    first: list[Any] = []

    def remembering(
        picture: files.Picture, values: np.ndarray, invalid: Any, out: np.ndarray
    ) -> None:
        method(picture, values, invalid, out)
        if drawing and not first:
            with _drawing:
                first.append(
                    report(values, out, channel_axis=picture.channel_axis, invalid=invalid)
                )

    files.transform(source, target, files.Process(remembering, args.dtype and np.dtype(args.dtype)))
    if first:
        with _drawing:
            save(first[0], drawing)
