// Expectation-maximisation for a mixture of zero-mean Gaussians (equations 14 and 15).
#pragma once

#include <cmath>
#include <stdexcept>
#include <type_traits>

#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

template <class T>
constexpr double kLeastVariance = sizeof(T) == 4 ? 1e-36 : 1e-290;

// One plane's mixture in the form that the E step wants: ln(r p(x)) = offset - slope x^2.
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
    least_slope = 0.5 / widest;
    for (int k = 0; k < K; ++k) {
      const double variance = most<double>(variances[k], +kLeastVariance<T>);
      offset[k] = ::log(double(ratios[k])) - 0.5 * ::log(6.283185307179586477 * variance);
      slope[k] = most(0.5 / variance - 0.5 / widest, 0.0);
      precision[k] = 1 / variance;
    }
  }

  // Equation 15, in logs: fills in the class weights and returns the log-likelihood.
  PD_INLINE Vec<T> classify(Vec<T> square, Vec<T> (&weights)[K]) const {
    PD_UNROLL for (int k = 0; k < K; ++k) weights[k] = offset[k] - slope[k] * square;
    Vec<T> top = weights[0], total{};
    PD_UNROLL for (int k = 1; k < K; ++k) top = most(top, weights[k]);
    PD_UNROLL for (int k = 0; k < K; ++k) total += weights[k] = exponential(weights[k] - top);
    const Vec<T> share = 1 / total;
    PD_UNROLL for (int k = 0; k < K; ++k) weights[k] *= share;
    return top + logarithm(total) - least_slope * square;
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
  return least(most(residual * residual, Vec<T>{}), splat(T(sizeof(T) == 4 ? 1e34 : 1e290)));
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
  constexpr int kSums = 2 * K + 1;
  Arena arena(scratch);
  auto* mixtures = arena.take<Mixture<T, K>>(shape.planes);
  auto* partials = arena.take<double>(Blocks(shape).count() * kSums);
  if (!scratch) return arena.used();

  auto expect = PD_LAMBDA(At<T> at) {
    const Vec<T> value = at.get(residual), square = safe_square<T>(value);
    const Vec<T> counted = value == value ? splat(T(1)) : Vec<T>{};
    Vec<T> weights[K];
    Array<Vec<T>, kSums> terms;
    terms[2 * K] = counted * mixtures[at.plane].classify(square, weights);
    PD_UNROLL for (int k = 0; k < K; ++k) {
      terms[k] = counted * weights[k];
      terms[K + k] = square * weights[k];
    }
    return terms;
  };
  auto maximise = PD_LAMBDA(Index plane, const Array<double, kSums>& totals) {
    T *ratio = ratios + plane * K, *variance = variances + plane * K;
    double count = 0;
    for (int k = 0; k < K; ++k) count += totals[k];
    log_likelihood[plane] = count > 0 ? totals[2 * K] / count : 0;
    for (int k = 0; k < K && count > 0; ++k) {
      ratio[k] = totals[k] / count;
      variance[k] =
          most<double>(totals[k] > 0 ? totals[K + k] / totals[k] : variance[k], +kLeastVariance<T>);
    }
    mixtures[plane].set(ratio, variance);
  };
  set_mixtures(device, shape.planes, ratios, variances, mixtures);
  for (Index step = 0; step < steps; ++step)
    device.sum<T, kSums>(shape, partials, expect, maximise);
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
