// Vectorial shrinkage (equation 12) and the split-Bregman loop for weighted total variation.
#pragma once

#include "kernels/poisson.h"

namespace pydenoise::PD_TARGET {

// What shrinkage multiplies a vector by, given its squared length.
template <class T>
PD_INLINE Vec<T> shrink_factor(Vec<T> square, T threshold) {
  const Vec<T> length = root(square);
  return length > threshold ? 1 - threshold / length : splat(T(threshold == 0));
}

template <class T>
void shrink(const Device& device, Shape shape, Index depth, const T* g, T threshold, T* result) {
  // In units of the threshold, a square can overflow or vanish only where that changes nothing.
  const T scale = 1 / most(threshold, T(sizeof(T) == 4 ? 1e-37 : 1e-307));
  device.each<T>(
      shape, PD_LAMBDA(At<T> at) {
        Vec<T> square{};
        for (Index d = 0; d < depth; ++d) {
          const Vec<T> part = scale * at.in(at.plane * depth + d).get(g);
          square += part * part;
        }
        const Vec<T> factor = shrink_factor(square, scale * threshold);
        for (Index d = 0; d < depth; ++d) {
          const At<T> here = at.in(at.plane * depth + d);
          here.put(result, factor * here.get(g));
        }
      });
}

// The Bregman variable b and d - b, each down and across, for every channel.
template <class T>
struct Bregman {
  static constexpr T kOverRelaxation = 1.7;
  Index channels;
  T threshold;
  T *b[2], *pull[2];

  struct Edge {
    Vec<T> gradient, d, sum;
  };

  PD_INLINE Edge edge(At<T> at, const T* v, int axis) const {
    const Vec<T> gradient = at.get(v, 1 - axis, axis) - at.get(v), old = at.get(b[axis]);
    const Vec<T> d = at.get(pull[axis]) + old;
    return {gradient, d, d + kOverRelaxation * (gradient - d) + old};
  }

  // Gradient, shrinkage and update in one pass. Returns the squares of the gradient and of how
  // far the iteration is from a fixed point.
  PD_INLINE Array<Vec<T>, 2> update(At<T> at, const T* v, Index count) const {
    Array<Vec<T>, 2> squares{};
    Vec<T> square{};
    Edge edges[2] = {};
    for (Index c = count - 1; c >= 0; --c) {
      PD_UNROLL for (int axis = 0; axis < 2; ++axis) {
        edges[axis] = edge(at.in(c), v, axis);
        square += edges[axis].sum * edges[axis].sum;
      }
    }
    const Vec<T> factor = shrink_factor(square, threshold);
    for (Index c = 0; c < count; ++c) {
      PD_UNROLL for (int axis = 0; axis < 2; ++axis) {
        const Edge e = c == 0 ? edges[axis] : edge(at.in(c), v, axis);
        const Vec<T> d = factor * e.sum;
        at.in(c).put(b[axis], e.sum - d);
        at.in(c).put(pull[axis], d + d - e.sum);
        squares[0] += e.gradient * e.gradient;
        squares[1] += (e.gradient - e.d) * (e.gradient - e.d) + (d - e.d) * (d - e.d);
      }
    }
    return squares;
  }

  // The last row and column hold no edge, and stay 0.
  PD_INLINE Vec<T> divergence(At<T> at) const {
    const Vec<T> above = at.y > 0 ? at.get(pull[0], -1) : Vec<T>{};
    return at.get(pull[0]) - above + at.get(pull[1]) - at.if_inside(at.get(pull[1], 0, -1), -1);
  }
};

template <class T>
Index total_variation(const Device& device, Shape shape, const T* a, const T* f, double weight,
                      double penalty, double tolerance, Index max_iterations, T* v, T* state,
                      Index* iterations, void* scratch) {
  constexpr Index kCheckEvery = 4;
  const Stencil<T> stencil{shape, a, T(penalty)};
  const Shape pixels{1, shape.height, shape.width};
  const Index size = shape.size();
  const Bregman<T> bregman{shape.planes,
                           T(weight / penalty),
                           {state, state + size},
                           {state + 2 * size, state + 3 * size}};
  Arena arena(scratch);
  T* rhs = arena.take<T>(size);
  auto* partials = arena.take<double>(2 * Blocks(shape).count());
  int* flag = arena.take<int>(1);
  Poisson<T> poisson(device, stencil, arena);
  if (!scratch) return arena.used();

  // One Gauss-Seidel sweep keeps up with the outer loop, unless the Laplacian rules somewhere.
  const bool stiff = tolerance > 0 && any_below(device, shape, a, T(penalty / 40), partials, flag);

  for (*iterations = 1;; ++*iterations) {
    device.each<T, kInPlace>(
        shape, PD_LAMBDA(At<T> at) {
          const Vec<T> value = at.get(a) * at.get(f) - stencil.lambda * bregman.divergence(at);
          at.put(rhs, value);
          stencil.relax(at, kRed, value, v);
        });
    relax(device, stencil, kBlack, rhs, v);
    if (stiff) poisson.solve(rhs, v, 0, 1, nullptr);

    if (tolerance > 0 && *iterations % kCheckEvery == 0) {
      device.sum<T, 2>(
          pixels, partials,
          PD_LAMBDA(At<T> at) {
            const auto squares = bregman.update(at, v, bregman.channels);
            Vec<T> objective = T(weight) * root(squares[0]);
            for (Index c = 0; c < bregman.channels; ++c) {
              const Vec<T> misfit = at.in(c).get(v) - at.in(c).get(f);
              objective += at.in(c).get(a) * misfit * misfit / 2;
            }
            return Array<Vec<T>, 2>{objective, T(weight) * root(squares[1])};
          },
          PD_LAMBDA(Index, const Array<double, 2>& totals) {
            *flag = totals[1] > tolerance * totals[0];
          });
      if (!device.read(flag)) return 0;
    } else if (shape.planes == 1) {
      device.each<T>(pixels, PD_LAMBDA(At<T> at) { bregman.update(at, v, 1); });
    } else {
      device.each<T>(pixels, PD_LAMBDA(At<T> at) { bregman.update(at, v, bregman.channels); });
    }
    if (*iterations >= max_iterations) return 0;
  }
}

}  // namespace pydenoise::PD_TARGET
