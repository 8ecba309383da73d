"""The distribution of noise that the blind networks learn, for images in 0…1."""

from numpy.random import Generator

from pydenoise.noise.synthesis import Recipe
from pydenoise.training.scenes import log_uniform


def random_sigma(rng: Generator) -> float:
    return (log_uniform(rng, 1.5, 78) if rng.random() < 0.4 else rng.uniform(5, 65)) / 255


def _clean(rng: Generator) -> Recipe:
    return Recipe(sigma=0 if rng.random() < 0.7 else rng.uniform(0, 2) / 255)


def faint_recipe(rng: Generator, bounded: bool = True) -> Recipe:
    if rng.random() < 0.5:
        return Recipe()
    width = rng.uniform(0.3, 1) * (rng.random() < 0.25)
    return Recipe(log_uniform(rng, 1, 10) / 255, blur=width, clip=bounded and rng.random() < 0.4)


def _gaussian(rng: Generator) -> Recipe:
    return Recipe(sigma=random_sigma(rng))


def _strong_gaussian(rng: Generator) -> Recipe:
    return Recipe(sigma=rng.uniform(6, 55) / 255)


def _mixture(rng: Generator) -> Recipe:
    wide = rng.uniform(15, 85) / 255
    sigmas = [wide / log_uniform(rng, 2.5, 10), wide]
    if rng.random() < 0.2:
        sigmas.append(rng.uniform(sigmas[0], wide))
    return Recipe(sigma=sigmas, ratios=rng.dirichlet([2] * len(sigmas)).tolist())


def _impulses(rng: Generator) -> Recipe:
    sigma = 0 if rng.random() < 0.15 else log_uniform(rng, 2, 30) / 255
    share = rng.uniform(0.02, 0.42) if rng.random() < 0.8 else log_uniform(rng, 0.002, 0.05)
    uniform = rng.choice([0, 1, rng.random()], p=[0.24, 0.69, 0.07])
    salt = rng.choice([0.5, 0, 1], p=[0.64, 0.18, 0.18])
    share *= 1.3 if uniform == 0 and salt == 0.5 else 1
    return Recipe(sigma, impulses=share * uniform, salt_pepper=share * (1 - uniform), salt=salt)


def _shot(rng: Generator) -> Recipe:
    gain = log_uniform(rng, 0.001, 0.3) if rng.random() < 0.75 else log_uniform(rng, 0.1, 1.5)
    sigma = 0 if rng.random() < 0.35 else gain**0.5 * log_uniform(rng, 0.03, 0.6)
    return Recipe(sigma, gain=gain, gain_spread=rng.uniform(0.1, 1) * (rng.random() < 0.3))


def dark_field_recipe(rng: Generator) -> Recipe:
    """Noise that leaves a black background black, or nearly: counted photons, or sparse salt."""
    if rng.random() < 0.25:
        return Recipe(salt_pepper=log_uniform(rng, 0.003, 0.04))
    hot = log_uniform(rng, 3e-4, 3e-3) * (rng.random() < 0.35)
    return Recipe(
        gain=log_uniform(rng, 5e-4, 0.06), hot_pixels=hot, hot_level=log_uniform(rng, 3, 100)
    )


def photomultiplier_recipe(rng: Generator) -> Recipe:
    """Read noise is far below one photon, and a pulse can spill into the next pixel of a scan."""
    gain = log_uniform(rng, 0.005, 0.25)
    return Recipe(
        sigma=gain * log_uniform(rng, 0.01, 0.2),
        gain=gain,
        gain_spread=rng.uniform(0.2, 1.1) * (rng.random() < 0.9),
        blur=(0, rng.uniform(0.25, 0.6) * (rng.random() < 0.4)),
    )


def radiograph_recipe(rng: Generator) -> Recipe:
    """Enough zingers that many touch an edge."""
    sigma = log_uniform(rng, 0.5, 12) / 255
    return Recipe(
        sigma=sigma,
        gain=sigma**2 * rng.uniform(0, 4) * (rng.random() < 0.4),
        blur=rng.uniform(0.3, 0.9) * (rng.random() < 0.3),
        zingers=log_uniform(rng, 5e-4, 8e-3),
        hot_level=log_uniform(rng, 1, 20),
        whole_pixels=True,
    )


def sky_recipe(rng: Generator) -> Recipe:
    """Faint beside the stars, and often with hot pixels that are as bright as they are."""
    sigma = log_uniform(rng, 1, 12) / 255
    return Recipe(
        sigma=sigma,
        gain=sigma**2 * log_uniform(rng, 0.1, 10) * (rng.random() < 0.4),
        hot_pixels=log_uniform(rng, 3e-4, 3e-3) * (rng.random() < 0.5),
        hot_level=log_uniform(rng, 1, 300),
    )


