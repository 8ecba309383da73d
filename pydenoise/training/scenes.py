"""Generated scenes that photographs lack. Each is float32 (3, side, side), mostly in 0…1."""

import string

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from pydenoise.noise.synthesis import Floats, blur, smooth_field


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _tint(rng: Generator) -> Floats:
    return (1 - rng.uniform(0, 1) * rng.random((3, 1, 1))).astype(np.float32)


def stars(side: int, rng: Generator, brightest: float) -> Floats:
    """Points of light on black, at least 1.8 pixels across at half their height."""
    sky = np.zeros((3, side, side), np.float32)
    width, wings = log_uniform(rng, 0.77, 2.5), rng.choice([0, rng.uniform(0, 0.02)])
    y, x = np.mgrid[:side, :side].astype(np.float32)
    for _ in range(max(int(side * side * log_uniform(rng, 1e-4, 4e-3)), 1)):
        cy, cx = (float(c) for c in rng.uniform(0, side, 2))
        near = np.s_[max(int(cy) - 24, 0) : int(cy) + 25, max(int(cx) - 24, 0) : int(cx) + 25]
        square = ((y[near] - cy) ** 2 + (x[near] - cx) ** 2) / width**2
        profile = np.exp(-square / 2) + wings * (1 + square / 4) ** -2.5
        sky[:, *near] += 0.05 * (brightest / 0.05) ** (rng.random() ** 2) * _tint(rng) * profile
    return sky


def star_field(side: int, rng: Generator) -> Floats:
    haze = 0.1 + rng.uniform(0, 0.08) * smooth_field((side, side), log_uniform(rng, 30, 300), rng)
    return haze + stars(side, rng, log_uniform(rng, 0.5, 300))


def _stain(side: int, rng: Generator) -> Floats:
    """One fluorescent label: filaments, vesicles or grainy nuclei, drawn at twice the size."""
    canvas = Image.new("F", (2 * side, 2 * side))
    draw, kind = ImageDraw.Draw(canvas), rng.integers(4)
    heading = rng.uniform(0, np.pi)
    for _ in range(int(log_uniform(rng, *[(15, 300), (60, 900), (40, 900), (3, 25)][kind]))):
        start, level = rng.uniform(0, 2 * side, 2), log_uniform(rng, 0.1, 1)
        if kind < 2:
            bends = rng.normal(0, [0.06, 0.4][kind], rng.integers(2, [70, 9][kind]))
            angles = heading + rng.normal(0, [0.5, 2][kind]) + bends.cumsum()
            path = start + 5 * np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0)
            draw.line(path.ravel().tolist(), level, int(rng.integers(1, 6)))
        else:
            radii = rng.uniform(0.7, 1.3, 2) * log_uniform(rng, *[(1.5, 9), (20, 80)][kind - 2])
            draw.ellipse([*(start - radii), *(start + radii)], level)
    sharp = np.asarray(canvas.reduce(2))
    sharp = sharp * (1 + rng.uniform(0, 0.6) * smooth_field(sharp.shape, rng.uniform(2, 9), rng))
    image = blur(sharp, log_uniform(rng, 0.7, 2.5)) + rng.uniform(0, 1.5) * blur(sharp, 7)
    image *= np.exp(rng.uniform(0, 1.2) * smooth_field(sharp.shape, 70, rng))
    return rng.uniform(0, 0.08) + rng.uniform(0.3, 0.9) * image / (image.max() + 1e-6)


def micrograph(side: int, rng: Generator) -> Floats:
    return np.stack([_stain(side, rng) for _ in range(3)])


def line_art(side: int, rng: Generator) -> Floats:
    """Text, rules and dots, with or without anti-aliasing."""
    zoom = int(rng.integers(1, 3))
    canvas = Image.new("L", (zoom * side, zoom * side))
    draw = ImageDraw.Draw(canvas)
    draw.fontmode = str(rng.choice(["1", "L"]))
    letters, top = list(string.ascii_letters + string.digits + "     ..,,:;i-"), 0
    is_small_print = rng.random() < 0.45
    while top < zoom * side:
        size = int(zoom * log_uniform(rng, 8, 13 if is_small_print else 30))
        words = "".join(rng.choice(letters, 70 if is_small_print else rng.integers(0, 70)))
        draw.text((int(rng.integers(-9, 40)), top), words, 255, ImageFont.load_default(size))
        top += int(size * log_uniform(rng, 1.1, 1.4 if is_small_print else 4))
    for _ in range(rng.integers(0, 20)):
        left, right, up, down = np.sort(rng.integers(0, zoom * side, (2, 2))).ravel().tolist()
        outline = (draw.ellipse, draw.rectangle)[rng.integers(2)]
        outline([left, up, right, down], outline=255, width=int(rng.integers(1, 3)))
        draw.line(rng.integers(0, zoom * side, 4).tolist(), 255, int(rng.integers(1, 3)))
    for _ in range(rng.integers(0, 5)):  # dotted lines
        start, gap = rng.integers(0, zoom * side, 2), zoom * rng.integers(-9, 10, 2)
        draw.point((start + np.outer(range(rng.integers(4, 40)), gap)).ravel().tolist(), 255)
    ink = np.asarray(canvas.reduce(zoom), np.float32) / 255
    paper, pen = 1 - 0.3 * (1 - _tint(rng)), 0.6 * (1 - _tint(rng))
    return paper + (pen - paper) * (ink if rng.random() < 0.75 else 1 - ink)


