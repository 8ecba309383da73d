// Mean-field inference in a deep Boltzmann machine (equations 8 to 10), with the weights as they
// lie in memory: packing them would cost more than a small batch does.
#pragma once

#include <atomic>
#include <vector>

#include "cpu/device.h"
#include "cpu/matmul.h"
#include "kernels/logistic.h"

namespace pydenoise::PD_TARGET {

template <class T>
struct Machine {
  const BoltzmannLayer<T>* layers;
  Index depth, sweeps;
  T tolerance;

  Index units(Index l) const { return layers[l].above; }

  // The first pass goes up alone, so a layer's input is doubled to stand in for the one above.
  T first_gain(Index l) const { return l + 1 < depth ? 2 : 1; }
};

// A few vectors' worth of samples, one in each lane, swept to the end while they are in cache.
template <class T, int kVectors>
class SampleBlock {
 public:
  static constexpr Index kSamples = kVectors * kLanes<T>;

  SampleBlock(Machine<T> machine, Arena& arena) : machine_(machine) {
    Index widest = 0;
    visible_ = arena.take<T>(machine.layers[0].below * kSamples);
    fixed_ = arena.take<T>(machine.units(0) * kSamples);
    for (Index l = 0; l < machine.depth; ++l) {
      means_.push_back(arena.take<T>(machine.units(l) * kSamples));
      widest = most(widest, machine.units(l));
    }
    input_ = arena.take<T>(widest * kSamples);
  }

  __attribute__((flatten)) void infer(const T* visible, Index first, Index count) const {
    const Index pixels = machine_.layers[0].below;
    for (Index s = 0; s < kSamples; ++s) {
      const T* sample = visible + (first + least(s, count - 1)) * pixels;
      for (Index i = 0; i < pixels; ++i) visible_[i * kSamples + s] = sample[i];
    }
    from_below(0, visible_, fixed_);
    for (Index sweep = 0; sweep <= machine_.sweeps; ++sweep) {
      Vec<T> change{};
      for (Index l = 0; l < machine_.depth; ++l) change = most(change, update(l, sweep == 0));
      if (sweep > 0 && !any_above(change, machine_.tolerance)) break;
    }
    for (Index l = 0; l < machine_.depth; ++l) {
      for (Index s = 0; s < count; ++s) {
        T* sample = machine_.layers[l].means + (first + s) * machine_.units(l);
        for (Index i = 0; i < machine_.units(l); ++i) sample[i] = means_[l][i * kSamples + s];
      }
    }
  }

 private:
  static constexpr int kRows = kRegisters / 4;

  // Goes down the weights a few rows at a time, fetching the next rows meanwhile.
  void from_below(Index l, const T* below, T* input) const {
    constexpr Index kDepth = 48;
    const BoltzmannLayer<T>& layer = machine_.layers[l];
    for (Index k = 0; k < layer.below; k += kDepth) {
      const Index depth = least(kDepth, layer.below - k);
      const T* weights = layer.weights + k * layer.above;
      Ahead ahead(weights + depth * layer.above,
                  least(kDepth, layer.below - k - depth) * layer.above);
      multiply_panel<kRows, kVectors>(Matrix<const T>{weights, 1, layer.above},
                                      {below + k * kSamples, kSamples}, {input, kSamples},
                                      layer.above, depth, k > 0, ahead);
    }
  }

  Vec<T> update(Index l, bool first) const {
    const Index units = machine_.units(l);
    const T gain = first ? machine_.first_gain(l) : 1;
    if (l > 0) from_below(l, means_[l - 1], input_);
    Vec<T> change{};
    for (Index top = 0; top < units; top += kRows) {
      const Index rows = least<Index>(kRows, units - top);
      T above[kRows * kSamples] = {};
      if (!first && l + 1 < machine_.depth) {
        const Index width = machine_.units(l + 1);
        const T* weights = machine_.layers[l + 1].weights + top * width;
        Ahead ahead(weights + rows * width, least(rows, units - top - rows) * width);
        multiply_panel<kRows, kVectors>(Matrix<const T>{weights, width}, {means_[l + 1], kSamples},
                                        {above, kSamples}, rows, width, false, ahead);
      }
      for (Index i = 0; i < rows * kSamples; i += kLanes<T>) {
        const Index place = top * kSamples + i;
        const T bias = machine_.layers[l].biases[place / kSamples];
        const Vec<T> below = load((l == 0 ? fixed_ : input_) + place);
        const Vec<T> mean = sigmoid<T>(gain * below + load(above + i) + bias);
        if (!first) change = most(change, magnitude(mean - load(means_[l] + place)));
        store(means_[l] + place, mean);
      }
    }
    return change;
  }

  Machine<T> machine_;
  T *visible_, *fixed_, *input_;
  std::vector<T*> means_;
};

// One sample, whose cost is reading the weights. Threads share each matrix by rows, and a row is
// read once a sweep: it gives its unit the input from above, then carries the new mean upwards.
template <class T>
class OneSample {
 public:
  OneSample(const Device& device, Machine<T> machine, Arena& arena)
      : device_(device), machine_(machine) {
    Index most_shares = 0;
    for (Index l = 0; l < machine.depth; ++l) {
      inputs_.push_back(arena.take<T>(padded(machine.units(l))));
      most_shares = most(most_shares, chunks(machine.layers[l].below) * padded(machine.units(l)));
    }
    shares_ = arena.take<T>(most_shares);
  }

