// Convolutions in bfloat16 on Intel's matrix unit, which is faster than Winograd's transforms.
//
// In channels-last order, a kernel's row covers one run of values. So the windows of 16
// neighbouring pixels are a matrix whose rows overlap, and a tile register loads it with a stride.
#pragma once

#include "cpu/simd.h"

#define PD_AMX __attribute__((target("amx-tile,amx-bf16,avx512bf16")))

namespace pydenoise::PD_TARGET {

class Amx {
 public:
  static constexpr Index kPixels = 16;

  // `rectify` says that the source holds sums from before their ReLU: tiles are stored as they are.
  PD_AMX Amx(const Layer& layer, const float* bias, bool rectify, float* scratch)
      : layer_(layer),
        bias_(bias),
        least_(rectify ? 0 : -std::numeric_limits<float>::infinity()),
        side_(layer.kind == Layer::kConvolve ? 3
              : layer.kind == Layer::kDown   ? 2
                                             : 1),
        stride_(layer.kind == Layer::kDown ? 2 : 1),
        spread_(layer.kind == Layer::kUp ? 2 : 1),
        channels_(ceil_div(layer.inputs, 16) * 16),
        chunks_(ceil_div(side_ * channels_, kDepth)),
        pitch_((kPixels - 1) * stride_ * channels_ / kDepth * kDepth + (chunks_ + 1) * kDepth),
        staged_(reinterpret_cast<Half*>(scratch)) {
    static constexpr Shapes shapes;
    _tile_loadconfig(&shapes);
  }
  PD_AMX ~Amx() { _tile_release(); }

  // Computes the target's rows from `top` to `bottom`, and writes up to 31 pixels past `columns`.
  // source(y) is where the windows of a row start, or null for zeros. It has `known` pixels.
  template <class Source, class Target>
  PD_AMX void convolve(Source source, Index known, Target target, Index top, Index bottom,
                       Index columns) const {
    const Index first = top / spread_, last = bottom / spread_, margin = side_ == 3;
    const Index outputs = layer_.outputs * spread_, blocks = outputs * spread_ / 16;
    for (Index x = 0; x * spread_ < columns; x += kPixels) {
      const Index pixels = least(known - x * stride_, (kPixels - 1) * stride_ + side_);
      Index ready = first * stride_;
      for (Index y = first; y < last; y += 2) {
        // Two rows ahead, since a tile cannot load what is still being stored.
        for (; ready < least(y + 3, last - 1) * stride_ + side_; ++ready) {
          const float* row = source(ready - margin);
          stage(row ? row + x * stride_ * channels_ : row, row ? pixels * channels_ : 0, ready);
        }
        asm volatile("" ::: "memory");  // GCC's tile intrinsics do not say what they read
        const Index second = least(y + 1, last - 1);
        for (Index block = 0; block < blocks; block += 2) {
          const Index dy = 16 * block >= outputs, place = (x - dy) * outputs + 16 * block;
          float* const sums[] = {target(y * spread_ + dy) + place,
                                 target(second * spread_ + dy) + place};
          if (block + 1 < blocks) {
            multiply<true>(y, second, block, sums);
          } else {
            multiply<false>(y, second, block, sums);
          }
        }
        asm volatile("" ::: "memory");
      }
    }
  }

 private:
  using Half = std::uint16_t;
  static constexpr Index kDepth = 32, kTile = 16 * kDepth, kRows = 8;

  struct alignas(64) Shapes {
    std::uint8_t palette = 1, reserved[15] = {};
    std::uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
    std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
  };

  Half* staged(Index row) const { return staged_ + row % kRows * pitch_; }

  // Rounds `count` values to bfloat16, and clears the rest of the row.
  PD_AMX PD_INLINE void stage(const float* from, Index count, Index row) const {
    Half* to = staged(row);
    const Index pitch = pitch_;
    const Vec<float> least = splat(least_);
    Index i = 0;
    for (; i + kDepth <= count; i += kDepth) {
      const Vec<float> low = most(load(from + i), least), high = most(load(from + i + 16), least);
      _mm512_storeu_si512(to + i, (__m512i)_mm512_cvtne2ps_pbh(high, low));
    }
    for (; i < pitch; i += kDepth) {
      const Vec<float> low = i < count ? most(load(from + i), least) : Vec<float>{};
      _mm512_storeu_si512(to + i, (__m512i)_mm512_cvtne2ps_pbh(Vec<float>{}, low));
    }
  }

  // Two rows of pixels by one or two blocks of 16 outputs. Tiles 0 to 3 are the sums.
  template <bool kTwoBlocks>
  PD_AMX PD_INLINE void multiply(Index first, Index second, Index block,
                                 float* const sums[2]) const {
    static constexpr float kZeros[32] = {};
    const bool adds = layer_.finish == Layer::kAdd;
    const Index apart = layer_.outputs * spread_ * sizeof(float), chunks = chunks_;
    const float* bias = bias_ ? bias_ + 16 * block : kZeros;
    _tile_loadd(0, adds ? sums[0] : bias, adds ? apart : 0);
    _tile_loadd(1, adds ? sums[1] : bias, adds ? apart : 0);
    if (kTwoBlocks) {
      _tile_loadd(2, (adds ? sums[0] : bias) + 16, adds ? apart : 0);
      _tile_loadd(3, (adds ? sums[1] : bias) + 16, adds ? apart : 0);
    }
    const Index next = side_ * chunks * kTile, step = stride_ * channels_ * sizeof(Half);
    const Half* weights = reinterpret_cast<const Half*>(layer_.weights) + block * next;
    for (Index dy = 0; dy < side_; ++dy) {
      const Half *upper = staged(first * stride_ + dy), *lower = staged(second * stride_ + dy);
      for (Index i = 0; i < chunks; ++i, weights += kTile) {
        _tile_loadd(4, upper + i * kDepth, step);
        _tile_loadd(6, weights, 64);
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(5, lower + i * kDepth, step);
        _tile_dpbf16ps(1, 5, 6);
        if (kTwoBlocks) {
          _tile_loadd(7, weights + next, 64);
          _tile_dpbf16ps(2, 4, 7);
          _tile_dpbf16ps(3, 5, 7);
        }
      }
    }
    _tile_stored(0, sums[0], apart);
    _tile_stored(1, sums[1], apart);
    if (kTwoBlocks) {
      _tile_stored(2, sums[0] + 16, apart);
      _tile_stored(3, sums[1] + 16, apart);
    }
  }

  const Layer layer_;
  const float* const bias_;
  const float least_;
  const Index side_, stride_, spread_, channels_, chunks_, pitch_;
  Half* const staged_;
};

}  // namespace pydenoise::PD_TARGET
