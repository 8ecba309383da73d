// The strided 2x2 convolutions. In channels-last order, each is a matrix product.
#pragma once

#include "cpu/matmul.h"

namespace pydenoise::PD_TARGET {

// A row of coarse pixels, each with `length` values in each of one or two rows of an image.
template <class Float, int kRows>
struct Pixels {
  Float* rows[kRows];
  Index length;
};

constexpr Index kPixelsAtOnce = 16;

// Copies one pixel, or rounds it to pairs. Returns the step between those.
template <class T, int kRows>
PD_INLINE float take_pixel(Pixels<const float, kRows> from, Index x, T* to) {
  const auto each_vector = [&](auto use) {
    PD_UNROLL for (int y = 0; y < kRows; ++y) {
      for (Index c = 0; c < from.length; c += kLanes<float>)
        use(y * from.length + c, load(from.rows[y] + x * from.length + c));
    }
  };
  if constexpr (kPacked<T> == 1) {
    each_vector([&](Index i, Vec<float> value) { store(to + i, value); });
    return 1;
  } else {
    Vec<float> squares{};
    each_vector([&](Index, Vec<float> value) { squares += value * value; });
    const float step = pair_step(squares), gain = 1 / step;
    each_vector(
        [&](Index i, Vec<float> value) { store(to + i, narrow(gain * value, Vec<float>{})); });
    return step;
  }
}

// Winograd's scratch memory is more than enough.
template <class T, int kFrom, int kTo>
__attribute__((flatten)) void resample(const Layer& layer, Pixels<const float, kFrom> from,
                                       Pixels<float, kTo> to, Index pixels, float* scratch) {
  constexpr int packed = kPacked<T>;
  const Index depth = kFrom * from.length, columns = kTo * to.length;
  T *in = reinterpret_cast<T*>(scratch), *out = in + kPixelsAtOnce * depth;
  for (Index left = 0; left < pixels; left += kPixelsAtOnce) {
    const Index count = least(pixels - left, kPixelsAtOnce);
    float steps[kPixelsAtOnce];
    for (Index x = 0; x < count; ++x) steps[x] = take_pixel(from, left + x, in + x * depth);
    multiply<T>({in, depth, packed}, {reinterpret_cast<const T*>(layer.weights), columns},
                {out, columns}, count, depth / packed, columns, false);
    for (Index x = 0; x < count; ++x) {
      const float gain = packed == 2 ? steps[x] * *layer.step : 1;
      PD_UNROLL for (int y = 0; y < kTo; ++y) {
        float* pixel = to.rows[y] + (left + x) * to.length;
        const T* sums = out + x * columns + y * to.length;
        for (Index c = 0; c < to.length; c += kLanes<float>) {
          const Vec<float> value = gain * __builtin_convertvector(load(sums + c), Vec<float>);
          store(pixel + c, kTo == 2 ? value + load(pixel + c) : value);  // going up, it adds
        }
      }
    }
  }
}

}  // namespace pydenoise::PD_TARGET
