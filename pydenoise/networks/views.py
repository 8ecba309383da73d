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


class Round(NamedTuple):
    """One stage's mean result for several views, which the next round starts from."""

    stage: str
    views: list[View]


# A second round tells impulses from detail better than a second view of one estimate does.
ROUNDS = {
    "fast": [Round("refiner", [UPRIGHT])],
    "best": [
        Round("refiner", [UPRIGHT]),
        Round("refiner", [OPPOSITE]),
        Round("finisher", [UPRIGHT, View((2,), True)]),
        Round("patches", [UPRIGHT]),
    ],
}
