// 3x3 convolution by Winograd's F(4x4, 3x3): 36 products for a tile that would take 144.
// Images are channels-last, so that each vector holds one pixel's channels.
#pragma once

#include "cpu/matmul.h"

namespace pydenoise::PD_TARGET {

struct Tile {
  const float* source[6];  // each row's first pixel
  float* target[4];        // null below the image
  const float* bias;       // may be null
  Index columns;           // fewer than 4 at the right edge
};

class Winograd {
  using V = Vec<float>;

 public:
  static constexpr Index kTiles = 16;  // enough to pay for reading the weights

  static Index scratch_floats(Index channels) { return 37 * (kTiles * channels + 16); }

  Winograd(const Layer& layer, float* scratch) : layer_(layer), scratch_(scratch) {}

  // Fill in next(), then add() it. One batch waits while another is convolved, so that its
  // pixels can be fetched meanwhile.
  Tile& next() { return tiles_[added_ % (2 * kTiles)]; }

  void add() {
    if (++added_ - done_ == 2 * kTiles) convolve_batch();
  }

  void flush() {
    while (done_ < added_) convolve_batch();
  }

  static PD_INLINE void transform_input(const Tile& tile, Index channels, Index pitch,
                                        Matrix<float> to) {
    for (Index c = 0; c < channels; c += kLanes<float>) {
      Array<V, 6> rows[6], line;
      PD_UNROLL for (int y = 0; y < 6; ++y) {
        const float* from = tile.source[y] + c;
        PD_UNROLL for (int x = 0; x < 6; ++x) line[x] = load(from + x * pitch);
        rows[y] = spread(line);
      }
      float* place = to.data + c;
      PD_UNROLL for (int x = 0; x < 6; ++x) {
        PD_UNROLL for (int y = 0; y < 6; ++y) line[y] = rows[y][x];
        line = spread(line);
        PD_UNROLL for (int y = 0; y < 6; ++y, place += to.stride) store(place, line[y]);
      }
    }
  }

  // The transpose of transform_output, on the tile's middle 4x4 pixels.
  static PD_INLINE void transform_gradient(const Tile& tile, Index pitch, Matrix<float> to) {
    for (Index c = 0; c < pitch; c += kLanes<float>) {
      Array<V, 6> rows[4];
      Array<V, 4> line;
      PD_UNROLL for (int y = 0; y < 4; ++y) {
        PD_UNROLL for (int x = 0; x < 4; ++x) line[x] =
            load(tile.source[y + 1] + (x + 1) * pitch + c);
        rows[y] = scatter(line);
      }
      float* place = to.data + c;
      PD_UNROLL for (int x = 0; x < 6; ++x) {
        PD_UNROLL for (int y = 0; y < 4; ++y) line[y] = rows[y][x];
        const Array<V, 6> column = scatter(line);
        PD_UNROLL for (int y = 0; y < 6; ++y, place += to.stride) store(place, column[y]);
      }
    }
  }

 private:
  // Narrow layers spend much of their time on addresses, unless the widths are constants.
  void convolve_batch() {
    const Index inputs = layer_.inputs, outputs = layer_.outputs;
    if (inputs == 16 && outputs == 16) return convolve_batch<16, 16>();
    if (inputs == 20 && outputs == 16) return convolve_batch<20, 16>();
    if (inputs == 28 && outputs == 16) return convolve_batch<28, 16>();
    if (inputs == 32 && outputs == 32) return convolve_batch<32, 32>();
    if (inputs == 64 && outputs == 64) return convolve_batch<64, 64>();
    convolve_batch<0, 0>();
  }