def dead_leaves(side: int, rng: Generator) -> Floats:
    """Overlapping shapes of every size: clean edges and flat areas."""
    canvas = Image.new("RGB", (3 * side, 3 * side), "grey")
    draw, smallest = ImageDraw.Draw(canvas), log_uniform(rng, 6, 120)
    for _ in range(int(4e4 / smallest**1.5)):
        circle = (*rng.uniform(0, 3 * side, 2), min(smallest / rng.random() ** 0.6, side))
        colour = tuple((rng.uniform(0, 255) * _tint(rng).ravel() ** 0.5).astype(int))
        corners = int(rng.choice([3, 4, 60]))
        draw.regular_polygon(circle, corners, rng.uniform(0, 360), colour)
    leaves = np.asarray(canvas.reduce(3), np.float32).transpose(2, 0, 1) / 255
    return leaves * (0.85 + 0.15 * smooth_field(leaves.shape, 80, rng))


def flat_field(side: int, rng: Generator) -> Floats:
    shading = rng.choice([0, 0.2]) * smooth_field((side, side), log_uniform(rng, 60, 400), rng)
    return (rng.uniform(0.05, 0.8) * _tint(rng) * (1 + shading)).astype(np.float32)


def radiograph(side: int, rng: Generator) -> Floats:
    """Overlapping shadows (1, side, side) of parts whose edges can be sharper than a pixel."""
    image = 0.7 + 0.25 * smooth_field((side, side), log_uniform(rng, 15, 200), rng)
    for _ in range(rng.integers(1, 5)):
        part = smooth_field((side, side), log_uniform(rng, 20, 120), rng) > rng.uniform(-0.3, 0.3)
        image = image * (1 - rng.uniform(0.1, 0.6) * part)
    return blur(image, rng.choice([0, rng.uniform(0.4, 2)]))[None].astype(np.float32)


def halftone(photo: Floats, rng: Generator) -> Floats:
    """Each plane of an image in 0…1 as black and white dots, by error diffusion or by a screen."""
    toned = np.clip(rng.uniform(0.1, 0.9) + (photo - photo.mean()) * log_uniform(rng, 0.7, 4), 0, 1)
    if rng.random() < 0.75:
        planes = (Image.fromarray((255 * plane).astype(np.uint8)).convert("1") for plane in toned)
        return np.stack([np.asarray(plane, np.float32) for plane in planes])
    screen = np.zeros((1, 1))
    for _ in range(rng.integers(2, 4)):  # Bayer's
        screen = np.block([[4 * screen, 4 * screen + 2], [4 * screen + 3, 4 * screen + 1]])
    thresholds = np.tile(
        (screen + 0.5) / screen.size, [side // len(screen) for side in photo.shape[1:]]
    )
    return (toned > thresholds).astype(np.float32)


def region(side: int, rng: Generator) -> Floats:
    """A mask (side, side) with a curved or a straight edge."""
    if rng.random() < 0.6:
        field = smooth_field((side, side), rng.uniform(0.4, 1.5) * side, rng)
        return np.clip(0.5 + side * (field - field[side // 2, side // 3]), 0, 1)
    mask = np.zeros((side, side), np.float32)
    mask[: rng.integers(16, 2 * side), : rng.integers(16, side - 8)] = 1
    return np.rot90(mask, int(rng.integers(4)))


def fabric(side: int, rng: Generator) -> Floats:
    """Curved stripes or plaid (side, side) in −1…1."""
    y, x = np.mgrid[:side, :side].astype(np.float32)
    angle, period = rng.uniform(0, np.pi), log_uniform(rng, 2.3, rng.choice([5.0, 10.0]))
    waves = []
    for _ in range(rng.choice([1, 1, 2])):
        bend = rng.uniform(0, 9) * smooth_field((side, side), rng.uniform(30, 120), rng)
        along = y * float(np.sin(angle)) + x * float(np.cos(angle)) + bend
        edge = log_uniform(rng, 0.3, period / 3)
        waves.append(np.tanh(edge * np.sin(along * (2 * np.pi / period))) / float(np.tanh(edge)))
        angle += rng.uniform(1, 2)
    return np.mean(waves, 0) if rng.random() < 0.7 else np.prod(waves, 0)
