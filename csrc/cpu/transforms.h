// The transforms of Winograd's F(4x4, 3x3). Images are channels-last, so that each vector holds
// one pixel's channels. A transformed tile has 36 positions, each in a row of a matrix.
#pragma once

#include "cpu/matmul.h"

namespace pydenoise::PD_TARGET {

struct Tile {
  const float* source[6];  // each row's first pixel
  float* target[4];        // null below the image
  const float* bias;       // may be null
  Index columns;           // fewer than 4 at the right edge
};

template <int n>
using Vectors = Array<Vec<float>, n>;

// The points are 0, ±a, ±1/a and infinity, which magnify rounding far less than ±1 and ±2 do.
constexpr float kPoint = 0.70710678f;
constexpr float kLargestGain = 8.25f;  // of any position, over the tile's root sum of squares

PD_INLINE Vectors<6> spread(const Vectors<6>& d) {
  constexpr float a = kPoint;
  const Vec<float> s = d[4] - 2 * d[2], t = d[3] - 2 * d[1];
  const Vec<float> u = d[4] - d[2] / 2, v = d[3] - d[1] / 2;
  return {d[0] + d[4] - 2.5f * d[2], s + a * t, s - a * t, u + 2 * a * v, u - 2 * a * v,
          d[1] + d[5] - 2.5f * d[3]};
}

PD_INLINE Vectors<4> gather(const Vectors<6>& m) {
  constexpr float a = kPoint;
  const Vec<float> s = m[1] + m[2], t = m[1] - m[2], u = m[3] + m[4], v = m[3] - m[4];
  return {m[0] + s + a / 2 * u, a * t + v / 2, s / 2 + a * u, m[5] + v + a / 2 * t};
}

// The transpose of gather.
PD_INLINE Vectors<6> scatter(const Vectors<4>& g) {
  constexpr float a = kPoint;
  const Vec<float> s = g[0] + g[2] / 2, t = a * g[1] + a / 2 * g[3];
  const Vec<float> u = a / 2 * g[0] + a * g[2], v = g[1] / 2 + g[3];
  return {g[0], s + t, s - t, u + v, u - v, g[3]};
}

// A tile's pixels, transformed down each column.
struct Columns {
  const float *first_two, *last_four;
  Vec<float> squares, last_two_squares;
};

// A tile's first two columns are the last two of the one to its `left`, if that is given.
PD_INLINE Columns transform_down(const Tile tile, const Columns* left, Index channels, Index pitch,
                                 float* to) {
  Vec<float> squares[3];
  PD_UNROLL for (int pair = 0; pair < 3; ++pair) {
    if (pair == 0 && left) {
      squares[0] = left->last_two_squares;
      continue;
    }
    Vectors<2> sums{};
    for (Index c = 0; c < channels; c += kLanes<float>) {
      PD_UNROLL for (int x = 2 * pair; x < 2 * pair + 2; ++x) {
        Vectors<6> line;
        PD_UNROLL for (int y = 0; y < 6; ++y) {
          line[y] = load(tile.source[y] + x * pitch + c);
          sums[x % 2] += line[y] * line[y];
        }
        line = spread(line);
        PD_UNROLL for (int y = 0; y < 6; ++y) store(to + (6 * x + y) * pitch + c, line[y]);
      }
    }
    squares[pair] = sums[0] + sums[1];
  }
  return {left ? left->last_four + 12 * pitch : to, to + 12 * pitch,
          squares[0] + squares[1] + squares[2], squares[2]};
}

template <class T>
PD_INLINE void transform_across(Columns from, Index channels, Index pitch, float gain,
                                Matrix<T> to) {
  for (Index c = 0; c < channels; c += kLanes<float>) {
    PD_UNROLL for (int y = 0; y < 6; ++y) {
      Vectors<6> line;
      PD_UNROLL for (int x = 0; x < 6; ++x) {
        const float* column =
            x < 2 ? from.first_two + 6 * x * pitch : from.last_four + 6 * (x - 2) * pitch;
        line[x] = gain * load(column + y * pitch + c);
      }
      line = spread(line);
      PD_UNROLL for (int x = 0; x < 6; x += kPacked<T>) {
        if constexpr (kPacked<T> == 2) {
          store(to.from(6 * y + x, c).data, narrow(line[x], line[x + 1]));
        } else {
          store(to.from(6 * y + x, c).data, line[x]);
        }
      }
    }
  }
}

constexpr Index kColumnsFloats = 3 * 36;  // of scratch memory, for each channel

// If T is Pair, two positions share a row of `to`, and each tile is in `steps` of its own.
template <class T>
PD_INLINE void transform_inputs(const Tile* tiles, Index count, Index channels, Index pitch,
                                Matrix<T> to, float* steps, float* scratch) {
  Columns next{};
  for (Index t = 0; t <= count; ++t) {  // one tile ahead, so that nothing waits for its step
    const Columns ready = next;
    if (t < count) {
      const bool follows = t > 0 && tiles[t].source[1] == tiles[t - 1].source[1] + 4 * pitch;
      next = transform_down(tiles[t], follows ? &ready : nullptr, channels, pitch,
                            scratch + t % 3 * 36 * pitch);
      if (kPacked<T> == 2) steps[t] = kLargestGain * pair_step(next.squares);
    }
    if (t > 0) {
      const float gain = kPacked<T> == 2 ? 1 / steps[t - 1] : 1;
      transform_across(ready, channels, pitch, gain, to.from(0, (t - 1) * pitch));
    }
  }
}

template <Index finish, class T>
PD_INLINE void transform_output(const Tile& tile, Index outputs, Matrix<T> from, float gain) {
  const Index width = tile.columns;
  for (Index c = 0; c < outputs; c += kLanes<float>) {
    Vectors<4> columns[6];
    Vectors<6> line;
    PD_UNROLL for (int x = 0; x < 6; ++x) {
      PD_UNROLL for (int y = 0; y < 6; ++y) {
        line[y] = __builtin_convertvector(load(from.from(6 * y + x, c).data), Vec<float>);
      }
      columns[x] = gather(line);
    }
    const Vec<float> bias = tile.bias ? load(tile.bias + c) : Vec<float>{};
    PD_UNROLL for (int y = 0; y < 4; ++y) {
      float* row = tile.target[y];
      if (!row) break;
      PD_UNROLL for (int x = 0; x < 6; ++x) line[x] = columns[x][y];
      const Vectors<4> pixels = gather(line);
      PD_UNROLL for (int x = 0; x < 4; ++x) {
        if (x >= width) break;
        float* to = row + x * outputs + c;
        const Vec<float> value = gain * pixels[x] + bias;
        if (finish == Layer::kStore) store(to, value);
        if (finish == Layer::kRectify) store(to, most(value, Vec<float>{}));
        if (finish == Layer::kAdd) store(to, value + load(to));
      }
    }
  }
}

// The transpose of transform_output, on the tile's middle 4x4 pixels.
PD_INLINE void transform_gradient(const Tile& tile, Index pitch, Matrix<float> to) {
  for (Index c = 0; c < pitch; c += kLanes<float>) {
    Vectors<6> rows[4];
    Vectors<4> line;
    PD_UNROLL for (int y = 0; y < 4; ++y) {
      const float* from = tile.source[y + 1] + pitch + c;
      PD_UNROLL for (int x = 0; x < 4; ++x) line[x] = load(from + x * pitch);
      rows[y] = scatter(line);
    }
    PD_UNROLL for (int x = 0; x < 6; ++x) {
      PD_UNROLL for (int y = 0; y < 4; ++y) line[y] = rows[y][x];
      const Vectors<6> column = scatter(line);
      PD_UNROLL for (int y = 0; y < 6; ++y) store(to.from(6 * y + x, c).data, column[y]);
    }
  }
}

}  // namespace pydenoise::PD_TARGET
