"""The training loop: resumable, with validation on images that it holds back."""

import ctypes
import math
import platform
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grad_norm_
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from pydenoise import stored
from pydenoise.networks import weights
from pydenoise.ops import native
from pydenoise.training.clipping import clipped_crops
from pydenoise.training.data import Batch, Pairs
from pydenoise.training.loss import loss_and_errors
from pydenoise.training.muon import Muon
from pydenoise.training.photos import load_photos
from pydenoise.training.plan import Plan
from pydenoise.training.replay import Replayed
from pydenoise.training.starts import initial_network, learning_stages

WARM_UP_STEPS = 100


class Trainer:
    """A network with its optimisers. Each step depends only on the plan and the step's number."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.step, self.best = plan, 0, -math.inf
        self.network = weights.place(initial_network(plan), plan.device)
        self.stages = nn.ModuleList(map(self.network.get_submodule, learning_stages(plan)))
        self.optimiser = Muon(self.stages.parameters())
        self._rate = torch.zeros((), device=plan.device)
        self._take_step = (
            Replayed(self._descend, plan.device) if self._rate.is_cuda else self._descend
        )

    def learn(self, batch: Batch) -> None:
        self.step += 1
        schedule = min(self.step / WARM_UP_STEPS, 1 - (self.step - 1) / self.plan.steps)
        self._rate.fill_(self.plan.rate * schedule)
        self._take_step(batch)

    def _descend(self, batch: Batch) -> None:
        self.network.zero_grad()
        # With AMX, torch's bfloat16 convolutions are several times as fast as ours in float32.
        has_amx = "amx" in native.instruction_set
        with clipped_crops(self.stages), torch.autocast("cpu", torch.bfloat16, enabled=has_amx):
            loss, _ = self._assess(batch)
        loss.backward()
        for part in self.stages:
            clip_grad_norm_(part.parameters(), 0.1)
        self.optimiser.step(self._rate)

    @torch.no_grad()
    def validate(self, batches: list[Batch]) -> float:
        """The mean PSNR. The network is saved if it is the best so far."""
        errors = torch.cat([self._assess(batch)[1] for batch in batches])
        score = -10 * (errors + 1e-5).log10().mean().item()
        if score > self.best:
            self.best = score
            weights.save(self.network, self.plan.output)
        return score

    def save_checkpoint(self) -> None:
        stored.save(
            self.plan.checkpoint, "checkpoint", self._state(), step=self.step, best=self.best
        )

    def resume(self) -> None:
        tensors, header = stored.load(self.plan.checkpoint, "checkpoint")
        state = self._state()
        if {k: t.shape for k, t in state.items()} != {k: t.shape for k, t in tensors.items()}:
            raise ValueError(f"{self.plan.checkpoint} belongs to another kind of network")
        for name, tensor in state.items():
            tensor.copy_(tensors[name])
        self.step, self.best = header["step"], header["best"]

    def _assess(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return loss_and_errors(self.network, batch, self.plan.quality)

    def _state(self) -> dict[str, Tensor]:
        moments = {f"optimiser.{i}": moment for i, moment in enumerate(self.optimiser.moments())}
        return self.network.state_dict() | moments


@dataclass
class _Steps(Dataset[Batch]):
    pairs: Pairs
    plan: Plan

    def __getitem__(self, step: int) -> Batch:
        dice = np.random.default_rng([self.plan.seed, step, 1])
        return self.pairs.batch(self.plan.batch, self.plan.crop, dice)


def train(plan: Plan) -> float:
    """Carry out a plan, or the rest of one that was stopped. Returns the best validation PSNR."""
    _keep_freed_memory()
    trainer = Trainer(plan)
    if plan.checkpoint.exists():
        trainer.resume()
    photos, held_back = load_photos(plan.folder, plan.crop)
    kind = partial(Pairs, channels=plan.channels, blind=not plan.gaussian, white=plan.white)
    pairs = kind(photos, generated=plan.scenes, seed=2 * plan.seed)
    others = kind(held_back, generated=plan.scenes // 12, seed=1)
    dice = np.random.default_rng(1)
    validation = [others.batch(8, plan.crop, dice).to(plan.device) for _ in range(24)]

    def check() -> None:
        tqdm.write(f"step {trainer.step}: {trainer.validate(validation):.3f} dB")
        trainer.save_checkpoint()

    if trainer.step == 0:
        check()
    batches = DataLoader(
        _Steps(pairs, plan),
        batch_size=None,
        sampler=range(trainer.step, plan.steps),
        num_workers=plan.workers,
        generator=torch.Generator(),  # or it would draw from the caller's
    )
    for batch in tqdm(batches, initial=trainer.step, total=plan.steps, unit="step", disable=None):
        trainer.learn(batch.to(plan.device))
        if trainer.step % plan.validate_every == 0 or trainer.step == plan.steps:
            check()
    return trainer.best


def _keep_freed_memory() -> None:
    """glibc would hand each step's tensors back to the kernel, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for trim_or_mmap_threshold in (-1, -3):
            ctypes.CDLL(None).mallopt(trim_or_mmap_threshold, 1 << 30)
