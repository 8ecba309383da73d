"""`pydenoise demo`."""

import time
from argparse import Namespace

import numpy as np
import skimage.data
from PIL import Image, ImageDraw

from pydenoise import files
from pydenoise.cli import paths
from pydenoise.methods.add_noise import add_noise
from pydenoise.methods.denoise import denoise


def main(args: Namespace) -> None:
    paths.refuse_existing(args.output, args.overwrite)
    photograph = skimage.data.camera()  # by Lav Varshney, CC0; scikit-image's wheel holds it
    noisy = add_noise(photograph, [10, 40], ratios=[0.7, 0.3], impulses=0.1, dtype=np.uint8, seed=0)
    denoise(noisy)  # the first call loads the networks
    start = time.perf_counter()
    clean = denoise(noisy)
    milliseconds = 1000 * (time.perf_counter() - start)

    before, after = (
        20 * np.log10(255 / np.sqrt(np.mean((x - photograph.astype(float)) ** 2)))
        for x in (noisy, clean)
    )
    picture = Image.fromarray(np.hstack([noisy, clean]))
    captions = f"Two Gaussians and impulses: {before:.1f} dB", f"denoise(image): {after:.1f} dB"
    for left, caption in zip((0, noisy.shape[1]), captions, strict=True):
        ImageDraw.Draw(picture).text(
            (left + 10, 8), caption, 255, font_size=20, stroke_width=3, stroke_fill=0
        )
    files.write(args.output, files.Picture(np.asarray(picture)))
    print(f"{before:.1f} dB to {after:.1f} dB in {milliseconds:.0f} ms: see {args.output}")
