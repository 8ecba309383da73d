// The passes before and after each network, fused. pydenoise/networks/features.py defines and
// explains them. Here `shape` counts frames, and an image has `channels` planes in each.
#pragma once

#include "kernels/logistic.h"
#include "kernels/median.h"
#include "kernels/noise_fit.h"
#include "kernels/stencil.h"

namespace pydenoise::PD_TARGET {

constexpr int kKeepBias = 3, kDropBias = 5, kUnexplained = 7, kMostDoubt = 8;

template <class T>
PD_INLINE Vec<T> squash(Vec<T> x) {
  const Vec<T> size = least(magnitude(x) / 8, splat(T(4096)));
  const Vec<T> squashed = 4 * logarithm(size + root(size * size + 1));
  return x < 0 ? -squashed : squashed;
}

template <class T>
PD_INLINE Vec<T> level_off(Vec<T> x) {
  x = clamp(x * T(1.0 / 12), T(4096));
  return 6 * x / root(x * x + 1);
}

// Exact at both ends, however far apart they are.
template <class T>
PD_INLINE Vec<T> gate(Vec<T> shut, Vec<T> opened, Vec<T> logit, Vec<T> unit) {
  const Vec<T> gap = opened - shut,
               steepness = least(1 + magnitude(gap) / (24 * unit), splat(T(8)));
  const Vec<T> share =
      least(most(T(1.02) * sigmoid<T>(steepness * logit) - T(0.01), Vec<T>{}), splat(T(1)));
  return share < T(0.5) ? shut + share * gap : opened - (1 - share) * gap;
}

// Bilinear interpolation of 4x4 cells.
template <class T>
PD_INLINE Vec<T> enlarge(At<T> at, const T* cells) {
  const Index height = at.height / 4, width = at.width / 4;
  const Vec<T> phase = at.phase(4), across = (phase < 2 ? phase + T(2.5) : phase - T(1.5)) / 4;
  Vec<T> rows[2];
  PD_UNROLL for (int i = 0; i < 2; ++i) {
    const Index y = fold<Border::replicate, Index>((at.y + 4 * i - 2) >> 2, height - 1);
    const T* row = cells + (at.plane * height + y) * width;
    const Vec<T> left = at.get_coarser(row, width, 2, -2);
    rows[i] = left + across * (at.get_coarser(row, width, 2, 2) - left);
  }
  return rows[0] + (T((at.y + 2) & 3) + T(0.5)) / 4 * (rows[1] - rows[0]);
}

template <class T>
PD_INLINE Vec<T> mean_of_nine(At<T> at, const T* image) {
  Vec<T> total{};
  PD_UNROLL for (int i = 0; i < 9; ++i) total += at.get(image, i / 3 - 1, i % 3 - 1);
  return total / 9;
}

template <class T>
Index local_scale(const Device& device, Shape shape, Index channels, const T* image,
                  const T* median, T* scale, void* scratch) {
  const Shape half = halved(shape);
  Arena arena(scratch);
  T *rough = arena.take<T>(half.size()), *typical = arena.take<T>(half.size());
  T* cells = arena.take<T>(halved(half).size());
  if (!scratch) return arena.used();

  device.each<T>(
      half, PD_LAMBDA(At<T> at) {
        Vec<T> total{};
        for (Index c = 0; c < channels; ++c) {
          Vec<T> checker[2];
          PD_UNROLL for (int x = 0; x < 2; ++x) {
            PD_UNROLL for (int y = 0; y < 2; ++y) {
              const Index row =
                  ((at.plane * channels + c) * shape.height + 2 * at.y + y) * shape.width;
              const Vec<T> value = at.get_finer(image + row, shape.width, x);
              total += magnitude(value - at.get_finer(median + row, shape.width, x));
              checker[x] = y == 0 ? value : checker[x] - value;
            }
          }
          total += magnitude(checker[0] - checker[1]);
        }
        at.put(rough, total / T(4 * channels));
      });
  knights_median(device, half, rough, typical);
  sum_cells(device, half, typical, T(0.25), cells);
  knights_median(device, halved(half), cells, rough);
  device.each<T>(halved(half), PD_LAMBDA(At<T> at) { at.put(cells, mean_of_nine(at, rough)); });
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) { at.put(scale, enlarge(at, cells) + T(kLeastSigma)); });
  return 0;
}

// One channel of one frame, and its place in a network's `planes`: each kind has one per channel.
template <class T>
struct Channel : At<T> {
  Index first, channels;

  PD_INLINE Channel(At<T> frame, Index channel, Index count, Index planes)
      : At<T>(frame.in(frame.plane * count + channel)),
        first(frame.plane * planes + channel),
        channels(count) {}

  PD_INLINE At<T> kind(int k) const { return this->in(first + k * channels); }

