// What every back end agrees on: borders, and how an image is cut into blocks of work.
#pragma once

#include <cstdint>

#include "pydenoise/operators.h"

#ifdef __CUDACC__
#define PD_INLINE __host__ __device__ __forceinline__
#define PD_LAMBDA [=] __host__ __device__
#define PD_UNROLL _Pragma("unroll")
#else
#define PD_INLINE inline __attribute__((always_inline))
#define PD_LAMBDA [=]
#define PD_UNROLL _Pragma("GCC unroll 32")
#endif

namespace pydenoise::PD_TARGET {

constexpr double kLn2 = 0.693147180559945309;

// Before a b c d e lies a a (replicate, the Neumann border), c b (mirror) or d e (inwards, so that
// a window of five holds no pixel twice).
enum class Border { replicate, mirror, inwards };

PD_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// These take scalars and vectors alike. `least` and `most` return b if either side is NaN.
template <class V>
PD_INLINE constexpr V least(V a, V b) {
  return a < b ? a : b;
}

template <class V>
PD_INLINE constexpr V most(V a, V b) {
  return a > b ? a : b;
}

template <class V>
PD_INLINE V magnitude(V a) {
  return most(-a, a);
}

template <Border border, class I>
PD_INLINE I fold(I i, I last) {
  if constexpr (border == Border::mirror) i = last - magnitude(last - magnitude(i));
  if constexpr (border == Border::inwards) i = i < 0 ? i + 5 : i > last ? i - 5 : i;
  return least(most(i, I{}), last);
}

// Whether a kernel overwrites an image while it reads that image's neighbouring pixels.
enum Writes { kElsewhere, kInPlace };

struct Block {
  Index plane, top, bottom, left, right;
};

// The cut depends on the shape alone, so sums do not depend on the number of threads.
struct Blocks {
  Shape shape;
  Index pixels, rows, across, per_plane;

  explicit Blocks(Shape s)
      : shape(s),
        pixels(PD_BLOCK_PIXELS(s)),
        rows(most<Index>(pixels / most<Index>(s.width, 1), 1)),
        across(ceil_div(s.width, pixels)),
        per_plane(across * ceil_div(s.height, rows)) {}

  PD_INLINE Index count() const { return shape.planes * per_plane; }

  // Divides in the type of i: a GPU is slow to divide in 64 bits.
  template <class I>
  PD_INLINE Block operator[](I i) const {
    const I plane = i / I(per_plane), within = i - plane * I(per_plane), row = within / I(across);
    const Index top = row * rows, left = (within - row * I(across)) * pixels;
    return {plane, top, least(top + rows, shape.height), left, least(left + pixels, shape.width)};
  }
};

template <class V, int N>
struct Array {
  V items[N];
  PD_INLINE V& operator[](int i) { return items[i]; }
  PD_INLINE const V& operator[](int i) const { return items[i]; }
  PD_INLINE Array operator+(Array other) const {
    for (int i = 0; i < N; ++i) other[i] += items[i];
    return other;
  }
};

// Deals out the caller's scratch memory. With none, it only counts the bytes that a call needs.
class Arena {
 public:
  explicit Arena(void* memory) : base_(reinterpret_cast<std::uintptr_t>(memory)) {}

  template <class T>
  T* take(Index count) {
    const std::uintptr_t address = base_ + used_;
    used_ += ceil_div(count * sizeof(T), 64) * 64;
    return reinterpret_cast<T*>(address);
  }

  Index used() const { return used_; }

 private:
  std::uintptr_t base_;
  Index used_ = 0;
};

}  // namespace pydenoise::PD_TARGET
