// One 3x3 convolution and the gradient of its weights, for training.
#pragma once

#include "cpu/device.h"
#include "cpu/winograd.h"

namespace pydenoise::PD_TARGET {

// Channels-last frames inside a border of zeros: one pixel wide, then out to whole tiles.
struct Padded {
  Shape frames;
  Index channels;
  const float* data;

  Index down() const { return ceil_div(frames.height, 4); }
  Index across() const { return ceil_div(frames.width, 4); }
  Index tiles() const { return frames.planes * down() * across(); }

  Index pitch() const { return 4 * across() + 2; }

  // The first of the 6x6 pixels that a tile's convolution reads.
  Index corner(Index tile) const {
    const Index band = tile / across();
    return (4 * band + band / down() * 2) * pitch() + tile % across() * 4;
  }

  void locate(Index tile, const float** rows) const {
    for (int y = 0; y < 6; ++y) rows[y] = data + (corner(tile) + y * pitch()) * channels;
  }
};

inline Index convolve(const Device& device, Padded input, const Layer& layer, float* output,
                      void* scratch) {
  const Index each = Winograd::scratch_floats(most(input.channels, layer.outputs));
  const Index tasks = device.threads(), height = input.frames.height, width = input.frames.width;
  if (!scratch) return tasks * each * sizeof(float);
  device.parallel(tasks, 1, [&](Index task) {
    Winograd winograd(layer, static_cast<float*>(scratch) + task * each);
    for (Index t = task * input.tiles() / tasks; t < (task + 1) * input.tiles() / tasks; ++t) {
      const Index top = t / input.across() % input.down() * 4, x = t % input.across() * 4;
      Tile& tile = winograd.next();
      input.locate(t, tile.source);
      for (int y = 0; y < 4; ++y) {
        const Index pixel = input.corner(t) + (y + 1) * input.pitch() + 1;
        tile.target[y] = top + y < height ? output + pixel * layer.outputs : nullptr;
      }
      tile.bias = layer.bias;
      tile.columns = width - x;
      winograd.add();
    }
    winograd.flush();
  });
  return 0;
}

// Each thread adds its tiles' share to its own part of `sums` (threads, 36, inputs, outputs).
inline Index weight_gradient(const Device& device, Padded input, Padded gradient, float* sums,
                             void* scratch) {
  constexpr Index kTiles = 32;
  const Index inputs = input.channels, outputs = gradient.channels, tasks = device.threads();
  const Index each = 36 * (kTiles * (inputs + outputs) + 32) + kColumnsFloats * inputs;
  if (!scratch) return tasks * each * sizeof(float);
  device.parallel(tasks, 1, [&](Index task) {
    const Matrix<float> in{static_cast<float*>(scratch) + task * each, kTiles * inputs + 16};
    const Matrix<float> out{in.data + 36 * in.stride, kTiles * outputs + 16};
    const Index begin = task * input.tiles() / tasks, end = (task + 1) * input.tiles() / tasks;
    Index first = begin;
    do {
      const Index count = least(kTiles, end - first), size = inputs * outputs;
      Tile tiles[kTiles];
      for (Index t = 0; t < count; ++t) input.locate(first + t, tiles[t].source);
      transform_inputs(tiles, count, inputs, inputs, in, nullptr, out.from(36, 0).data);
      for (Index t = 0; t < count; ++t) {
        gradient.locate(first + t, tiles[t].source);
        transform_gradient(tiles[t], outputs, out.from(0, t * outputs));
      }
      for (Index i = 0; i < 36; ++i) {
        float* sum = sums + (task * 36 + i) * size;
        multiply<float>({in.from(i, 0).data, 1, inputs}, {out.from(i, 0).data, outputs},
                        {sum, outputs}, inputs, count, outputs, first > begin,
                        Ahead(sum + size, i < 35 ? size : 0));
      }
    } while ((first += kTiles) < end);
  });
  return 0;
}

}  // namespace pydenoise::PD_TARGET
