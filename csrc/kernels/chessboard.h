// Red-black relaxation with Chebyshev's weights: the fastest solver while the weights are not far
// below lambda. Each colour is packed into an image of its own, so a sweep touches no idle pixel.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/stencil.h"

namespace pydenoise::PD_TARGET {

template <class T>
class Chessboard {
 public:
  // The shape of one colour. Pixel x of its row y is pixel 2 x + (y + colour) % 2 of the image.
  static Shape packed(Shape shape) {
    return {shape.planes, shape.height, ceil_div(shape.width, 2)};
  }

  // Each array holds both colours.
  Chessboard(const Device& device, Stencil<T> stencil, T* values, T* offsets, T* couplings)
      : device_(device),
        stencil_(stencil),
        shape_(packed(stencil.shape)),
        values_(values),
        offsets_(offsets),
        couplings_(couplings) {}

  // The sweeps that divide the residual by `reduction`, if no part of the image has a mean weight
  // below `ease` times lambda.
  static double sweeps(double ease, double reduction) {
    return std::ceil(std::acosh(reduction) / std::acosh(1 + ease / 4)) + 1;
  }

  // Solves from 0 for this right-hand side.
  void solve(const T* rhs, double ease, Index sweeps) const {
    pack(rhs);
    const double radius = 1 / (1 + ease / 4);
    std::vector<Sweep> plan;
    double weight = 2;
    for (Index i = 1; i < sweeps; ++i) {
      weight = 1 / (1 - radius * radius * weight / 4);
      // A plain last sweep makes the colours agree, which the residual is very sensitive to.
      plan.push_back(sweep(Colour(i % 2), i + 1 < sweeps ? weight : 1));
    }
    device_.each_in_turn<T>(shape_, plan);
  }

  struct Solution {
    const T* values;
    Shape shape;
    PD_INLINE Vec<T> operator()(At<T> at) const {
      const T* row = values + (at.plane * shape.height + at.y) * shape.width;
      const Index size = shape.planes * shape.height * shape.width, even = at.y % 2 * size;
      return at.phase(2) == 0 ? at.get_coarser(row + even, shape.width, 1)
                              : at.get_coarser(row + size - even, shape.width, 1);
    }
  };

  Solution solution() const { return {values_, shape_}; }

  // A pixel's Gauss-Seidel value is offset + coupling * (sum of neighbours). This is sweep 0 too.
  void pack(const T* rhs) const {
    const Stencil<T> stencil = stencil_;
    const Index size = shape_.size(), width = stencil.shape.width;
    T *values = values_, *offsets = offsets_, *couplings = couplings_;
    device_.each<T>(
        shape_, PD_LAMBDA(At<T> at) {
          const Index row = (at.plane * at.height + at.y) * width;
          const Vec<T> one = splat(T(1)), before_last = at.if_inside(one, 1);
          const T rows = (at.y > 0) + (at.y + 1 < at.height);
          PD_UNROLL for (int odd = 0; odd < 2; ++odd) {
            const Index last = 2 * at.width - 2 + odd, colour = (at.y + odd) % 2;
            const Vec<T> left = odd ? one : at.if_inside(one, -1);
            const Vec<T> right = most(before_last, splat(T(last + 1 < width)));
            const Vec<T> exists = most(before_last, splat(T(last < width)));
            const Vec<T> diagonal =
                at.get_finer(stencil.a + row, width, odd) + stencil.lambda * (left + right + rows);
            const Vec<T> inverse = diagonal > 0 ? exists / diagonal : Vec<T>{};
            const Vec<T> offset = inverse * at.get_finer(rhs + row, width, odd);
            at.put(couplings + colour * size, inverse * stencil.lambda);
            at.put(offsets + colour * size, offset);
            at.put(values + colour * size, colour == kRed ? offset : Vec<T>{});
          }
        });
  }

  struct Sweep {
    Colour colour;
    T weight, *values;
    const T *others, *offsets, *couplings;

    PD_INLINE void operator()(At<T> at) const {
      Vec<T> around = at.get(others);
      around += (at.y + colour) % 2 ? at.if_inside(at.get(others, 0, 1), 1)
                                    : at.if_inside(at.get(others, 0, -1), -1);
      if (at.y > 0) around += at.get(others, -1);
      if (at.y + 1 < at.height) around += at.get(others, 1);
      const Vec<T> old = at.get(values);
      at.put(values, old + weight * (at.get(offsets) + at.get(couplings) * around - old));
    }
  };

 private:
  Sweep sweep(Colour colour, T weight) const {
    const Index own = colour * shape_.size(), other = shape_.size() - own;
    return {colour, weight, values_ + own, values_ + other, offsets_ + own, couplings_ + own};
  }

  const Device& device_;
  const Stencil<T> stencil_;
  const Shape shape_;
  T *values_, *offsets_, *couplings_;
};

}  // namespace pydenoise::PD_TARGET
