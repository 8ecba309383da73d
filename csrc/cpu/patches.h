// Wiener filtering within groups of similar patches, as pydenoise/networks/patches.py defines it.
#pragma once

#include <algorithm>

#include "cpu/device.h"
#include "cpu/matmul.h"

namespace pydenoise::PD_TARGET::patches {

constexpr int kSide = 8, kPixels = kSide * kSide, kGroup = 32;
constexpr int kRadius = 24, kShifts = 2 * kRadius, kSpan = kShifts + kSide - 1;
constexpr int kWidth = kLanes<float>;
constexpr float kRim = 0.1f, kShrinkage = 1.2f, kMostNoise = 4;
constexpr float kShare = 0.9f, kFlat = 0.05f, kSure = 0.005f, kSureAtEdges = 0.003f;
constexpr float kPrecision = 1e-5f, kTiny = 1e-30f;

struct Plane {
  Index height, width;
  const float *estimate, *residual;
  float *sums, *counts;
};

struct Group {
  Index starts[kGroup];
  float weights[kGroup], roots[kGroup], size;
};

using Patches = float[kGroup][kPixels];
typedef float Row __attribute__((vector_size(kSide * sizeof(float)), aligned(sizeof(float))));

// The squared distances from the patch at (top, left) to those near it. Outside, they are infinite.
inline void measure(const Plane& plane, Index top, Index left, float* distances) {
  alignas(64) float window[kSpan][64];
  const Index first = most<Index>(kRadius - left, 0);
  const Index last = least<Index>(plane.width - left + kRadius, kSpan);
  std::fill_n(&window[0][0], kSpan * 64, INFINITY);
  for (Index y = most<Index>(top - kRadius, 0); y < least(top - kRadius + kSpan, plane.height);
       ++y) {
    const float* row = plane.estimate + (y * plane.width + left - kRadius + first);
    std::copy_n(row, last - first, &window[y - top + kRadius][first]);
  }
  for (int dy = 0; dy < kShifts; ++dy) {
    Vec<float> sums[kShifts / kWidth] = {};
    for (int y = 0; y < kSide; ++y) {
      PD_UNROLL for (int x = 0; x < kSide; ++x) {
        const float own = window[kRadius + y][kRadius + x];
        PD_UNROLL for (int i = 0; i < kShifts / kWidth; ++i) {
          const Vec<float> difference = load(&window[dy + y][x + i * kWidth]) - own;
          sums[i] += difference * difference;
        }
      }
    }
    PD_UNROLL for (int i = 0; i < kShifts / kWidth; ++i) {
      store(distances + dy * kShifts + i * kWidth, least(sums[i], splat(INFINITY)));  // no NaN
    }
  }
}

// A distance that holds a group and the next patch, and few more. It is the median of the nearest
// in each of 64 interleaved lattices.
inline float bound(const float* distances) {
  float nearest[kPixels];
  std::fill_n(nearest, kPixels, INFINITY);
  for (int i = 0; i < kShifts * kShifts; i += kSide) {
    float* lattices = nearest + i / kShifts % kSide * kSide;
    for (int x = 0; x < kSide; ++x) lattices[x] = least(distances[i + x], lattices[x]);
  }
  std::nth_element(nearest, nearest + kGroup, nearest + kPixels);
  return nearest[kGroup];
}

// Whether there is a whole group of finite patches.
inline bool choose(const Plane& plane, Index top, Index left, Group& group) {
  alignas(64) float distances[kShifts * kShifts];
  measure(plane, top, left, distances);
  const float limit = bound(distances);
  if (limit == INFINITY) return false;

  std::uint64_t keys[kShifts * kShifts], *end = keys;
  for (std::uint32_t i = 0, bits; i < kShifts * kShifts; ++i) {
    std::memcpy(&bits, distances + i, sizeof bits);  // positive floats sort as their bits do
    *end = std::uint64_t(bits) << 32 | i;
    end += distances[i] <= limit;
  }
  std::nth_element(keys, keys + kGroup, end);
  const float rim = distances[std::uint32_t(keys[kGroup])] + kTiny;
  float size = 0;
  for (int k = 0; k < kGroup; ++k) {
    const Index i = std::uint32_t(keys[k]);
    group.starts[k] = (top + i / kShifts - kRadius) * plane.width + left + i % kShifts - kRadius;
    size += group.weights[k] = least((1 - distances[i] / rim) / kRim, 1.0f);
    group.roots[k] = std::sqrt(group.weights[k]);
  }
  group.size = most(size, 1.0f);
  return true;
}

// Takes a group's patches less their mean, times their weights' roots. Returns their power.
inline float gather(const float* image, Index width, const Group& group, Patches& patches,
                    float* mean) {
  for (int k = 0; k < kGroup; ++k) {
    for (int y = 0; y < kSide; ++y) {
      *(Row*)&patches[k][y * kSide] = *(const Row*)(image + group.starts[k] + y * width);
    }
  }
  Vec<float> sums[kPixels / kWidth] = {}, power[kPixels / kWidth] = {};
  for (int k = 0; k < kGroup; ++k) {
    PD_UNROLL for (int i = 0; i < kPixels / kWidth; ++i) {
      sums[i] += group.weights[k] * load(patches[k] + i * kWidth);
    }
  }
  for (int i = 0; i < kPixels / kWidth; ++i) store(mean + i * kWidth, sums[i] / group.size);
  for (int k = 0; k < kGroup; ++k) {
    PD_UNROLL for (int i = 0; i < kPixels / kWidth; ++i) {
      float* at = patches[k] + i * kWidth;
      store(at, group.roots[k] * (load(at) - load(mean + i * kWidth)));
      power[i] += load(at) * load(at);
    }
  }
  for (int i = 1; i < kPixels / kWidth; ++i) power[0] += power[i];
  return sum_lanes(power[0]) / (group.size * kPixels);
}

// Gauss-Jordan: the right half becomes the left half's inverse times itself. The left half is
// positive definite, so it needs no pivots.
inline void solve(float (&system)[kGroup][2 * kGroup]) {
  constexpr int vectors = 2 * kGroup / kWidth;
  PD_UNROLL for (int first = 0; first < vectors / 2; ++first) {
    for (int k = first * kWidth; k < (first + 1) * kWidth; ++k) {
      Vec<float> pivot[vectors];
      const float scale = 1 / system[k][k];
      PD_UNROLL for (int i = first; i < vectors; ++i) pivot[i] =
          scale * load(system[k] + i * kWidth);
      for (auto& row : system) {
        const float factor = row[k];
        PD_UNROLL for (int i = first; i < vectors; ++i) {
          store(row + i * kWidth, load(row + i * kWidth) - factor * pivot[i]);
        }
      }
      PD_UNROLL for (int i = first; i < vectors; ++i) store(system[k] + i * kWidth, pivot[i]);
    }
  }
}

inline void filter(const Plane& plane, Index top, Index left, float sigma, float doubt) {
  Group group;
  if (!choose(plane, top, left, group)) return;
  alignas(64) Patches clean, removed, changes;
  alignas(64) float mean[kPixels], columns[kPixels][2 * kGroup], system[kGroup][2 * kGroup];
  const float contrast = gather(plane.estimate, plane.width, group, clean, mean);
  const float power = gather(plane.residual, plane.width, group, removed, mean);
  const float variance = least(most(sigma * sigma, power), kMostNoise * power);
  const float noise = group.size * kShrinkage * variance;

  for (int i = 0; i < kPixels; ++i) {
    for (int k = 0; k < kGroup; ++k)
      columns[i][k] = clean[k][i], columns[i][kGroup + k] = removed[k][i];
  }
  multiply<float>({clean[0], kPixels}, {columns[0], 2 * kGroup}, {system[0], 2 * kGroup}, kGroup,
                  kPixels, 2 * kGroup, false);
  for (int k = 0; k < kGroup; ++k) {
    system[k][k] += noise + group.size * kPixels * kPrecision * contrast + kTiny;
    system[k][kGroup + k] -= noise;
  }
  solve(system);
  multiply<float>({system[0] + kGroup, 1, 2 * kGroup}, {clean[0], kPixels}, {changes[0], kPixels},
                  kGroup, kGroup, kPixels, false);

  const float unsure = doubt * doubt * doubt * doubt * variance;
  const float share = kShare * contrast / (contrast + kFlat * variance + kTiny) *
                      (unsure / (unsure + kSure * variance + kSureAtEdges * contrast + kTiny));
  for (int k = 0; k < kGroup; ++k) {
    for (int y = 0; y < kSide; ++y) {
      const Index at = group.starts[k] + y * plane.width;
      *(Row*)(plane.sums + at) +=
          share * group.roots[k] * (((Row*)changes[k])[y] + group.roots[k] * ((Row*)mean)[y]);
      *(Row*)(plane.counts + at) += group.weights[k];
    }
  }
}

inline Index run(const Device& device, Shape shape, const float* estimate, const float* residual,
                 const float* sigma, const float* doubt, float* result, void* scratch) {
  Arena arena(scratch);
  float* counts = arena.take<float>(shape.size());
  if (!scratch) return arena.used();
  device.each<float>(
      shape, [=](At<float> at) { at.put(result, Vec<float>{}), at.put(counts, Vec<float>{}); });

  // Runs of patches that are filtered at the same time lie too far apart to touch the same pixels.
  constexpr Index run = ceil_div(kSpan, kSide) * kSide;
  for (Index turn = 0; turn < 2 * run / kSide; ++turn) {
    const Index down = ceil_div(shape.height, run), across = ceil_div(shape.width, 2 * run);
    device.parallel(shape.planes * down * across, 1, [&](Index i) {
      const Index start = i / (down * across) * shape.pixels();
      const Plane plane{shape.height,     shape.width,    estimate + start,
                        residual + start, result + start, counts + start};
      const Index top = i / across % down * run + turn / 2 * kSide;
      const Index left = (i % across * 2 + turn % 2) * run;
      for (Index x = left; top < shape.height && x < least(left + run, shape.width); x += kSide) {
        const Index cell = (start + top * shape.width) / kPixels + x / kSide;
        filter(plane, top, x, sigma[cell], doubt[cell]);
      }
    });
  }
  device.each<float, kInPlace>(shape, [=](At<float> at) {
    at.put(result, at.get(result) / most(at.get(counts), splat(1.0f)));
  });
  return 0;
}

}  // namespace pydenoise::PD_TARGET::patches
