"""What to train, and for how long. The command line reads this without importing torch."""

from dataclasses import dataclass
from pathlib import Path


@dataclass
class Plan:
    folder: Path
    output: Path
    gaussian: bool = False
    white: bool = False  # the blind network for white noise only
    quality: str = "fast"  # "best" trains the blind network's finisher, and "fast" the rest of it
    channels: int = 1
    start: Path | None = None  # or from scratch
    steps: int = 2000
    rate: float = 0.002
    batch: int = 8
    crop: int = 96
    scenes: int = 400
    validate_every: int = 500
    seed: int = 0
    workers: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        if self.gaussian and self.quality != "fast":
            raise ValueError("the Gaussian network serves both qualities: leave quality out")
        if self.gaussian and self.white:
            raise ValueError("the white networks are blind: give either gaussian or white")
        if self.crop % 8 or not 32 <= self.crop <= 256:
            raise ValueError(f"crop must be a multiple of 8 from 32 to 256, not {self.crop}")
        if min(self.steps, self.batch, self.validate_every) < 1 or not self.rate > 0:
            raise ValueError("steps, batch, validate_every and rate must be above 0")

    @property
    def role(self) -> str:
        return "gaussian" if self.gaussian else "blind"

    @property
    def shipped(self) -> str:
        """The name of the shipped network that is of this kind."""
        return "white" if self.white else self.role

    @property
    def checkpoint(self) -> Path:
        return self.output.with_name(self.output.name + ".checkpoint")
