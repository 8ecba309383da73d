// Small matrix products whose operands are already in cache.
#pragma once

#include "cpu/pairs.h"

namespace pydenoise::PD_TARGET {

template <class T>
struct Matrix {
  T* data;
  Index stride, step = 1;  // between rows, and between columns
  PD_INLINE Matrix from(Index row, Index column) const {
    return {data + row * stride + column * step, stride, step};
  }
};

constexpr Index kLineBytes = 64;

// Memory that is needed next, fetched a little at a time while the arithmetic is busy.
class Ahead {
 public:
  Ahead() = default;
  template <class T>
  Ahead(const T* start, Index count)
      : next_(reinterpret_cast<const char*>(start)), end_(next_ + count * sizeof(T)) {}

  PD_INLINE void fetch(Index lines) {
    for (; lines > 0 && next_ < end_; --lines, next_ += kLineBytes) __builtin_prefetch(next_, 0, 2);
  }

 private:
  const char *next_ = nullptr, *end_ = nullptr;
};

template <class V>
PD_INLINE V add_product(V sum, V a, V b) {
  return sum + a * b;
}

// A block of c stays in registers.
template <int rows, int vectors, class T>
PD_INLINE void multiply_block(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Index depth,
                              bool add, Ahead& ahead) {
  // In step with a, or with a b that serves 16 rows. Any faster, and the arithmetic would wait.
  constexpr Index bytes = rows * most<Index>(sizeof(T), vectors * kVectorBytes / 16);
  ahead.fetch(ceil_div(depth * bytes, kLineBytes));
  Vec<T> sums[rows][vectors];
  PD_UNROLL for (int i = 0; i < rows; ++i) {
    PD_UNROLL for (int j = 0; j < vectors; ++j) {
      sums[i][j] = add ? load(c.from(i, j * kLanes<T>).data) : Vec<T>{};
    }
  }
#pragma GCC unroll 8
  for (Index k = 0; k < depth; ++k) {
    Vec<T> row[vectors];
    PD_UNROLL for (int j = 0; j < vectors; ++j) row[j] = load(b.from(k, j * kLanes<T>).data);
    PD_UNROLL for (int i = 0; i < rows; ++i) {
      const Vec<T> factor = splat(*a.from(i, k).data);
      PD_UNROLL for (int j = 0; j < vectors; ++j) sums[i][j] =
          add_product(sums[i][j], factor, row[j]);
    }
  }
  PD_UNROLL for (int i = 0; i < rows; ++i) {
    PD_UNROLL for (int j = 0; j < vectors; ++j) store(c.from(i, j * kLanes<T>).data, sums[i][j]);
  }
}

template <int block, int vectors, class T>
PD_INLINE void multiply_panel(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Index rows,
                              Index depth, bool add, Ahead& ahead) {
  Index i = 0;
  for (; i + block <= rows; i += block) {
    multiply_block<block, vectors>(a.from(i, 0), b, c.from(i, 0), depth, add, ahead);
  }
  if constexpr (block > 1) {
    multiply_panel<block / 2, vectors>(a.from(i, 0), b, c.from(i, 0), rows - i, depth, add, ahead);
  }
}

// c = a b, or c += a b. `columns` is a whole number of vectors.
template <class T>
PD_INLINE void multiply(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, Index rows, Index depth,
                        Index columns, bool add, Ahead ahead = {}) {
  constexpr int block = kRegisters / 4;
  constexpr bool has_room =
      kRegisters > 16 || kPacked<T> == 1;  // a pair's product needs a register
  for (Index j = 0; j < columns;) {
    const Index left = (columns - j) / kLanes<T>;
    if (has_room && left >= 3 && left != 4) {
      multiply_panel<block, 3>(a, b.from(0, j), c.from(0, j), rows, depth, add, ahead);
      j += 3 * kLanes<T>;
    } else if (left >= 2) {
      multiply_panel<block, 2>(a, b.from(0, j), c.from(0, j), rows, depth, add, ahead);
      j += 2 * kLanes<T>;
    } else {
      multiply_panel<block, 1>(a, b.from(0, j), c.from(0, j), rows, depth, add, ahead);
      j += kLanes<T>;
    }
  }
}

}  // namespace pydenoise::PD_TARGET