  void infer(const T* visible, Index sample) const {
    auto means = [&](Index l) { return machine_.layers[l].means + sample * machine_.units(l); };
    const T* pixels = visible + sample * machine_.layers[0].below;
    send_up(0, [&](Index top, Index) { return pixels + top; });
    for (Index sweep = 0; sweep <= machine_.sweeps; ++sweep) {
      std::atomic<bool> moved{sweep == 0};
      for (Index l = 0; l < machine_.depth; ++l) {
        const bool top_layer = l + 1 == machine_.depth;
        auto update = [&](Index top, Index rows) {
          const T* above = sweep == 0 || top_layer ? nullptr : means(l + 1);
          const T gain = sweep == 0 ? machine_.first_gain(l) : 1;
          if (update_units(l, top, rows, gain, above, means(l) + top) && !moved) moved = true;
          return means(l) + top;
        };
        if (!top_layer) send_up(l + 1, update);
        for (Index top = 0; top_layer && top < machine_.units(l); top += kRows) {
          update(top, least(kRows, machine_.units(l) - top));
        }
      }
      if (!moved) break;
    }
  }

 private:
  static constexpr Index kRows = kLanes<T>, kChunk = 128;

  static Index padded(Index units) { return ceil_div(units, kLanes<T>) * kLanes<T>; }
  static Index chunks(Index rows) { return ceil_div(rows, kChunk); }

  // Layer l's input from the values that source(first row, rows) gives. Chunks are fixed, so the
  // sum does not depend on the threads.
  template <class Source>
  void send_up(Index l, Source source) const {
    const BoltzmannLayer<T>& layer = machine_.layers[l];
    const Index width = layer.above, pitch = padded(width);
    device_.parallel(chunks(layer.below), 1, [&](Index chunk) {
      T* share = shares_ + chunk * pitch;
      std::memset(share, 0, pitch * sizeof(T));
      const Index end = least((chunk + 1) * kChunk, layer.below);
      for (Index top = chunk * kChunk; top < end; top += kRows) {
        const Index rows = least(kRows, end - top);
        const T *values = source(top, rows), *weights = layer.weights + top * width;
        if (rows == kRows) add_rows<kRows>(values, weights, width, share);
        for (Index i = 0; rows < kRows && i < rows; ++i) {
          add_rows<1>(values + i, weights + i * width, width, share);
        }
      }
    });
    for (Index j = 0; j < pitch; j += kLanes<T>) {
      Vec<T> total{};
      for (Index c = 0; c < chunks(layer.below); ++c) total += load(shares_ + c * pitch + j);
      store(inputs_[l] + j, total);
    }
  }

  template <Index rows>
  static PD_INLINE void add_rows(const T* values, const T* weights, Index width, T* sums) {
    Vec<T> factors[rows];
    PD_UNROLL for (Index i = 0; i < rows; ++i) factors[i] = splat(values[i]);
    Index j = 0;
    for (; j + kLanes<T> <= width; j += kLanes<T>) {
      Vec<T> total = load(sums + j);
      PD_UNROLL for (Index i = 0; i < rows; ++i) total +=
          factors[i] * load(weights + i * width + j);
      store(sums + j, total);
    }
    for (Index i = 0; i < rows && j < width; ++i) {
      store(sums + j, load(sums + j) + factors[i] * load_first(weights + i * width + j, width - j));
    }
  }

  bool update_units(Index l, Index top, Index rows, T gain, const T* above, T* means) const {
    Vec<T> input =
        gain * load(inputs_[l] + top) + load_first(machine_.layers[l].biases + top, rows);
    if (above) {
      const Index width = machine_.units(l + 1);
      const T* weights = machine_.layers[l + 1].weights + top * width;
      Vec<T> sums[kRows] = {};
      for (Index j = 0; j < width; j += kLanes<T>) {
        const Vec<T> values = load_first(above + j, width - j);
        PD_UNROLL for (Index i = 0; i < kRows; ++i) {
          sums[i] += values * load_first(weights + least(i, rows - 1) * width + j, width - j);
        }
      }
      PD_UNROLL for (Index i = 0; i < kRows; ++i) input[i] += sum_lanes(sums[i]);
    }
    const Vec<T> old = load_first(means, rows);
    store_first(means, rows, sigmoid<T>(input));
    return any_above(magnitude(load_first(means, rows) - old), machine_.tolerance);
  }

  const Device& device_;
  Machine<T> machine_;
  std::vector<T*> inputs_;
  T* shares_;
};

template <class T, int kVectors>
Index infer_blocks(const Device& device, Machine<T> machine, const T* visible, Index samples,
                   void* scratch) {
  using Lanes = SampleBlock<T, kVectors>;
  const Index blocks = ceil_div(samples, Lanes::kSamples);
  const Index tasks = least<Index>(device.threads(), blocks);
  Arena arena(scratch);
  std::vector<Lanes> workers;
  for (Index task = 0; task < tasks; ++task) workers.emplace_back(machine, arena);
  if (!scratch) return arena.used();

  device.parallel(tasks, 1, [&](Index task) {
    for (Index first = task * Lanes::kSamples; first < samples; first += tasks * Lanes::kSamples) {
      workers[task].infer(visible, first, least(Lanes::kSamples, samples - first));
    }
  });
  return 0;
}

template <class T>
Index mean_field(const Device& device, Machine<T> machine, const T* visible, Index samples,
                 void* scratch) {
  const Index vectors_each = ceil_div(samples, device.threads() * kLanes<T>);
  if (vectors_each > 8) return infer_blocks<T, 3>(device, machine, visible, samples, scratch);
  if (vectors_each > 1) return infer_blocks<T, 2>(device, machine, visible, samples, scratch);
  if (samples > 6) return infer_blocks<T, 1>(device, machine, visible, samples, scratch);
  Arena arena(scratch);
  const OneSample<T> worker(device, machine, arena);
  for (Index s = 0; scratch && s < samples; ++s) worker.infer(visible, s);
  return arena.used();
}

}  // namespace pydenoise::PD_TARGET