  PD_INLINE void put_steps(const T* image, Vec<T> per_unit, T* planes) const {
    const Vec<T> value = this->get(image);
    kind(0).put(planes, squash<T>((this->get(image, 1) - value) * per_unit));
    kind(1).put(planes, squash<T>((this->get(image, 0, 1) - value) * per_unit));
  }

  PD_INLINE Vec<T> clipped(Vec<T> value, const T* marks) const {
    const Vec<T> one = splat(T(1)), zero{};
    const T* mine = marks + 3 * this->plane;
    return (value == mine[1] ? one : zero) - (value == mine[0] ? one : zero);
  }

  PD_INLINE Vec<T> above_floor(Vec<T> per_unit, const T* marks) const {
    return (clamp(-logarithm(per_unit * marks[3 * this->plane + 2]) - 1, T(2)) + 1) / 2;
  }
};

template <class T>
void steps(const Device& device, Shape shape, Index channels, const T* image, const T* units,
           Index count, T* planes) {
  device.each<T>(
      shape, PD_LAMBDA(At<T> frame) {
        const Vec<T> per_unit = 1 / frame.get(units);
        for (Index c = 0; c < channels; ++c) {
          Channel<T>(frame, c, channels, count).put_steps(image, per_unit, planes);
        }
      });
}

template <class T>
void pilot_planes(const Device& device, Shape shape, Index channels, const T* image,
                  const T* median, const T* scale, const T* marks, T* planes) {
  device.each<T>(
      shape, PD_LAMBDA(At<T> frame) {
        const Vec<T> per_unit = 1 / frame.get(scale);
        for (Index c = 0; c < channels; ++c) {
          const Channel<T> at(frame, c, channels, 4 * channels + 1);
          const Vec<T> value = at.get(image);
          at.put_steps(image, per_unit, planes);
          at.kind(2).put(planes, squash<T>((value - at.get(median)) * per_unit));
          at.kind(3).put(planes, at.clipped(value, marks));
          if (c == 0) at.kind(4).put(planes, at.above_floor(per_unit, marks));
        }
      });
}

template <class T>
void pilot_result(const Device& device, Shape shape, Index channels, const T* image,
                  const T* median, const T* scale, const T* answer, T* estimate, T* doubt) {
  for (Index c = 0; c < channels; ++c) {
    device.each<T>(
        shape, PD_LAMBDA(At<T> frame) {
          const Vec<T> unit = frame.get(scale);
          const Channel<T> at(frame, c, channels, 3 * channels);
          const Vec<T> keep = at.kind(0).get(answer);
          const Vec<T> correction = unit * at.kind(1).get(answer);
          const Vec<T> error = unit * exponential<T>(clamp(at.kind(2).get(answer) - 1, T(8)));
          const Vec<T> centre = at.get(median), value = at.get(image);
          at.put(estimate, gate<T>(centre, value, keep, unit) + correction);
          at.put(doubt, least(error, T(kMostDoubt) * unit + magnitude(value - centre)));
        });
  }
}

// `relief` is the reciprocal of the variance factor.
template <class T, int K>
PD_INLINE Vec<T> held(const Mixture<T, K>& mixture, Vec<T> residual, Vec<T> doubt, Vec<T> relief) {
  const Vec<T> square = safe_square<T>(residual), limit = splat(T(kUnexplained * kUnexplained));
  Vec<T> weights[K];
  mixture.classify((square + doubt * doubt) * relief, weights);
  const Vec<T> precision = mixture.mean_precision(weights) * relief;
  const Vec<T> hold = limit / most(precision * square, limit);
  return precision * hold * hold;
}

