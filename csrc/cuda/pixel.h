// What one GPU thread sees: a single pixel. This is plain C++, so a host loop can check it.
#pragma once

#include <cmath>

// A small plane fills the GPU only if each thread takes one pixel.
#define PD_BLOCK_PIXELS(shape) (shape.pixels() > 1 << 19 ? 2048 : 256)
#include "kernels/grid.h"

namespace pydenoise::PD_TARGET {

template <class T>
using Vec = T;

template <class T>
PD_INLINE T splat(T value) {
  return value;
}

template <class T>
PD_INLINE T root(T x) {
  return std::sqrt(x);
}

template <class T>
PD_INLINE T power_of_two(T x) {
  return std::exp2(x);
}

template <class T>
PD_INLINE T logarithm(T x) {
  return std::log(x);
}

template <class T>
PD_INLINE bool any_above(T value, T limit) {
  return value > limit;
}

// The scalar counterpart of At in cpu/device.h, which describes each member.
template <class T>
struct At {
  Index plane;
  int y, x, height, width;

  PD_INLINE At in(Index other) const { return {other, y, x, height, width}; }

  template <Border border = Border::replicate>
  PD_INLINE T get(const T* image, int dy = 0, int dx = 0) const {
    const int row = dy == 0 ? y : fold<border>(y + dy, height - 1);
    return get_row<border>(image + (plane * height + row) * width, dx);
  }

  template <Border border = Border::replicate>
  PD_INLINE T get_row(const T* row, int dx = 0) const {
    return row[dx == 0 ? x : fold<border>(x + dx, width - 1)];
  }

  PD_INLINE T get_further(const T* row, Index length, Index offset) const {
    return x + offset < length ? row[x + offset] : T(NAN);
  }

  PD_INLINE T get_finer(const T* row, Index length, int dx) const {
    return 2 * x + dx < length ? row[2 * x + dx] : 0;
  }

  PD_INLINE T get_coarser(const T* row, Index length, int shift, int dx = 0) const {
    return row[fold<Border::replicate, int>((x + dx) >> shift, length - 1)];
  }

  PD_INLINE void put(T* image, T value) const { image[(plane * height + y) * width + x] = value; }

  PD_INLINE T phase(int period) const { return x & (period - 1); }

  PD_INLINE T if_inside(T value, int dx = 0) const {
    return x + dx >= 0 && x + dx < width ? value : 0;
  }
};

constexpr int kThreads = 256;

// One thread's pixels of one block. Neighbouring threads take neighbouring pixels.
template <class T, int N, class Kernel>
PD_INLINE Array<double, most(N, 1)> visit(const Blocks& blocks, Index index, int thread,
                                          const Kernel& kernel) {
  const Block block = blocks[unsigned(index)];
  const int columns = block.right - block.left, rows = block.bottom - block.top;
  const int down = columns < kThreads ? thread / columns : 0;
  Array<T, most(N, 1)> totals{};
  // Threads take whole rows of a narrow block, and go along each row of a wide one.
  const int rows_at_once = columns < kThreads ? kThreads / columns : 1;
  for (int y = down; y < rows && down < rows_at_once; y += rows_at_once) {
    for (int x = thread - down * columns; x < columns; x += kThreads) {
      const At<T> at{block.plane, int(block.top) + y, int(block.left) + x, int(blocks.shape.height),
                     int(blocks.shape.width)};
      if constexpr (N == 0) {
        kernel(at);
      } else {
        totals = totals + kernel(at);
      }
    }
  }
  Array<double, most(N, 1)> wide;
  for (int k = 0; k < most(N, 1); ++k) wide[k] = totals[k];
  return wide;
}

// One thread's share of a plane's partial sums.
template <int N>
PD_INLINE Array<double, N> collect(const Blocks& blocks, Index plane, int thread,
                                   const Array<double, N>* partials) {
  Array<double, N> totals{};
  for (Index i = thread; i < blocks.per_plane; i += kThreads) {
    totals = totals + partials[plane * blocks.per_plane + i];
  }
  return totals;
}

}  // namespace pydenoise::PD_TARGET
