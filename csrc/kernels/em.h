// Expectation-maximisation for a mixture of zero-mean Gaussians (equations 14 and 15).
#pragma once

#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

template <class T>
constexpr double kLeastVariance = sizeof(T) == 4 ? 1e-36 : 1e-290;

// factor 2^(exponent - least_slope x^2), with a factor from 1 to the number of components.
template <class T>
struct Likelihood {
  Vec<T> factor, exponent;
};

// One plane's mixture in the form that the E step wants: log2(r p(x)) = offset - slope x^2.
template <class T, int K>
struct Mixture {
  T offset[K], slope[K], precision[K];
  // Taken out of every slope, so that one component stays finite however large the residual.
  T least_slope;

  PD_INLINE void set(const T* ratios, const T* variances) {
    double widest = kLeastVariance<T>;
    for (int k = 0; k < K; ++k) {
      if (ratios[k] > 0) widest = most<double>(variances[k], widest);
    }
    least_slope = 0.5 / widest / kLn2;
    for (int k = 0; k < K; ++k) {
      const double variance = most<double>(variances[k], +kLeastVariance<T>);
      offset[k] = ::log2(double(ratios[k])) - 0.5 * ::log2(6.283185307179586477 * variance);
      slope[k] = most(0.5 / variance - 0.5 / widest, 0.0) / kLn2;
      precision[k] = 1 / variance;
    }
  }

  // Equation 15, in logs: fills in the class weights.
  PD_INLINE Likelihood<T> classify(Vec<T> square, Vec<T> (&weights)[K]) const {
    PD_UNROLL for (int k = 0; k < K; ++k) weights[k] = offset[k] - slope[k] * square;
    Vec<T> top = weights[0], total{};
    PD_UNROLL for (int k = 1; k < K; ++k) top = most(top, weights[k]);
    if constexpr (K == 2) {  // the larger term is 1, which needs no power
      const Vec<T> smaller = power_of_two(least(weights[0], weights[1]) - top);
      total = 1 + smaller;
      const Vec<T> high = 1 / total, low = smaller * high;
      const auto first = weights[0] > weights[1];
      weights[0] = first ? high : low;
      weights[1] = first ? low : high;
    } else {
      PD_UNROLL for (int k = 0; k < K; ++k) total += weights[k] = power_of_two(weights[k] - top);
      const Vec<T> share = 1 / total;
      PD_UNROLL for (int k = 0; k < K; ++k) weights[k] *= share;
    }
    return {total, top};
  }

  PD_INLINE Vec<T> mean_precision(const Vec<T> (&weights)[K]) const {
    Vec<T> mean{};
    PD_UNROLL for (int k = 0; k < K; ++k) mean += weights[k] * precision[k];
    return mean;
  }
};

// NaN becomes 0, and the square stays far enough from overflow to be summed.
template <class T>
PD_INLINE Vec<T> safe_square(Vec<T> residual) {
  const Vec<T> square = least(residual * residual, splat(T(sizeof(T) == 4 ? 1e34 : 1e290)));
  return residual == residual ? square : Vec<T>{};
}

// Calls body(std::integral_constant<int, components>), so that loops over components unroll.
template <int K = 1, class Body>
Index with_components(Index components, Body body) {
  if (components == K) return body(std::integral_constant<int, K>{});
  if constexpr (K < kMaxComponents) return with_components<K + 1>(components, body);
  throw std::invalid_argument("a mixture has 1 to 8 components");
}

template <class T, int K>
void set_mixtures(const Device& device, Index planes, const T* ratios, const T* variances,
                  Mixture<T, K>* mixtures, Index given = K) {
  device.scalars(
      planes, PD_LAMBDA(Index p) {
        T ratio[K], variance[K];
        for (int k = 0; k < K; ++k) {
          ratio[k] = k < given ? ratios[p * given + k] : 0;
          variance[k] = k < given ? variances[p * given + k] : 1;
        }
        mixtures[p].set(ratio, variance);
      });
}

template <class T, int K>
Index em_steps(const Device& device, Shape shape, const T* residual, Index steps, T* ratios,
               T* variances, T* log_likelihood, void* scratch) {
  // Each place takes several samples: they share one logarithm, and their work overlaps.
  constexpr int kSums = 2 * K + 1, kSamples = K <= 2 ? 8 : 2;
  const Index length = shape.pixels();
  const Shape places{shape.planes, 1, ceil_div(length, kSamples)};
  Arena arena(scratch);
  auto* mixtures = arena.take<Mixture<T, K>>(shape.planes);
  auto* partials = arena.take<double>(Blocks(places).count() * kSums);
  if (!scratch) return arena.used();

  auto expect = PD_LAMBDA(At<T> at) {
    Array<Vec<T>, kSums> terms{};
    Likelihood<T> all{splat(T(1)), {}};
    Vec<T> values[kSamples];
    PD_UNROLL for (int i = 0; i < kSamples; ++i) {
      values[i] = at.get_further(residual + at.plane * length, length, i * at.width);
    }
    PD_UNROLL for (const Vec<T> value : values) {
      const Vec<T> square = safe_square<T>(value);
      Vec<T> weights[K];
      const Likelihood<T> one = mixtures[at.plane].classify(square, weights);
      all.factor *= value == value ? one.factor : splat(T(1));
      all.exponent += value == value ? one.exponent : Vec<T>{};
      PD_UNROLL for (int k = 0; k < K; ++k) {
        terms[k] += value == value ? weights[k] : Vec<T>{};
        terms[K + k] += square * weights[k];
      }
    }
    terms[2 * K] = logarithm(all.factor) + T(kLn2) * all.exponent;
    return terms;
  };
  auto maximise = PD_LAMBDA(Index plane, const Array<double, kSums>& totals) {
    T *ratio = ratios + plane * K, *variance = variances + plane * K;
    double count = 0, squares = 0;
    for (int k = 0; k < K; ++k) count += totals[k], squares += totals[K + k];
    const double common = kLn2 * mixtures[plane].least_slope * squares;
    log_likelihood[plane] = count > 0 ? (totals[2 * K] - common) / count : 0;
    for (int k = 0; k < K && count > 0; ++k) {
      ratio[k] = totals[k] / count;
      variance[k] =
          most<double>(totals[k] > 0 ? totals[K + k] / totals[k] : variance[k], +kLeastVariance<T>);
    }
    mixtures[plane].set(ratio, variance);
  };
  set_mixtures(device, shape.planes, ratios, variances, mixtures);
  for (Index step = 0; step < steps; ++step)
    device.sum<T, kSums>(places, partials, expect, maximise);
  return 0;
}

template <class T, int K>
Index classify(const Device& device, Shape shape, const T* residual, const T* ratios,
               const T* variances, T* class_weights, T* precision, void* scratch) {
  Arena arena(scratch);
  auto* mixtures = arena.take<Mixture<T, K>>(shape.planes);
  if (!scratch) return arena.used();

  set_mixtures(device, shape.planes, ratios, variances, mixtures);
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) {
        Vec<T> weights[K];
        mixtures[at.plane].classify(safe_square<T>(at.get(residual)), weights);
        if (precision) at.put(precision, mixtures[at.plane].mean_precision(weights));
        if (class_weights) {
          PD_UNROLL for (int k = 0; k < K; ++k) at.in(at.plane * K + k)
              .put(class_weights, weights[k]);
        }
      });
  return 0;
}

}  // namespace pydenoise::PD_TARGET
