"""Two networks of one size as one, with a choice for each frame of a batch."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from pydenoise.ops import native


class Either(nn.Module):
    def __init__(self, chosen: Tensor, first: nn.Module, second: nn.Module) -> None:
        """`first` gets the frames where `chosen` (B) is set."""
        super().__init__()
        self.chosen, self.first, self.second, self.size = chosen, first, second, first.size

    def forward(self, *inputs: Tensor) -> Tensor:
        if native.is_recorded(self.chosen):
            both = self.first(*inputs), self.second(*inputs)
            return torch.where(self.chosen[:, None, None, None], *both)
        places = self.chosen.nonzero()[:, 0], (~self.chosen).nonzero()[:, 0]
        first, second = (
            network(*(x.index_select(0, frames) for x in inputs))
            for network, frames in zip((self.first, self.second), places, strict=True)
        )
        result = first.new_empty(len(self.chosen), *first.shape[1:])
        return result.index_copy_(0, places[0], first).index_copy_(0, places[1], second)

    def taps(self, summary: Tensor) -> Tensor:
        first, second = (cast(Any, stage).taps(summary) for stage in (self.first, self.second))
        return torch.where(self.chosen[:, None], first, second)