  template <Index kInputs, Index kOutputs>
  __attribute__((noinline)) void convolve_batch() {
    const Index inputs = kInputs ? kInputs : layer_.inputs, pitch = ceil_div(inputs, 16) * 16;
    const Index outputs = kOutputs ? kOutputs : layer_.outputs, size = inputs * outputs;
    // Each product overwrites the operand before its own. 16 more puts rows in other cache sets.
    const Matrix<float> out{scratch_, kTiles * most(pitch, outputs) + 16}, in = out.from(1, 0);
    const Index count = least(added_ - done_, kTiles);
    const Tile* batch = tiles_ + done_ % (2 * kTiles);
    done_ += count;
    for (Index t = 0; t < count; ++t)
      transform_input(batch[t], inputs, pitch, in.from(0, t * pitch));
    for (Index i = 0; i < 36; ++i) {
      if (i < count) {
        for (const float* row : batch[i].target) Ahead(row, row ? 4 * outputs : 0).fetch(outputs);
      } else if (const Index t = done_ + i - kTiles; t >= done_ && t < added_) {
        const Tile& coming = tiles_[t % (2 * kTiles)];
        for (int y = 2; y < 6; ++y) Ahead(coming.source[y] + pitch, 4 * pitch).fetch(pitch);
      }
      const float* weights = layer_.weights + i * size;
      const Ahead ahead(weights + size, i < 35 && size > 2000 ? size : 0);
      multiply<float>({in.from(i, 0).data, pitch}, {weights, outputs},
                      {out.from(i, 0).data, outputs}, count, inputs, outputs, false, ahead);
    }
    for (Index t = 0; t < count; ++t) {
      const Matrix<float> products = out.from(0, t * outputs);
      if (layer_.finish == Layer::kRectify) {
        transform_output<Layer::kRectify>(batch[t], outputs, products);
      } else if (layer_.finish == Layer::kAdd) {
        transform_output<Layer::kAdd>(batch[t], outputs, products);
      } else {
        transform_output<Layer::kStore>(batch[t], outputs, products);
      }
    }
  }

  static PD_INLINE Array<V, 6> spread(const Array<V, 6>& d) {
    const V a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];
    return {4 * d[0] + (d[4] - 5 * d[2]), a + b, a - b, c + 2 * e, c - 2 * e,
            4 * d[1] + (d[5] - 5 * d[3])};
  }

  static PD_INLINE Array<V, 4> gather(const Array<V, 6>& m) {
    const V a = m[1] + m[2], b = m[1] - m[2], c = m[3] + m[4], e = m[3] - m[4];
    return {m[0] + a + c, b + 2 * e, a + 4 * c, b + 8 * e + m[5]};
  }

  static PD_INLINE Array<V, 6> scatter(const Array<V, 4>& g) {
    const V a = g[0] + g[2], b = g[1] + g[3], c = g[0] + 4 * g[2], e = 2 * g[1] + 8 * g[3];
    return {g[0], a + b, a - b, c + e, c - e, g[3]};
  }

  template <Index finish>
  static PD_INLINE void transform_output(const Tile& tile, Index outputs, Matrix<float> from) {
    const Index width = tile.columns;
    for (Index c = 0; c < outputs; c += kLanes<float>) {
      Array<V, 4> columns[6];
      Array<V, 6> line;
      const float* place = from.data + c;
      PD_UNROLL for (int x = 0; x < 6; ++x) {
        PD_UNROLL for (int y = 0; y < 6; ++y, place += from.stride) line[y] = load(place);
        if (x == 1 && tile.bias) line[1] += load(tile.bias + c);  // reaches all 16 pixels
        columns[x] = gather(line);
      }
      PD_UNROLL for (int y = 0; y < 4; ++y) {
        float* row = tile.target[y];
        if (!row) break;
        PD_UNROLL for (int x = 0; x < 6; ++x) line[x] = columns[x][y];
        const Array<V, 4> pixels = gather(line);
        PD_UNROLL for (int x = 0; x < 4; ++x) {
          if (x >= width) break;
          float* to = row + x * outputs + c;
          if (finish == Layer::kStore) store(to, pixels[x]);
          if (finish == Layer::kRectify) store(to, most(pixels[x], V{}));
          if (finish == Layer::kAdd) store(to, pixels[x] + load(to));
        }
      }
    }
  }

  const Layer layer_;
  float* const scratch_;
  Tile tiles_[2 * kTiles];
  Index added_ = 0, done_ = 0;
};

}  // namespace pydenoise::PD_TARGET
