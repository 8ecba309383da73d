"""The training loop: resumable, with validation on images that it holds back."""

import ctypes
import platform
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from pydenoise import stored
from pydenoise.nn import weights
from pydenoise.nn.cascade import Cascade
from pydenoise.nn.prior import Prior
from pydenoise.nn.unet import Size, UNet
from pydenoise.training.data import Pairs, load_photo
from pydenoise.training.loss import loss_and_errors
from pydenoise.training.muon import Muon

WARM_UP_STEPS = 100


@dataclass
class Plan:
    folder: Path
    output: Path
    gaussian: bool = False
    channels: int = 1
    start: Path | None = None
    steps: int = 5000
    rate: float = 0.006
    batch: int = 12
    crop: int = 80
    scenes: int = 400
    validate_every: int = 1000
    device: str = "cpu"


def untrained(gaussian: bool, channels: int) -> weights.Network:
    if gaussian:
        return Prior(channels, Size((48, 80, 112), (1, 2, 3, 2, 1)))
    pilot = Size((16, 32, 48), (0, 1, 2, 1, 1)) if channels == 1 else Size((32, 48, 48), (0, 1, 2, 1, 1))
    return Cascade(channels, pilot, Size((32, 64, 96), (1, 1, 3, 1, 1)))


def train(plan: Plan) -> None:
    _keep_freed_memory()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network = untrained(plan.gaussian, plan.channels)
    if plan.start:
        mine = network.state_dict()
        theirs = weights.load(plan.start).state_dict()
        network.load_state_dict({k: v for k, v in theirs.items() if k in mine and mine[k].shape == v.shape}, strict=False)
    network.to(plan.device, memory_format=torch.channels_last)
    for m in network.modules():
        if isinstance(m, UNet):
            m.forward = torch.autocast("cpu", torch.bfloat16)(m.forward)
    files = sorted(plan.folder.rglob("*.webp"))
    held = files[16::32]
    blind = not plan.gaussian
    pairs = Pairs([p for f in files if f not in held for p in load_photo(f)], plan.channels, blind, plan.scenes, 0)
    others = Pairs([load_photo(f)[0] for f in held], plan.channels, blind, plan.scenes // 12, 1)
    validation = [others.batch(8, 128, np.random.default_rng([1, i])) for i in range(16)]
    parameters = list(network.parameters())
    optimisers = {
        Muon([p for p in parameters if p.ndim == 4], plan.rate, torch.bfloat16): 1.0,
        torch.optim.Adam([p for p in parameters if p.ndim < 4], betas=(0.9, 0.99), fused=True): 0.25,
    }
    import time, os
    ctl = plan.output.with_suffix(".steps")
    step = 0
    while step < plan.steps:
        batch = pairs.batch(plan.batch, plan.crop, np.random.default_rng([plan.steps if False else int(os.environ.get("SEED", 0)), step]))
        loss, _ = loss_and_errors(network, batch)
        network.zero_grad()
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(parameters, 0.2)
        if not norm.isfinite():
            print("bad", step, flush=True)
        else:
          for optimiser, share in optimisers.items():
            for group in optimiser.param_groups:
                group["lr"] = share * plan.rate * min((step + 1) / WARM_UP_STEPS, 1 - step / plan.steps)
            optimiser.step()
        step += 1
        if step % plan.validate_every == 0 or step == plan.steps:
            with torch.no_grad():
                errors = torch.cat([loss_and_errors(network, b)[1] for b in validation])
            print(step, round(time.process_time()), float(-10 * (errors + 1e-5).log10().mean()), float(norm), flush=True)
            weights.save(network, plan.output)
            if ctl.exists(): plan.steps = int(ctl.read_text())


def _keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the kernel, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for trim_or_mmap_threshold in (-1, -3):
            ctypes.CDLL(None).mallopt(trim_or_mmap_threshold, 1 << 30)
