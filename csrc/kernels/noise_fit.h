// The whole noise model from samples of a residual: a line of variance against intensity, the
// mixture about that line, and the correlation. NaN samples are ignored.
#pragma once

#include <initializer_list>

#include "kernels/em.h"

namespace pydenoise::PD_TARGET {

constexpr double kLeastSigma = 1e-6, kLeastVarianceFactor = 0.15;

template <class T>
PD_INLINE Vec<T> clamp(Vec<T> x, T reach) {
  return least(most(x, splat(-reach)), splat(reach));
}

template <class T>
PD_INLINE Vec<T> variance_factor(Vec<T> offset, T slope) {
  return most(1 + slope * offset, splat(T(kLeastVarianceFactor)));
}

template <class T>
struct NoiseSample {
  const T *noise, *intensity, *scale, *residual, *below;
};

template <class T>
struct NoiseModel {
  T *ratios, *variances, *level, *slope, *correlation;
};

template <class T>
struct Line {
  T level, base, slope;
  PD_INLINE Vec<T> factor(Vec<T> intensity) const {
    return variance_factor(intensity - level, slope);
  }
};

// A regression with Student's t weights, so that impulses and the wide components of a mixture do
// not tilt the line. It starts from each sample's local `scale`.
template <class T>
void fit_line(const Device& device, Shape shape, const NoiseSample<T> sample, Line<T>* lines,
              T* levels, double* partials) {
  // A few samples from a flat patch, whose scale is 0, would outweigh all the rest.
  device.sum<T, 2>(
      shape, partials,
      PD_LAMBDA(At<T> at) {
        const Vec<T> noise = at.get(sample.noise);
        const Vec<T> counted = noise == noise ? splat(T(1)) : Vec<T>{};
        return Array<Vec<T>, 2>{counted, counted * root(at.get(sample.scale))};
      },
      PD_LAMBDA(Index plane, const Array<double, 2>& sums) {
        const double mean_root = sums[1] / most(sums[0], 1.0), floor = 0.5 * mean_root * mean_root;
        lines[plane] = {0, T(floor * floor), 0};
      });
  for (int round = 0; round < 3; ++round) {
    // Twice: the moments are precise only about a level that the same weights gave.
    for (bool centred : {false, true}) {
      device.sum<T, 5>(
          shape, partials,
          PD_LAMBDA(At<T> at) {
            const Line<T> line = lines[at.plane];
            const Vec<T> noise = at.get(sample.noise), intensity = at.get(sample.intensity);
            const Vec<T> scale = at.get(sample.scale), factor = line.factor(intensity);
            const Vec<T> variance =
                round == 0 ? most(scale * scale, splat(line.base)) : line.base * factor;
            // Scales run from 1e-6 to 1e9, which this factor fits into float32.
            const Vec<T> precision = round == 0 ? T(1e-4) / variance : 1 / factor;
            const Vec<T> weight = noise == noise ? precision * precision : Vec<T>{};
            const Vec<T> square = safe_square<T>(noise);
            const Vec<T> bounded = 3 * variance * (square / (2 * variance + square));
            const Vec<T> offset = centred ? intensity - levels[at.plane] : intensity;
            const Vec<T> lever = weight * offset;
            return Array<Vec<T>, 5>{weight, lever, lever * offset, weight * bounded,
                                    lever * bounded};
          },
          PD_LAMBDA(Index plane, const Array<double, 5>& sums) {
            const double total = most(sums[0], 1e-300);
            if (!centred) levels[plane] = sums[1] / total;
            if (!centred) return;
            const double base = sums[3] / total + kLeastSigma * kLeastSigma;
            // The ridge keeps a flat field, which has no range of intensities, from fitting a
            // slope.
            const double slope = sums[4] / (sums[2] + base * total) / base;
            lines[plane] = {levels[plane], T(base), T(slope)};
          });
    }
  }
}

// The variances start spread from the typical sample's to past the mean square.
template <class T>
void start_mixture(const Device& device, Shape shape, const NoiseSample<T> sample,
                   const Line<T>* lines, Index components, NoiseModel<T> model, T* levelled,
                   double* partials) {
  device.sum<T, 3>(
      shape, partials,
      PD_LAMBDA(At<T> at) {
        const Vec<T> noise =
            at.get(sample.noise) / root(lines[at.plane].factor(at.get(sample.intensity)));
        at.put(levelled, noise);
        const Vec<T> counted = noise == noise ? splat(T(1)) : Vec<T>{};
        const Vec<T> square = safe_square<T>(noise) + T(kLeastSigma * kLeastSigma);
        return Array<Vec<T>, 3>{counted, counted * logarithm(square), counted * square};
      },
      PD_LAMBDA(Index plane, const Array<double, 3>& sums) {
        const double narrow = sums[0] > 0 ? sums[1] / sums[0] : -60;
        const double wide = sums[0] > 0 ? ::log(sums[2] / sums[0]) : -60;
        for (Index k = 0; k < components; ++k) {
          const double share = double(k) / most<Index>(components - 1, 1);
          model.variances[plane * components + k] = ::exp(narrow + share * (wide - narrow) + 0.6);
          model.ratios[plane * components + k] = 1.0 / components;
        }
        model.slope[plane] = lines[plane].slope;
      });
}

// Each residual is clipped at three times the geometric mean of the mixture's sigmas.
template <class T>
void correlate(const Device& device, Shape shape, const NoiseSample<T> sample, Index components,
               NoiseModel<T> model, T* per_sigma, double* partials) {
  device.scalars(
      shape.planes, PD_LAMBDA(Index plane) {
        double log_variance = 0;
        for (Index k = plane * components; k < (plane + 1) * components; ++k) {
          model.variances[k] = most(model.variances[k], T(kLeastSigma * kLeastSigma));
          log_variance += model.ratios[k] * ::log(double(model.variances[k]));
        }
        per_sigma[plane] = ::exp(-log_variance / 2);
      });
  device.sum<T, 3>(
      shape, partials,
      PD_LAMBDA(At<T> at) {
        Array<Vec<T>, 3> trio{at.get(sample.residual), at.get(sample.below),
                              at.if_inside(at.get(sample.residual, 0, 1), 1)};
        PD_UNROLL for (int i = 0; i < 3; ++i) {
          trio[i] = trio[i] == trio[i] ? clamp(trio[i] * per_sigma[at.plane], T(3)) : Vec<T>{};
        }
        return Array<Vec<T>, 3>{trio[0] * trio[0], trio[0] * trio[1], trio[0] * trio[2]};
      },
      PD_LAMBDA(Index plane, const Array<double, 3>& sums) {
        for (int i = 0; i < 2; ++i) {
          const double ratio = sums[i + 1] / (sums[0] + 1e-6 * (shape.width + 1));
          model.correlation[2 * plane + i] = least(most(ratio, -1.0), 1.0);
        }
      });
}

// `em_steps(levelled, spare, scratch)` improves the model's mixture.
template <class T, class Steps>
Index fit_noise(const Device& device, Shape shape, const NoiseSample<T> sample, Index components,
                NoiseModel<T> model, Steps em_steps, void* scratch) {
  Arena arena(scratch);
  auto* lines = arena.take<Line<T>>(shape.planes);
  auto* partials = arena.take<double>(5 * Blocks(shape).count());
  T *levelled = arena.take<T>(shape.size()), *spare = arena.take<T>(shape.planes);
  void* rest = arena.take<char>(em_steps(nullptr, nullptr, nullptr));
  if (!scratch) return arena.used();

  fit_line(device, shape, sample, lines, model.level, partials);
  start_mixture(device, shape, sample, lines, components, model, levelled, partials);
  em_steps(levelled, spare, rest);
  correlate(device, shape, sample, components, model, spare, partials);
  return 0;
}

}  // namespace pydenoise::PD_TARGET
