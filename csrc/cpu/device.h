// The CPU back end: a kernel sees a vector of neighbouring pixels, and threads share the blocks.
#pragma once

#include <atomic>
#include <thread>
#include <vector>

#include "cpu/simd.h"

// GCC leaves independent chains of arithmetic in the order written, which is too long for the
// processor to overlap. This is not a build option, because it slows the matrix products.
#ifdef __clang__
#define PD_INTERLEAVE
#else
#define PD_INTERLEAVE __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

namespace pydenoise::PD_TARGET {

// Where a kernel is: pixels x, x + 1, ... of row y of one plane.
template <class T>
struct At {
  static constexpr int kCount = kLanes<T>;
  static constexpr int kReach = 4;  // the largest |dx| that a kernel may load
  using Int = typename Simd<T>::Int;
  Index plane, y, x, height, width;
  bool interior;  // a constant once inlined, so that the main loop has no border checks

  // The same place in another plane.
  PD_INLINE At in(Index other) const { return {other, y, x, height, width, interior}; }

  template <Border border = Border::replicate>
  PD_INLINE Vec<T> get(const T* image, int dy = 0, int dx = 0) const {
    const Index row = dy == 0 ? y : fold<border>(y + dy, height - 1);
    return get_row<border>(image + (plane * height + row) * width, dx);
  }

  template <Border border = Border::replicate>
  PD_INLINE Vec<T> get_row(const T* row, int dx = 0) const {
    if (interior || (x + dx >= 0 && x + dx + kCount <= width)) return load(row + x + dx);
    return gather<border>(row, width, x + dx, lane_numbers<T>());
  }

  // row[x + offset] of a longer row, or NaN past its end.
  PD_INLINE Vec<T> get_further(const T* row, Index length, Index offset) const {
    const Index left = length - x - offset;
    if (__builtin_expect(left >= kCount, true)) return load(row + x + offset);
    return lane_numbers<T>() < Int(left) ? load_first(row + x + offset, left) : splat(T(NAN));
  }

  // row[2 x + dx] of a row that is twice as long, or 0 past its end.
  PD_INLINE Vec<T> get_finer(const T* row, Index length, int dx) const {
    const Index left = interior ? 2 * kCount : length - 2 * x;
    return permute(load_first(row + 2 * x, left), load_first(row + 2 * x + kCount, left - kCount),
                   2 * lane_numbers<T>() + dx);
  }

  // row[(x + dx) >> shift] of a shorter row, with its ends replicated.
  PD_INLINE Vec<T> get_coarser(const T* row, Index length, int shift, int dx = 0) const {
    const Index first = (x + dx) >> shift;
    const Ints<T> steps = (lane_numbers<T>() + Int((x + dx) & ((1 << shift) - 1))) >> shift;
    if (first < 0 || first + kCount > length) {
      return gather<Border::replicate>(row, length, first, steps);
    }
    const Vec<T> window = load(row + first);
    return permute(window, window, steps);
  }

  PD_INLINE void put(T* image, Vec<T> value) const {
    T* to = image + (plane * height + y) * width + x;
    store_first(to, interior ? kCount : width - x, value);
  }

  // x modulo a power of two.
  PD_INLINE Vec<T> phase(int period) const {
    return __builtin_convertvector((lane_numbers<T>() + Int(x % period)) & (period - 1), Vec<T>);
  }

  // The value where column x + dx exists, and 0 elsewhere.
  PD_INLINE Vec<T> if_inside(Vec<T> value, int dx = 0) const {
    if (interior) return value;
    const Ints<T> lanes = lane_numbers<T>() + dx;
    const Int low = -least<Index>(x, kReach), high = least<Index>(width - x, 2 * kCount + kReach);
    return ((lanes >= low) & (lanes < high)) ? value : Vec<T>{};
  }

 private:
  // row[first + steps] with the border folded in: one load inside the row, and one permutation.
  template <Border border>
  static PD_INLINE Vec<T> gather(const T* row, Index length, Index first, Ints<T> steps) {
    if constexpr (kCount < kReach * 2) {
      Vec<T> values;
      for (int i = 0; i < kCount; ++i) values[i] = row[fold<border>(first + steps[i], length - 1)];
      return values;
    } else {
      const Index start = most<Index>(least(first, length - kCount), 0);
      const Ints<T> last = Ints<T>{} + Int(least<Index>(length - 1 - start, 4 * kCount));
      const Ints<T> from = fold<border>(steps + Int(first - start), last);
      const Vec<T> window = load_first(row + start, length - start);
      return permute(window, window, from);
    }
  }
};

class Device {
 public:
  explicit Device(Threads threads) : threads_(threads) {}

  int threads() const { return threads_.count; }

  // Calls task(i) for i in [0, count), giving no thread fewer than `grain`.
  template <class Task>
  void parallel(Index count, Index grain, Task task) const {
    auto range = [](Index begin, Index end, void* context) {
      for (Index i = begin; i < end; ++i) (*static_cast<Task*>(context))(i);
    };
    if (threads_.count < 2 || count <= grain) return range(0, count, &task);
    threads_.parallel_for(0, count, grain, range, &task);
  }

