// Runs a chain of layers down an image a strip at a time. Each layer keeps only the rows that
// later layers still need, so nothing is computed twice and memory does not grow with the height.
//
// Threads own panes, which are whole frames or bands of columns, in memory of their own: where
// cores share no cache, even prefetching past a band's edge costs a third of the speed.
#pragma once

#include <numeric>
#include <vector>

#include "cpu/device.h"
#include "cpu/resample.h"
#include "cpu/winograd.h"
#ifdef __AVX512VNNI__
#include "cpu/amx.h"
#endif

namespace pydenoise::PD_TARGET {

class Network {
 public:
  Network(const Device& device, Shape frames, const Layer* layers, Index count)
      : device_(device), frames_(frames), layers_(layers), count_(count), rings_(count) {
    const Index threads = device.threads(), tiles = ceil_div(frames.width, kCoarsestTile);
    group_ = least(frames.planes, most<Index>(threads * 2 * kStripPixels / frames.pixels(), 1));
    const Index span = ceil_div(tiles, threads / std::gcd(group_, threads)) * kCoarsestTile;
    bands_ = ceil_div(frames.width, span);
    strip_ = ceil_div(kStripPixels, span * kCoarsestTile) * kCoarsestTile / 2;
    if (group_ > 1) strip_ = frames.height;

    Ring ring{frames.height, frames.width, span};
    for (Index l = 0; l + 1 < count; ++l) {
      for (Index* side : {&ring.height, &ring.width, &ring.span}) {
        if (layers[l].kind == Layer::kRead || layers[l].kind == Layer::kDown) *side /= 2;
        if (layers[l].kind == Layer::kUp) *side *= 2;
      }
      ring.channels = layers[l].outputs;
      ring.room = layers[1].products == Layer::kBfloat16 ? ceil_div(ring.span, 32) * 32 : ring.span;
      rings_[layers[l].target] = ring;
      widest_ = most(widest_, ring.channels);
    }
    schedule([&](Index l, const std::vector<Index>& done, Index until) {
      Index& rows = rings_[layers_[l].target].rows;
      rows = most(rows, until - oldest_needed(layers_[l].target, done));
      steps_.push_back({l, done[l], until});
    });
  }

  Index run(const float* input, const float* frame_bias, float* output, void* scratch) {
    Arena arena(scratch);
    Index longest = 0;
    for (Ring& ring : rings_) {
      ring.data = arena.take<float>(group_ * bands_ * ring.rows * ring.pitch());
      longest = most(longest, ring.pitch());
    }
    zeros_ = arena.take<float>(longest);
    scratch_ = arena.take<float>(device_.threads() * Winograd::scratch_floats(widest_));
    if (!scratch) return arena.used();

    std::memset(zeros_, 0, longest * sizeof(float));
    device_.parallel(group_ * bands_, 1, [&](Index pane) {
      const Ring& first = rings_[0];  // its spare channels are never written
      std::memset(first.at(pane, 0, -1), 0, first.rows * first.pitch() * sizeof(float));
      for (const Ring& ring : rings_) clear_margins(ring, pane);
    });
    for (Index first = 0; first < frames_.planes; first += group_) {
      input_ = input + first * layers_[0].inputs * frames_.pixels();
      output_ = output + first * layers_[count_ - 1].outputs * frames_.pixels();
      frame_bias_ = frame_bias ? frame_bias + first * layers_[1].outputs : nullptr;
      const Index panes = least(group_, frames_.planes - first) * bands_;
      const Index shares = least<Index>(device_.threads(), panes);
      device_.in_steps(steps_.size(), shares, [&](Index step, Index share, Index worker) {
        advance(steps_[step], worker, share * panes / shares, (share + 1) * panes / shares);
      });
    }
    return 0;
  }

 private:
  static constexpr Index kStripPixels = 1 << 14;  // for each thread: about what its L2 holds
  static constexpr Index kCoarsestTile = 32;      // in pixels of the input

  struct Step {
    Index layer, top, bottom;
  };

  // Each pane's latest rows of one feature map, with a margin for the convolutions.
  struct Ring {
    Index height = 0, width = 0, span = 0, room = 0, channels = 0, rows = 0;
    float* data = nullptr;

    Index pitch() const { return (room + 2) * channels; }
    float* at(Index pane, Index y, Index x = 0) const {
      return data + (pane * rows + y % rows) * pitch() + (x + 1) * channels;
    }
  };

