// The five-point operator diag(a) - lambda Laplacian with Neumann borders (equation 11).
#pragma once

#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

enum Colour { kRed, kBlack };

template <class T>
struct Stencil {
  Shape shape;
  const T* a;
  T lambda;

  // Differences come first, so that a large mean costs no precision.
  PD_INLINE Vec<T> apply(At<T> at, const T* v) const {
    const Vec<T> centre = at.get(v);
    const Vec<T> across = (centre - at.get(v, 0, -1)) + (centre - at.get(v, 0, 1));
    const Vec<T> down = (centre - at.get(v, -1)) + (centre - at.get(v, 1));
    return at.get(a) * centre + lambda * (across + down);
  }

  // The Gauss-Seidel step for pixels of one colour of the chessboard, and 0 for the others.
  PD_INLINE Vec<T> step(At<T> at, Colour colour, Vec<T> residual) const {
    const Vec<T> edge = splat(lambda);
    const T rows = (at.y > 0) + (at.y + 1 < at.height);
    const Vec<T> diagonal =
        at.get(a) + at.if_inside(edge, -1) + at.if_inside(edge, 1) + rows * edge;
    const Vec<T> chosen = at.phase(2) == T((at.y + colour) & 1) ? diagonal : Vec<T>{};
    return chosen > 0 ? residual / diagonal : Vec<T>{};
  }

  // In place: a pixel's neighbours have the other colour, and are written back unchanged.
  PD_INLINE Vec<T> relax(At<T> at, Colour colour, Vec<T> rhs, T* v) const {
    const Vec<T> value = at.get(v) + step(at, colour, rhs - apply(at, v));
    at.put(v, value);
    return value;
  }
};

template <class T>
void relax(const Device& device, Stencil<T> stencil, Colour colour, const T* rhs, T* v) {
  device.each<T, kInPlace>(
      stencil.shape, PD_LAMBDA(At<T> at) { stencil.relax(at, colour, at.get(rhs), v); });
}

// The sum of each 2x2 cell of an image of shape `fine`.
template <class T>
PD_INLINE Vec<T> cell_sum(At<T> at, Shape fine, const T* image) {
  const T* row = image + (at.plane * fine.height + 2 * at.y) * fine.width;
  const Vec<T> upper = at.get_finer(row, fine.width, 0) + at.get_finer(row, fine.width, 1);
  if (2 * at.y + 1 == fine.height) return upper;
  row += fine.width;
  return upper + at.get_finer(row, fine.width, 0) + at.get_finer(row, fine.width, 1);
}

PD_INLINE Shape halved(Shape shape) {
  return {shape.planes, ceil_div(shape.height, 2), ceil_div(shape.width, 2)};
}

template <class T>
void sum_cells(const Device& device, Shape fine, const T* image, T factor, T* cells) {
  device.each<T>(
      halved(fine), PD_LAMBDA(At<T> at) { at.put(cells, factor * cell_sum(at, fine, image)); });
}

}  // namespace pydenoise::PD_TARGET