  // Calls task(step, share, worker) for each share of each step, and one step after another.
  // Workers keep to their own share, but take over from one that is kept from its core: a barrier
  // at every step would make a busy machine ten times slower.
  template <class Task>
  void in_steps(Index steps, Index shares, Task task) const {
    struct alignas(64) Counter {
      std::atomic<Index> value{0};
    };
    std::vector<Counter> started(shares);
    Counter finished;
    parallel(shares, 1, [&](Index worker) {
      for (Index step = 0; step < steps; ++step) {
        for (Index spins = 0; finished.value < step * shares; ++spins) {
          if (spins > 20000) std::this_thread::yield();
        }
        for (Index i = 0; i < shares; ++i) {
          const Index share = (worker + i) % shares;
          std::atomic<Index>& next = started[share].value;
          if (Index free = step; next != step || !next.compare_exchange_strong(free, step + 1))
            continue;
          task(step, share, worker);
          ++finished.value;
        }
      }
    });
  }

  // Calls kernel(at) on every pixel.
  template <class T, Writes writes = kElsewhere, class Kernel>
  void each(Shape shape, Kernel kernel) const {
    const Blocks blocks(shape);
    parallel(blocks.count(), grain(blocks),
             [&](Index i) { visit<T, 0, writes>(blocks[i], shape, kernel); });
  }

  // As `each` for one kernel after another. Each may read what the one before it wrote, up to one
  // row away, and may overwrite only what the one before that wrote. A band of rows takes several
  // turns while it is in the cache, a row narrower each time; then the seams between bands catch
  // up.
  template <class T, class Kernel>
  void each_in_turn(Shape shape, const std::vector<Kernel>& kernels) const {
    constexpr Index kTurns = 12, kRows = 32;
    const Index count = kernels.size(), bands = ceil_div(shape.height, kRows);
    const Index fewest = PD_BLOCK_PIXELS(shape) / (kRows * shape.width) + 1;
    for (Index first = 0; first < count; first += kTurns) {
      for (const bool seams : {false, true}) {
        parallel(shape.planes * bands, fewest, [&](Index i) {
          const Index top = i % bands * kRows, end = shape.height;
          for (Index turn = 0; turn < least(kTurns, count - first); ++turn) {
            const Index inner_top = top > 0 ? least(top + turn, end) : 0;
            const Index inner_bottom = top + kRows < end ? top + kRows - turn : end;
            const Block block{i / bands, seams ? most<Index>(top - turn, 0) : inner_top,
                              seams ? inner_top : inner_bottom, 0, shape.width};
            visit<T, 0, kElsewhere>(block, shape, kernels[first + turn]);
          }
        });
      }
    }
  }

  // Adds up the N values of kernel(at) over each plane, then calls finish(plane, totals).
  // `partials` holds N doubles for each block.
  template <class T, int N, Writes writes = kElsewhere, class Kernel, class Finish>
  void sum(Shape shape, double* partials, Kernel kernel, Finish finish) const {
    const Blocks blocks(shape);
    parallel(blocks.count(), grain(blocks),
             [&](Index i) { visit<T, N, writes>(blocks[i], shape, kernel, partials + i * N); });
    for (Index plane = 0; plane < shape.planes; ++plane) {
      Array<double, N> totals{};
      for (Index i = plane * blocks.per_plane; i < (plane + 1) * blocks.per_plane; ++i) {
        for (int k = 0; k < N; ++k) totals[k] += partials[i * N + k];
      }
      finish(plane, totals);
    }
  }

  // Calls task(i) for a few scalars that live in the device's memory.
  template <class Task>
  void scalars(Index count, Task task) const {
    for (Index i = 0; i < count; ++i) task(i);
  }

  template <class T>
  T read(const T* value) const {
    return *value;
  }

 private:
  static Index grain(const Blocks& blocks) {
    return blocks.per_plane > 1 ? 1 : blocks.pixels / (blocks.shape.pixels() + 1) + 1;
  }

  // The kernel is copied, so that the compiler knows that no store changes what it captured.
  template <class T, int N, Writes writes, class Kernel>
  PD_INTERLEAVE __attribute__((flatten)) static void visit(Block block, Shape shape,
                                                           const Kernel kernel,
                                                           double* sums = nullptr) {
    Array<Vec<T>, N + 1> totals{};
    auto call = [&](Index y, Index x, bool interior) {
      const At<T> at{block.plane, y, x, shape.height, shape.width, interior};
      if constexpr (N == 0) {
        kernel(at);
      } else {
        const auto terms = kernel(at);
#pragma GCC unroll 32
        for (int k = 0; k < N; ++k) totals[k] += at.if_inside(terms[k]);
      }
    };
    const Index stop = least(block.right, shape.width - kLanes<T> - At<T>::kReach + 1);
    // A load that straddles a recent store stalls, so in place a row takes every other vector.
    constexpr int turns = writes == kInPlace ? 2 : 1, step = turns * kLanes<T>;
    for (Index y = block.top; y < block.bottom; ++y) {
      for (int turn = 0; turn < turns; ++turn) {
        for (Index x = block.left + turn * kLanes<T>; x < block.right; x += step) {
          if (x >= At<T>::kReach) {
            for (; x < stop; x += step) call(y, x, true);
          }
          if (x < block.right) call(y, x, false);
        }
      }
    }
    for (int k = 0; k < N; ++k) sums[k] = sum_lanes(totals[k]);
  }

  Threads threads_;
};

}  // namespace pydenoise::PD_TARGET