  Index columns(const Ring& ring, Index pane) const {
    return least(ring.span, ring.width - pane % bands_ * ring.span);
  }

  // Calls step(layer, rows done by each layer, rows that this one can now reach) to the end.
  template <class Visit>
  void schedule(Visit step) const {
    std::vector<Index> done(count_, 0);
    while (done.back() < frames_.height / 2) {
      for (Index l = 0; l < count_; ++l) {
        const Index height = rings_[layers_[l].target].height, kind = layers_[l].kind;
        Index until = l == 0 ? height : done[l - 1];
        if (kind == Layer::kDown) until /= 2;
        if (kind == Layer::kUp) until *= 2;
        if (kind == Layer::kConvolve && until < height) until = (until - 1) / 4 * 4;
        // Or the last strip would be as high as the network's reach, and so would every ring.
        until = least(until, done[l] + strip_ * height / rings_[0].height);
        if (until <= done[l]) continue;
        step(l, done, until);
        done[l] = until;
      }
    }
  }

  Index oldest_needed(Index ring, const std::vector<Index>& done) const {
    Index oldest = rings_[ring].height;
    for (Index l = 1; l < count_; ++l) {
      if (layers_[l - 1].target != ring) continue;
      const Index kind = layers_[l].kind, row = done[l];
      oldest = least(oldest, kind == Layer::kDown ? 2 * row
                             : kind == Layer::kUp ? row / 2
                                                  : most<Index>(row - 1, 0));
    }
    return oldest;
  }

  void advance(Step step, Index worker, Index begin, Index end) const {
    const auto [l, top, bottom] = step;
    const Layer& layer = layers_[l];
    const Ring &source = rings_[layers_[most<Index>(l - 1, 0)].target],
               &target = rings_[layer.target];
    float* scratch = scratch_ + worker * Winograd::scratch_floats(widest_);
    Winograd winograd(layer, scratch);
    for (Index pane = begin; pane < end; ++pane) {
      const Block block{pane, top, bottom, 0, columns(target, pane)};
      const bool own = l == 1 && frame_bias_;
      const float* bias = own ? frame_bias_ + pane / bands_ * layer.outputs : layer.bias;
      if (layer.kind == Layer::kConvolve) borrow_margins(source, block);
      if (layer.kind == Layer::kRead) {
        shuffle(input_, layer.inputs, target, block);
      } else if (layer.kind == Layer::kWrite) {
        shuffle(output_, layer.outputs, target, block);
      } else if (layer.products == Layer::kBfloat16) {
        on_matrix_unit(l, bias, source, target, block, scratch);
      } else if (layer.kind == Layer::kConvolve) {
        convolve(winograd, bias, source, target, block);
      } else {
        (layer.products == Layer::kIntegers
             ? change_level<Pair>
             : change_level<float>)(layer, source, target, block, scratch);
      }
    }
    winograd.flush();
  }

  void clear_margins(const Ring& ring, Index pane) const {
    const Index width = columns(ring, pane), pixel = ring.channels * sizeof(float);
    for (Index y = 0; y < ring.rows; ++y) {
      std::memset(ring.at(pane, y, -1), 0, pixel);
      std::memset(ring.at(pane, y, width), 0, (ceil_div(width, 4) * 4 + 1 - width) * pixel);
    }
  }

  void borrow_margins(const Ring& ring, Block block) const {
    const Index pane = block.plane, band = pane % bands_, pixel = ring.channels * sizeof(float);
    for (Index y = most<Index>(block.top - 1, 0); y <= least(block.bottom, ring.height - 1); ++y) {
      if (band > 0) std::memcpy(ring.at(pane, y, -1), ring.at(pane - 1, y, ring.span - 1), pixel);
      if (band + 1 < bands_) std::memcpy(ring.at(pane, y, ring.span), ring.at(pane + 1, y), pixel);
    }
  }

  // Two rows of two pairs of floats become two columns.
  PD_INLINE static void transpose(const float* from, Index from_stride, float* to,
                                  Index to_stride) {
    typedef double Pairs __attribute__((vector_size(16), aligned(sizeof(float)), may_alias));
    const Pairs first = *reinterpret_cast<const Pairs*>(from);
    const Pairs second = *reinterpret_cast<const Pairs*>(from + from_stride);
    *reinterpret_cast<Pairs*>(to) = Pairs{first[0], second[0]};
    *reinterpret_cast<Pairs*>(to + to_stride) = Pairs{first[1], second[1]};
  }

