"""The passes that `features` defines, each as one kernel."""

from torch import Tensor

from pydenoise.networks.features import Survey
from pydenoise.noise.fit import NoiseFit, typical_sigma
from pydenoise.ops import native


def _frames(image: Tensor) -> tuple[tuple[int, int, int], int]:
    count, channels, height, width = image.shape
    return (count, height, width), channels


def _new(image: Tensor, planes: int) -> Tensor:
    return native.empty(image, (len(image), planes, *image.shape[2:]))


def survey(image: Tensor) -> Survey:
    cells = (*image.shape[:2], image.shape[2] // 4, image.shape[3] // 4)
    seen = Survey(native.empty(image), native.empty(image, cells), native.empty(image, cells))
    native.call("survey", native.planes(image), image, *seen, scratch=True)
    return seen


def local_scale(image: Tensor, centre: Tensor) -> Tensor:
    scale = _new(image, 1)
    native.call("local_scale", *_frames(image), image, centre, scale, scratch=True)
    return scale


def image_planes(image: Tensor, seen: Survey, scale: Tensor, marks: Tensor | None) -> Tensor:
    planes = _new(image, (3 if marks is None else 5) * image.shape[1])
    scale = scale.expand(len(image), 1, *image.shape[2:])
    native.call("image_planes", *_frames(image), image, *seen, scale, marks, planes)
    return planes


def pilot_result(
    image: Tensor, seen: Survey, scale: Tensor, answer: Tensor
) -> tuple[Tensor, Tensor]:
    result = native.empty(image), native.empty(image)
    native.call(
        "pilot_result", *_frames(image), image, seen.median, seen.background, scale, answer, *result
    )
    return result


def refiner_planes(
    image: Tensor, seen: Survey, estimate: Tensor, doubt: Tensor, fit: NoiseFit
) -> tuple[Tensor, Tensor]:
    result = _new(image, 7 * image.shape[1]), _new(image, 1)
    images = image, seen.background, seen.swell, estimate, doubt
    sigma = typical_sigma(fit.ratios, fit.variances)
    model = fit.ratios, fit.variances, fit.level, fit.slope, sigma, fit.marks
    sizes = *_frames(image), fit.ratios.shape[-1]
    native.call("refiner_planes", *sizes, *images, *model, *result, scratch=True)
    return result


def refiner_result(
    image: Tensor, seen: Survey, estimate: Tensor, unit: Tensor, answer: Tensor
) -> Tensor:
    result = native.empty(image)
    native.call(
        "refiner_result", *_frames(image), image, seen.background, estimate, unit, answer, result
    )
    return result
