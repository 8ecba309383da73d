"""The passes that `features` defines, each as one kernel."""

from torch import Tensor

from pydenoise.noise.fit import NoiseFit, typical_sigma
from pydenoise.ops import native


def _frames(image: Tensor) -> tuple[tuple[int, int, int], int]:
    count, channels, height, width = image.shape
    return (count, height, width), channels


def _new(image: Tensor, planes: int) -> Tensor:
    return native.empty(image, (len(image), planes, *image.shape[2:]))


def median(image: Tensor) -> Tensor:
    centre = native.empty(image)
    native.call("median", native.planes(image), image, centre)
    return centre


def local_scale(image: Tensor, centre: Tensor) -> Tensor:
    scale = _new(image, 1)
    native.call("local_scale", *_frames(image), image, centre, scale, scratch=True)
    return scale


def steps(image: Tensor, unit: Tensor) -> Tensor:
    planes = _new(image, 2 * image.shape[1])
    _put_steps(image, unit, planes)
    return planes


def _put_steps(image: Tensor, unit: Tensor, planes: Tensor) -> None:
    unit = unit.expand_as(image[:, :1])
    native.call("steps", *_frames(image), image, unit, planes.shape[1], planes)


def pilot_planes(image: Tensor, centre: Tensor, scale: Tensor, marks: Tensor) -> Tensor:
    planes = _new(image, 4 * image.shape[1] + 1)
    native.call("pilot_planes", *_frames(image), image, centre, scale, marks, planes)
    return planes


def pilot_result(
    image: Tensor, centre: Tensor, scale: Tensor, answer: Tensor
) -> tuple[Tensor, Tensor]:
    result = native.empty(image), native.empty(image)
    native.call("pilot_result", *_frames(image), image, centre, scale, answer, *result)
    return result


def refiner_planes(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    return _refiner_planes(image, estimate, doubt, fit, 0)


def finisher_planes(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit, evened: Tensor, sigma: Tensor
) -> Tensor:
    planes, _ = _refiner_planes(image, estimate, doubt, fit, 2 * image.shape[1])
    _put_steps(evened, sigma, planes)
    return planes


def _refiner_planes(
    image: Tensor, estimate: Tensor, doubt: Tensor, fit: NoiseFit, spare: int
) -> tuple[Tensor, Tensor]:
    """After so many `spare` planes in each frame, which are left unwritten."""
    planes, unit = _new(image, spare + 6 * image.shape[1] + 2), _new(image, 1)
    sigma = typical_sigma(fit.ratios, fit.variances)
    model = fit.ratios, fit.variances, fit.level, fit.slope, sigma, fit.marks
    sizes = *_frames(image), fit.ratios.shape[-1]
    results = planes.shape[1], planes[:, spare:].data_ptr(), unit
    native.call("refiner_planes", *sizes, image, estimate, doubt, *model, *results, scratch=True)
    return planes, unit


def refiner_result(
    image: Tensor, centre: Tensor, estimate: Tensor, unit: Tensor, answer: Tensor
) -> Tensor:
    result = native.empty(image)
    native.call("refiner_result", *_frames(image), image, centre, estimate, unit, answer, result)
    return result


def update(
    image: Tensor,
    estimate: Tensor,
    doubt: Tensor,
    fit: NoiseFit,
    unit: Tensor,
    result: Tensor,
    answer: Tensor,
    taps: Tensor,
) -> Tensor:
    updated, sizes = native.empty(image), (*_frames(image), fit.ratios.shape[-1])
    model = fit.ratios, fit.variances, fit.level, fit.slope
    given = image, estimate, doubt, *model, unit, result, answer, taps
    native.call("update", *sizes, *given, updated, scratch=True)
    return updated
