// 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for a tile that would take 144.
#pragma once

#include "cpu/transforms.h"

namespace pydenoise::PD_TARGET {

class Winograd {
 public:
  static Index scratch_floats(Index channels) {
    return 38 * (kMostTiles * channels + 16) + kColumnsFloats * channels;
  }

  Winograd(const Layer& layer, float* scratch)
      : layer_(layer),
        scratch_(scratch),
        batch_(batch_size(layer.products == Layer::kIntegers, layer.inputs, layer.outputs)) {}

  // Fill in next(), then add() it. One batch waits while another is convolved, so that its
  // pixels can be fetched meanwhile.
  Tile& next() { return tiles_[added_ % (2 * kMostTiles)]; }

  void add() {
    if (++added_ - done_ == 2 * batch_) convolve_batch();
  }

  void flush() {
    while (done_ < added_) convolve_batch();
  }

 private:
  static constexpr Index kMostTiles = 16;
  // Smaller matrices stay in the second cache, which is larger beside AVX-512.
  static constexpr Index kCachedWeights = kVectorBytes == 64 ? 4000 : 1000;

  // Enough tiles to pay for reading the weights, unless those stay in the first cache.
  static constexpr Index batch_size(bool pairs, Index inputs, Index outputs) {
    return pairs && inputs <= 20 && outputs == 16 ? kRegisters / 4 : kMostTiles;
  }

  void convolve_batch() {
    layer_.products == Layer::kIntegers ? convolve_in<Pair>() : convolve_in<float>();
  }

  // Narrow layers spend much of their time on addresses, unless the widths are constants.
  template <class T>
  void convolve_in() {
    const Index inputs = layer_.inputs, outputs = layer_.outputs;
    if (inputs == 16 && outputs == 16) return convolve<T, 16, 16>();
    if (inputs == 32 && outputs == 32) return convolve<T, 32, 32>();
    if (inputs == 64 && outputs == 64) return convolve<T, 64, 64>();
    if constexpr (kPacked<T> == 2) {
      if (inputs == 20 && outputs == 16) return convolve<T, 20, 16>();
      if (inputs == 32 && outputs == 16) return convolve<T, 32, 16>();
      if (inputs == 32 && outputs == 48) return convolve<T, 32, 48>();
      if (inputs == 52 && outputs == 32) return convolve<T, 52, 32>();
      if (inputs == 80 && outputs == 32) return convolve<T, 80, 32>();
      if (inputs == 96 && outputs == 96) return convolve<T, 96, 96>();
    }
    convolve<T, 0, 0>();
  }

  template <class T, Index kInputs, Index kOutputs>
  __attribute__((noinline)) void convolve() {
    constexpr int packed = kPacked<T>;
    const Index inputs = kInputs ? kInputs : layer_.inputs, pitch = ceil_div(inputs, 16) * 16;
    const Index outputs = kOutputs ? kOutputs : layer_.outputs, size = inputs / packed * outputs;
    const Index size_of_batch = batch_size(packed == 2, inputs, outputs);
    // Each product overwrites an operand before its own. 16 more puts rows in other cache sets.
    const Matrix<T> out{reinterpret_cast<T*>(scratch_), size_of_batch * most(pitch, outputs) + 16};
    const Matrix<T> in = out.from(packed, 0);
    const Index count = least(added_ - done_, size_of_batch);
    const Tile* batch = tiles_ + done_ % (2 * kMostTiles);
    done_ += count;
    float steps[kMostTiles];
    transform_inputs(batch, count, inputs, pitch, in, steps, scratch_ + 38 * out.stride);
    for (Index i = 0; i < 36; ++i) {
      if (kVectorBytes == 64) fetch_pixels(i, batch, count, pitch, outputs);
      const T* weights = reinterpret_cast<const T*>(layer_.weights) + i * size;
      const Ahead ahead(weights + size, i < 35 && size > kCachedWeights ? size : 0);
      multiply<T>({in.from(i - i % packed, i % packed).data, pitch, packed}, {weights, outputs},
                  {out.from(i, 0).data, outputs}, count, inputs / packed, outputs, false, ahead);
    }
    for (Index t = 0; t < count; ++t) {
      const Matrix<T> products = out.from(0, t * outputs);
      const float gain = packed == 1 ? 1 : steps[t] * *layer_.step;
      if (layer_.finish == Layer::kRectify) {
        transform_output<Layer::kRectify>(batch[t], outputs, products, gain);
      } else if (layer_.finish == Layer::kAdd) {
        transform_output<Layer::kAdd>(batch[t], outputs, products, gain);
      } else {
        transform_output<Layer::kStore>(batch[t], outputs, products, gain);
      }
    }
  }

  // A part of what this batch writes and the next one reads. It pays only where vectors are wide.
  PD_INLINE void fetch_pixels(Index part, const Tile* batch, Index count, Index pitch,
                              Index outputs) const {
    if (part < count) {
      for (const float* row : batch[part].target) Ahead(row, row ? 4 * outputs : 0).fetch(outputs);
    } else if (const Index t = done_ + part - kMostTiles; t >= done_ && t < added_) {
      const Tile& coming = tiles_[t % (2 * kMostTiles)];
      for (int y = 2; y < 6; ++y) Ahead(coming.source[y] + pitch, 4 * pitch).fetch(pitch);
    }
  }

  const Layer layer_;
  float* const scratch_;
  const Index batch_;
  Tile tiles_[2 * kMostTiles];
  Index added_ = 0, done_ = 0;
};

}  // namespace pydenoise::PD_TARGET
