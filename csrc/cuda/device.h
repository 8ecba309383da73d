// The CUDA back end, with the interface of Device in cpu/device.h.
#pragma once

#include <limits>
#include <stdexcept>
#include <vector>

#ifdef __CUDACC__
#include "cuda/launch.cuh"
#else
#include "cuda/emulate.h"
#endif

namespace pydenoise::PD_TARGET {

// `writes` makes no difference here, but nvcc needs it to have a name.
class Device : public Launcher {
 public:
  template <class T, Writes writes = kElsewhere, class Kernel>
  void each(Shape shape, Kernel kernel) const {
    const Blocks blocks = cut(shape);
    if (blocks.count() == 0) return;
    run(blocks.count(), PD_LAMBDA(Index i, int thread) { visit<T, 0>(blocks, i, thread, kernel); });
  }

  template <class T, class Kernel>
  void each_in_turn(Shape shape, const std::vector<Kernel>& kernels) const {
    for (const Kernel& kernel : kernels) each<T>(shape, kernel);
  }

  template <class T, int N, Writes writes = kElsewhere, class Kernel, class Finish>
  void sum(Shape shape, double* memory, Kernel kernel, Finish finish) const {
    const Blocks blocks = cut(shape);
    auto* partials = reinterpret_cast<Array<double, N>*>(memory);
    if (blocks.count() > 0) {
      reduce(
          blocks.count(),
          PD_LAMBDA(Index i, int thread) { return visit<T, N>(blocks, i, thread, kernel); },
          PD_LAMBDA(Index i, const Array<double, N>& total) { partials[i] = total; });
    }
    if (shape.planes == 0) return;
    reduce(
        shape.planes,
        PD_LAMBDA(Index plane, int thread) { return collect(blocks, plane, thread, partials); },
        finish);
  }

  template <class Task>
  void scalars(Index count, Task task) const {
    if (count == 0) return;
    run(
        ceil_div(count, kThreads), PD_LAMBDA(Index block, int thread) {
          if (block * kThreads + thread < count) task(block * kThreads + thread);
        });
  }

 private:
  // Offsets are 64-bit. Only a side, and the number of blocks, must fit an int.
  static Blocks cut(Shape shape) {
    const Blocks blocks(shape);
    if (most(blocks.count(), most(shape.height, shape.width)) >
        std::numeric_limits<int>::max() - 8) {
      throw std::invalid_argument("the CUDA kernels take sides of up to 2^31 elements");
    }
    return blocks;
  }
};

}  // namespace pydenoise::PD_TARGET
