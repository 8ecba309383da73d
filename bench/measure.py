"""Time, memory and quality, and their tables."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pydenoise.ops import native

Row = dict[str, Any]
Job = Callable[[], object]


def _once(job: Job) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def milliseconds(*jobs: Job, budget: float = 1500) -> list[float]:
    """Each job's median after a warm-up. They take turns, so a busy machine slows all alike."""
    first = [_once(job) for job in jobs]
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(3):
        for job, found, cost in zip(jobs, times, first, strict=True):
            if cost < 2 * budget or not found:
                found += [_once(job) for _ in range(min(max(int(budget / 3 / cost), 1), 100))]
    return [statistics.median(found) for found in times]


def peak_megabytes(job: Job) -> float:
    """How far the job raises the resident memory of this process. Linux only."""

    def status(name: str) -> int:
        return int(re.findall(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    native.release_scratch()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    job()
    return (status("VmHWM") - before) * 1024 / 1e6


def psnr(result: Any, clean: Any) -> float:
    error = np.clip(np.asarray(result, float), 0, 255) - clean
    return float(10 * np.log10(255**2 / max(np.mean(error**2), 1e-10)))


def machine(device: str) -> str:
    if device != "cpu":
        return f"{torch.cuda.get_device_name(device)}, torch {torch.__version__}"
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = names[0] if names else platform.machine()
    threads = torch.get_num_threads()
    return f"{processor}, {native.instruction_set}, {threads} threads, torch {torch.__version__}"


def markdown(rows: list[Row]) -> str:
    def cell(value: Any) -> str:
        if not isinstance(value, float):
            return "" if value is None else str(value)
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.2f}"

    columns = list(dict.fromkeys(name for row in rows for name in row))
    lines = [
        columns,
        ["---"] * len(columns),
        *([cell(row.get(c)) for c in columns] for row in rows),
    ]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)