def _rician(rng: Generator) -> Recipe:
    return Recipe(sigma=random_sigma(rng), rician=True)


def _correlated(rng: Generator) -> Recipe:
    """Scanning and wide-field detectors, and resampled images."""
    recipe = Recipe(sigma=log_uniform(rng, 2, 35) / 255)
    if rng.random() < 0.6:
        recipe = Recipe(sigma=log_uniform(rng, 0.5, 8) / 255, gain=log_uniform(rng, 5e-4, 0.06))
    width = log_uniform(rng, 0.35, 1.3)
    recipe.blur = (width * rng.uniform(0.8, 1.2) if rng.random() < 0.65 else 0, width)
    recipe.demosaic = rng.random() < 0.2
    recipe.blotches = rng.uniform(0, 0.6) * (rng.random() < 0.25)
    return recipe


def _camera(rng: Generator) -> Recipe:
    sigma = log_uniform(rng, 2, 22) / 255
    return Recipe(
        sigma=sigma,
        gain=sigma**2 * rng.uniform(0.2, 4) * (rng.random() < 0.4),
        demosaic=rng.random() < 0.6,
        channel_correlation=rng.uniform(0, 0.95),
        blur=rng.uniform(0.3, 1) * (rng.random() < 0.7),
        sharpen=rng.uniform(0, 1) * (rng.random() < 0.3),
        blotches=rng.uniform(0, 0.7) * (rng.random() < 0.7),
        variation=log_uniform(rng, 1, 2.5),
        jpeg=int(rng.integers(55, 100)) if rng.random() < 0.4 else None,
    )


_KINDS = (_clean, _gaussian, _mixture, _impulses, _shot, _rician, _correlated, _camera)
_SHARES = {
    1: (0.035, 0.12, 0.37, 0.28, 0.065, 0.005, 0.105, 0.02),
    3: (0.045, 0.34, 0.13, 0.21, 0.08, 0.01, 0.055, 0.13),
}
_WHITE_KINDS = (_strong_gaussian, _mixture, _impulses)
_WHITE_SHARES = {1: (0.24, 0.48, 0.28), 3: (0.7, 0.15, 0.15)}


def white_recipe(rng: Generator, channels: int) -> Recipe:
    kind = _WHITE_KINDS[rng.choice(len(_WHITE_KINDS), p=_WHITE_SHARES[channels])]
    recipe = kind(rng)
    recipe.whole_pixels, recipe.clip = rng.random() < 0.55, rng.random() < 0.2
    if kind is _strong_gaussian and rng.random() < 0.2:
        recipe.blur = rng.uniform(0.3, 0.43)  # too little correlation for `is_white` to see
    if rng.random() < 0.12:  # a large image's overview can miss these
        _add_hits(recipe, rng, 500)
    return recipe


def _add_hits(recipe: Recipe, rng: Generator, highest: float) -> None:
    recipe.clip, recipe.hot_level = False, log_uniform(rng, 0.5, highest)
    recipe.hot_pixels = log_uniform(rng, 3e-4, 0.02) * (rng.random() < 0.75)
    recipe.zingers = log_uniform(rng, 3e-4, 5e-3) * (rng.random() < 0.65)


def random_recipe(rng: Generator, channels: int, bounded: bool) -> Recipe:
    """`bounded` says that the scene lies in 0…1, so that it can be clipped or compressed."""
    kind = _KINDS[rng.choice(len(_KINDS), p=_SHARES[channels])]
    recipe = kind(rng)
    if kind is _clean:
        return recipe
    if rng.random() < 0.06:
        recipe.variation = log_uniform(rng, 1.5, 8)
    if kind is not _impulses and rng.random() < 0.03:
        recipe.impulses = log_uniform(rng, 0.005, 0.2)
    recipe.whole_pixels = rng.random() < 0.55
    if channels > 1 and kind in (_gaussian, _mixture) and rng.random() < 0.12:
        recipe.channel_correlation = min(rng.uniform(0.3, 1.5), 1)
    if channels > 1 and kind is not _shot and rng.random() < 0.3:
        recipe.channel_scales = [log_uniform(rng, 0.55, 1.5) for _ in range(channels)]
    if rng.random() < (0.15 if bounded else 0.5):
        _add_hits(recipe, rng, 10 if bounded and rng.random() < 0.6 else 500)
    elif bounded:
        recipe.clip = rng.random() < (0.8 if kind in (_camera, _correlated) else 0.3)
        if kind is _gaussian and rng.random() < 0.1:
            recipe.jpeg = int(rng.integers(50, 98))
    if not bounded:
        recipe.jpeg = None
    return recipe
