"""Slow, obvious float64 versions of the kernels, in NumPy alone."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

SHAPES = [(1, 1), (1, 37), (41, 1), (2, 3), (5, 16), (17, 33), (64, 67), (3, 8300), (150, 131)]


def host(tensor):
    return tensor.detach().double().cpu().numpy()


def assert_close(tensor, expected, ulps=200):
    limit = ulps * torch.finfo(tensor.dtype).eps
    np.testing.assert_allclose(host(tensor), expected, rtol=limit, atol=limit)


def gradient(v):
    return np.stack([np.diff(v, axis=a, append=v.take([-1], a)) for a in (-2, -1)])


def divergence(p):
    down, across = p[0].copy(), p[1].copy()
    down[..., -1, :] = across[..., -1] = 0
    return np.diff(down, axis=-2, prepend=0) + np.diff(across, axis=-1, prepend=0)


def relative_residual(a, lam, rhs, v):
    error = a * v - lam * divergence(gradient(v)) - rhs
    return (np.linalg.norm(error, axis=(-2, -1)) / np.linalg.norm(rhs, axis=(-2, -1))).max()


def tv_objective(v, f, a, weight):
    return 0.5 * (a * (v - f) ** 2).sum() + weight * np.sqrt((gradient(v) ** 2).sum((0, 1))).sum()


def tv_minimiser(f, a, weight, steps=4000):
    """Chambolle and Pock's primal-dual method on (C, H, W)."""
    v, ahead, p = f.copy(), f.copy(), np.zeros((2, *f.shape))
    tau, step = 0.1, 1 / 0.8
    for _ in range(steps):
        p += step * gradient(ahead)
        p /= np.maximum(1, np.sqrt((p**2).sum((0, 1))) / weight)
        new = (v + tau * (divergence(p) + a * f)) / (1 + tau * a)
        v, ahead = new, 2 * new - v
    return v


def em_step(residual, ratios, variances):
    logs = np.log(ratios / np.sqrt(2 * np.pi * variances)) - residual[:, None] ** 2 / (
        2 * variances
    )
    total = np.logaddexp.reduce(logs, axis=1)
    weights = np.exp(logs - total[:, None])
    return weights.mean(0), residual**2 @ weights / weights.sum(0), total.mean(), weights


def acwmf(image, deltas, s):
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 1, "reflect"), (3, 3))
    windows = windows.reshape(*image.shape, 9)
    medians = [
        np.median(np.concatenate([windows, image[..., None].repeat(2 * k, -1)], -1), -1)
        for k in range(4)
    ]
    mad = np.median(abs(windows - medians[0][..., None]), -1)
    mask = np.any([abs(m - image) > s * mad + d for m, d in zip(medians, deltas, strict=True)], 0)
    return np.where(mask, medians[0], image), mask


def mean_field(visible, weights, biases, sweeps):
    layers = [visible]
    for w, b in zip(weights, biases, strict=True):
        gain = 1 if w is weights[-1] else 2
        layers.append(1 / (1 + np.exp(-(gain * layers[-1] @ w + b))))
    for _ in range(sweeps):
        for i, (w, b) in enumerate(zip(weights, biases, strict=True)):
            above = 0 if w is weights[-1] else layers[i + 2] @ weights[i + 1].T
            layers[i + 1] = 1 / (1 + np.exp(-(layers[i] @ w + above + b)))
    return layers[1:]


def fit_noise(noise, intensity, scale, residual, below, components, steps):
    """Ratios, variances, level, slope and correlation of one plane's samples."""
    kept = ~np.isnan(noise)
    noise, intensity, variance = noise[kept], intensity[kept], scale[kept] ** 2
    variance = np.maximum(variance, (0.5 * np.sqrt(scale[kept]).mean() ** 2) ** 2)
    for _ in range(3):
        bounded, weights = 3 * noise**2 / (2 + noise**2 / variance), variance**-2
        level, base = (np.average(x, weights=weights) for x in (intensity, bounded))
        offset = intensity - level
        spread = np.average(offset**2, weights=weights) + base
        slope = np.average(offset * bounded, weights=weights) / spread / base
        factor = np.maximum(1 + slope * offset, 0.15)
        variance = base * factor
    noise = noise / np.sqrt(factor)
    ends = np.log(noise**2 + 1e-12).mean(), np.log(np.mean(noise**2))
    ratios, variances = (
        np.ones(components) / components,
        np.exp(np.linspace(*ends, components) + 0.6),
    )
    for _ in range(steps):
        ratios, variances, *_ = em_step(noise, ratios, variances)
    sigma = np.prod(variances ** (ratios / 2))
    here, below = (np.nan_to_num(x / sigma).clip(-3, 3) for x in (residual, below))
    correlation = np.array([here @ below, here[1:] @ here[:-1]]) / (
        here @ here + 1e-6 * (len(here) + 1)
    )
    return ratios, variances, [level], [slope], correlation


def patch_correction(estimate, residual, sigma, doubt):
    """With each group's 64×64 Wiener filter written out."""
    clean, removed = (sliding_window_view(x, (8, 8)) for x in (estimate, residual))
    sums, counts = np.zeros((2, *estimate.shape))
    for top, left in np.ndindex(clean.shape[:2]):
        if top % 8 or left % 8:
            continue
        ys, xs = (
            np.arange(max(p - 24, 0), min(p + 24, n))
            for p, n in zip((top, left), clean.shape[:2], strict=True)
        )
        ys, xs = (grid.ravel() for grid in np.meshgrid(ys, xs))
        distances = ((clean[ys, xs] - clean[top, left]) ** 2).sum((1, 2))
        weights = (10 * (1 - distances / np.sort(distances)[32])).clip(0, 1)
        ys, xs, weights = (x[weights > 0] for x in (ys, xs, weights))
        u, r = (x[ys, xs].reshape(-1, 64) for x in (clean, removed))
        covariance, noise = (np.cov(x.T, aweights=weights, ddof=0) for x in (u, r))
        contrast, power = covariance.trace() / 64, noise.trace() / 64
        variance = np.clip(sigma[top // 8, left // 8] ** 2, power, 4 * power)
        inverse = np.linalg.inv(covariance + (1.2 * variance + 64e-5 * contrast) * np.eye(64))
        typical, common = (np.average(x, 0, weights) for x in (u, r))
        changes = ((r - common) @ covariance - 1.2 * variance * (u - typical)) @ inverse + common
        unsure, relative = doubt[top // 8, left // 8] ** 4, contrast / variance
        changes *= 0.9 / (1 + 0.05 / relative) / (1 + (0.005 + 0.003 * relative) / unsure)
        for y, x, weight, change in zip(ys, xs, weights, changes, strict=True):
            sums[y : y + 8, x : x + 8] += weight * change.reshape(8, 8)
            counts[y : y + 8, x : x + 8] += weight
    return sums / counts.clip(1)
