// The public operators, on whichever back end's device.h was included first.
#pragma once

#include "kernels/em.h"
#include "kernels/features.h"
#include "kernels/logistic.h"
#include "kernels/median.h"
#include "kernels/poisson.h"
#include "kernels/tv.h"

namespace pydenoise::PD_TARGET {

namespace kernels = pydenoise::PD_TARGET;

template <class T, class Interface = Operators<T>>
class DeviceOperators : public Interface {
 public:
  explicit DeviceOperators(Device device) : device_(device) {}

  Index solve_poisson(Shape shape, const T* a, double lambda, const T* rhs, double tolerance,
                      Index max_iterations, T* v, T* residuals, Index* iterations,
                      void* scratch) const override {
    Arena arena(scratch);
    Poisson<T> poisson(device_, {shape, a, T(lambda)}, arena);
    if (!scratch) return arena.used();
    *iterations = poisson.solve(rhs, v, tolerance, max_iterations, residuals);
    return 0;
  }

  void shrink(Shape shape, Index depth, const T* g, double threshold, T* result) const override {
    kernels::shrink<T>(device_, shape, depth, g, threshold, result);
  }

  Index total_variation(Shape shape, const T* a, const T* f, double weight, double penalty,
                        double tolerance, Index max_iterations, T* v, T* state, Index* iterations,
                        void* scratch) const override {
    return kernels::total_variation<T>(device_, shape, a, f, weight, penalty, tolerance,
                                       max_iterations, v, state, iterations, scratch);
  }

  Index em_steps(Shape shape, const T* residual, Index components, Index steps, T* ratios,
                 T* variances, T* log_likelihood, void* scratch) const override {
    return with_components(components, [&](auto k) {
      return kernels::em_steps<T, decltype(k)::value>(device_, shape, residual, steps, ratios,
                                                      variances, log_likelihood, scratch);
    });
  }

  Index classify(Shape shape, const T* residual, Index components, const T* ratios,
                 const T* variances, T* weights, T* precision, void* scratch) const override {
    return with_components(components, [&](auto k) {
      return kernels::classify<T, decltype(k)::value>(device_, shape, residual, ratios, variances,
                                                      weights, precision, scratch);
    });
  }

  Index fit_noise(Shape shape, const T* noise, const T* intensity, const T* scale,
                  const T* residual, const T* below, Index components, Index steps, T* ratios,
                  T* variances, T* level, T* slope, T* correlation, void* scratch) const override {
    auto mix = [&](const T* levelled, T* log_likelihood, void* memory) {
      return em_steps(shape, levelled, components, steps, ratios, variances, log_likelihood,
                      memory);
    };
    return kernels::fit_noise<T>(device_, shape, {noise, intensity, scale, residual, below},
                                 components, {ratios, variances, level, slope, correlation}, mix,
                                 scratch);
  }

  void acwmf(Shape shape, const T* image, const T* deltas, double s, T* result) const override {
    kernels::acwmf<T>(device_, shape, image, deltas, s, result);
  }

  void activate(Shape shape, const T* input, double gain, const T* biases, double tolerance,
                T* means, T* moved) const override {
    kernels::activate<T>(device_, shape, input, gain, biases, tolerance, means, moved);
  }

  void median(Shape shape, const T* image, T* result) const override {
    knights_median<T>(device_, shape, image, result);
  }

  Index local_scale(Shape shape, Index channels, const T* image, const T* median, T* scale,
                    void* scratch) const override {
    return kernels::local_scale<T>(device_, shape, channels, image, median, scale, scratch);
  }

  void steps(Shape shape, Index channels, const T* image, const T* unit, Index count,
             T* planes) const override {
    kernels::steps<T>(device_, shape, channels, image, unit, count, planes);
  }

  void pilot_planes(Shape shape, Index channels, const T* image, const T* median, const T* scale,
                    const T* marks, T* planes) const override {
    kernels::pilot_planes<T>(device_, shape, channels, image, median, scale, marks, planes);
  }

  void pilot_result(Shape shape, Index channels, const T* image, const T* median, const T* scale,
                    const T* answer, T* estimate, T* doubt) const override {
    kernels::pilot_result<T>(device_, shape, channels, image, median, scale, answer, estimate,
                             doubt);
  }

  Index refiner_planes(Shape shape, Index channels, Index components, const T* image,
                       const T* estimate, const T* doubt, const T* ratios, const T* variances,
                       const T* level, const T* slope, const T* sigma, const T* marks, Index count,
                       T* planes, T* unit, void* scratch) const override {
    // Only two builds of this large kernel: rarer mixtures are padded with empty components.
    const auto kernel = components <= 2 ? kernels::refiner_planes<T, 2>
                                        : kernels::refiner_planes<T, kMaxComponents>;
    return kernel(device_, shape, channels, components, image, estimate, doubt, ratios, variances,
                  level, slope, sigma, marks, count, planes, unit, scratch);
  }

  void refiner_result(Shape shape, Index channels, const T* image, const T* median,
                      const T* estimate, const T* unit, const T* answer, T* result) const override {
    kernels::refiner_result<T>(device_, shape, channels, image, median, estimate, unit, answer,
                               result);
  }

  Index update(Shape shape, Index channels, Index components, const T* image, const T* estimate,
               const T* doubt, const T* ratios, const T* variances, const T* level, const T* slope,
               const T* unit, const T* result, const T* answer, const T* taps, T* updated,
               void* scratch) const override {
    const auto kernel =
        components <= 2 ? kernels::update<T, 2> : kernels::update<T, kMaxComponents>;
    return kernel(device_, shape, channels, components, image, estimate, doubt, ratios, variances,
                  level, slope, unit, result, answer, taps, updated, scratch);
  }

 protected:
  Device device_;
};

}  // namespace pydenoise::PD_TARGET