  // A 2x2 pixel shuffle between planes and a ring: from the planes, if they are const.
  template <class Float>
  void shuffle(Float* image, Index planes, const Ring& ring, Block block) const {
    constexpr Index kPlanes = 4;  // at once: they share the ring's cache lines
    const Index channels = ring.channels, frame = block.plane / bands_, width = frames_.width;
    const Index pixels = frames_.pixels();
    image += frame * planes * pixels + block.plane % bands_ * 2 * ring.span;
    for (Index y = block.top; y < block.bottom; ++y) {
      float* row = ring.at(block.plane, y);
      for (Index first = 0; first < planes; first += kPlanes) {
        for (Index left = 0; left < block.right; left += 8) {
          for (Index plane = first; plane < least(first + kPlanes, planes); ++plane) {
            Float* line = image + plane * pixels + 2 * y * width;
            for (Index dy : {2, 3}) __builtin_prefetch(line + dy * width + 2 * left, 0, 2);
            for (Index x = left; x < least(left + 8, block.right); x += 2) {
              float* pixel = row + x * channels + 4 * plane;
              if constexpr (std::is_const_v<Float>) {
                transpose(line + 2 * x, width, pixel, channels);
              } else {
                transpose(pixel, channels, line + 2 * x, width);
              }
            }
          }
        }
      }
    }
  }

  void convolve(Winograd& winograd, const float* bias, const Ring& source, const Ring& target,
                Block block) const {
    for (Index y = block.top; y < block.bottom; y += 4) {
      const float* from[6];
      float* to[4];
      for (int i = 0; i < 6; ++i) {
        const bool inside = y + i >= 1 && y + i <= source.height;
        from[i] = inside ? source.at(block.plane, y + i - 1, -1) : zeros_;
      }
      for (int i = 0; i < 4; ++i) to[i] = target.at(block.plane, y + i);
      for (Index x = 0; x < block.right; x += 4) {
        Tile& tile = winograd.next();
        for (int i = 0; i < 6; ++i) tile.source[i] = from[i] + x * source.channels;
        for (int i = 0; i < 4; ++i) {
          tile.target[i] = y + i < block.bottom ? to[i] + x * target.channels : nullptr;
        }
        tile.bias = bias;
        tile.columns = block.right - x;
        winograd.add();
      }
    }
  }

  void on_matrix_unit(Index l, const float* bias, const Ring& source, const Ring& target,
                      Block block, float* scratch) const {
#ifdef PD_AMX
    const Index pane = block.plane, margin = layers_[l].kind == Layer::kConvolve;
    const Index known = columns(source, pane) + margin * (pane % bands_ + 1 < bands_ ? 2 : 1);
    Amx(layers_[l], bias, layers_[l - 1].finish == Layer::kRectify, scratch)
        .convolve(
            [&](Index y) {
              return y >= 0 && y < source.height ? source.at(pane, y, -margin) : nullptr;
            },
            known, [&](Index y) { return target.at(pane, y); }, block.top, block.bottom,
            block.right);
#endif
  }

  template <class T>
  static void change_level(const Layer& layer, const Ring& source, const Ring& target, Block block,
                           float* scratch) {
    const auto row = [&](const Ring& ring, Index y) { return ring.at(block.plane, y); };
    if (layer.kind == Layer::kDown) {
      for (Index y = block.top; y < block.bottom; ++y) {
        resample<T, 2, 1>(layer, {{row(source, 2 * y), row(source, 2 * y + 1)}, 2 * layer.inputs},
                          {{row(target, y)}, layer.outputs}, block.right, scratch);
      }
    } else {
      for (Index y = block.top; y < block.bottom; y += 2) {
        resample<T, 1, 2>(layer, {{row(source, y / 2)}, layer.inputs},
                          {{row(target, y), row(target, y + 1)}, 2 * layer.outputs},
                          block.right / 2, scratch);
      }
    }
  }

  const Device& device_;
  const Shape frames_;
  const Layer* layers_;
  const Index count_;
  std::vector<Ring> rings_;
  std::vector<Step> steps_;
  Index group_, bands_, strip_, widest_ = 0;
  const float *input_, *frame_bias_;
  float *output_, *zeros_, *scratch_;
};

}  // namespace pydenoise::PD_TARGET