template <class T, int K>
Index refiner_planes(const Device& device, Shape shape, Index channels, Index components,
                     const T* image, const T* estimate, const T* doubt, const T* ratios,
                     const T* variances, const T* level, const T* slope, const T* sigma,
                     const T* marks, Index count, T* planes, T* units, void* scratch) {
  Arena arena(scratch);
  auto* mixtures = arena.take<Mixture<T, K>>(shape.planes * channels);
  if (!scratch) return arena.used();

  set_mixtures(device, shape.planes * channels, ratios, variances, mixtures, components);
  // In several passes: planes lie a power of two apart, and too many at once fight over a cache
  // set.
  device.each<T>(
      shape, PD_LAMBDA(At<T> frame) {
        Vec<T> variance{}, residual{};
        for (Index p = frame.plane * channels; p < (frame.plane + 1) * channels; ++p) {
          const Vec<T> guess = frame.in(p).get(estimate);
          variance += sigma[p] * sigma[p] * variance_factor(guess - level[p], slope[p]);
          residual += frame.in(p).get(image) - guess;
        }
        const Vec<T> unit = root(variance / T(channels)), per_unit = 1 / unit;
        const Channel<T> at(frame, 0, channels, count);
        frame.put(units, unit);
        at.kind(6).put(planes, at.above_floor(per_unit, marks));
        at.in(at.kind(6).plane + 1).put(planes, squash<T>(residual * per_unit / T(channels)) / 2);
      });
  for (Index c = 0; c < channels; ++c) {
    device.each<T>(
        shape, PD_LAMBDA(At<T> frame) {
          const Channel<T> at(frame, c, channels, count);
          const Vec<T> unit = frame.get(units), per_unit = 1 / unit;
          const Vec<T> value = at.get(image), guess = at.get(estimate), error = at.get(doubt);
          const Vec<T> residual = value - guess;
          const Vec<T> relief = 1 / variance_factor(guess - level[at.plane], slope[at.plane]);
          const Vec<T> precision = held(mixtures[at.plane], residual, error, relief);
          at.put_steps(estimate, per_unit, planes);
          at.kind(2).put(planes, level_off<T>(residual * per_unit));
          at.kind(3).put(planes, level_off<T>(residual * precision * unit));
          at.kind(4).put(planes, (clamp(logarithm(error * per_unit), T(6)) + 1) / 2);
          at.kind(5).put(planes, at.clipped(value, marks));
        });
  }
  return 0;
}

template <class T>
void refiner_result(const Device& device, Shape shape, Index channels, const T* image,
                    const T* median, const T* estimate, const T* units, const T* answer,
                    T* result) {
  for (Index c = 0; c < channels; ++c) {
    device.each<T>(
        shape, PD_LAMBDA(At<T> frame) {
          const Channel<T> at(frame, c, channels, 4 * channels);
          const Vec<T> unit = frame.get(units), keep = at.kind(0).get(answer) - T(kKeepBias);
          const Vec<T> correction = unit * at.kind(1).get(answer);
          const Vec<T> drop = at.kind(2).get(answer) - T(kDropBias);
          const Vec<T> fallback = gate<T>(at.get(estimate), at.get(median), drop, unit);
          at.put(result, gate<T>(fallback, at.get(image), keep, unit) + correction);
        });
  }
}

template <class T, int K>
Index update(const Device& device, Shape shape, Index channels, Index components, const T* image,
             const T* estimate, const T* doubt, const T* ratios, const T* variances, const T* level,
             const T* slope, const T* units, const T* result, const T* answer, const T* taps,
             T* updated, void* scratch) {
  Arena arena(scratch);
  auto* mixtures = arena.take<Mixture<T, K>>(shape.planes * channels);
  T* planes = arena.take<T>(3 * channels * shape.size());
  if (!scratch) return arena.used();

  set_mixtures(device, shape.planes * channels, ratios, variances, mixtures, components);
  // `updated` holds the result's doubt until the last pass.
  for (Index c = 0; c < channels; ++c) {
    device.each<T>(
        shape, PD_LAMBDA(At<T> frame) {
          const Channel<T> at(frame, c, channels, 3 * channels);
          const Vec<T> error = at.get(doubt), relative = error / frame.get(units);
          const Vec<T> before = error / root(1 + relative * relative);
          const Vec<T> logit = Channel<T>(frame, c, channels, 4 * channels).kind(3).get(answer);
          const Vec<T> spreads[2] = {before, before * exponential<T>(clamp(logit, T(3)))};
          const Vec<T> starts[2] = {at.get(estimate), at.get(result)}, value = at.get(image);
          const Vec<T> relief = 1 / variance_factor(starts[0] - level[at.plane], slope[at.plane]);
          PD_UNROLL for (int i = 0; i < 2; ++i) {
            const Vec<T> residual = value - starts[i], spread = spreads[i];
            const Vec<T> grip = held(mixtures[at.plane], residual, spread, relief) * spread;
            at.kind(i).put(planes, level_off<T>(residual * grip / (1 + grip * spread)));
          }
          at.kind(2).put(planes, level_off<T>((starts[1] - starts[0]) / before));
          at.put(updated, spreads[1]);
        });
  }
  for (Index c = 0; c < channels; ++c) {
    device.each<T>(
        shape, PD_LAMBDA(At<T> frame) {
          const Index count = 3 * channels, first = frame.plane * count;
          const At<T> at = frame.in(frame.plane * channels + c);
          Vec<T> rows[3] = {};
          for (Index p = 0; p < count; ++p) {
            const T* mine = taps + 9 * (at.plane * count + p);
            PD_UNROLL for (int i = 0; i < 9; ++i) {
              rows[i / 3] += mine[i] * at.in(first + p).get(planes, i / 3 - 1, i % 3 - 1);
            }
          }
          at.put(updated, at.get(result) + at.get(updated) * (rows[0] + rows[1] + rows[2]));
        });
  }
  return 0;
}

}  // namespace pydenoise::PD_TARGET
