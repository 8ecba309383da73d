// The logistic function, and the end of a mean-field update whose products a library made.
#pragma once

#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

// It stops growing where a sigmoid has long been 0.
template <class T>
PD_INLINE Vec<T> exponential(Vec<T> x) {
  return power_of_two(least(splat(T(86)), x * T(1 / kLn2)));
}

template <class T>
PD_INLINE Vec<T> sigmoid(Vec<T> x) {
  return x == x ? 1 / (1 + exponential<T>(-x)) : x;
}

template <class T>
void activate(const Device& device, Shape shape, const T* input, T gain, const T* biases,
              T tolerance, T* means, T* moved) {
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) {
        const Vec<T> mean = sigmoid<T>(gain * at.get(input) + at.get_row(biases));
        if (any_above(at.if_inside(magnitude(mean - at.get(means))), tolerance)) *moved = 1;
        at.put(means, mean);
      });
}

}  // namespace pydenoise::PD_TARGET
