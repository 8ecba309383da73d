"""Flipped and turned copies of an image, on which a network makes different mistakes."""

from typing import NamedTuple

from torch import Tensor


class View(NamedTuple):
    flips: tuple[int, ...]
    swap: bool

    def apply(self, planes: Tensor) -> Tensor:
        flipped = planes.flip(self.flips)
        return (flipped.mT if self.swap else flipped).contiguous()

    def undo(self, planes: Tensor) -> Tensor:
        return (planes.mT if self.swap else planes).flip(self.flips)


UPRIGHT, OPPOSITE = View((), False), View((2, 3), True)

# For each quality, the refiner's rounds. Each round's mean result mends the next one's estimate:
# that tells impulses from detail better than more views of one estimate do.
ROUNDS = {
    "fast": [[UPRIGHT]],
    "best": [
        [UPRIGHT],
        [OPPOSITE],
        [View((2, 3), False)],
        [View((2,), True), View((3,), True), View((2,), False)],
    ],
}
