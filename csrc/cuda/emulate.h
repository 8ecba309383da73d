// launch.cuh as host loops, so that tests run the GPU's index mapping and maths without a GPU.
#pragma once

#include "cuda/pixel.h"

namespace pydenoise::PD_TARGET {

struct Launcher {
  void* stream;

  // Backwards, to catch a kernel that relies on the order of its threads.
  template <class Work>
  void run(Index blocks, Work work) const {
    for (Index i = blocks * kThreads - 1; i >= 0; --i) work(i / kThreads, i % kThreads);
  }

  template <class Work, class Finish>
  void reduce(Index blocks, Work work, Finish finish) const {
    for (Index block = blocks - 1; block >= 0; --block) {
      decltype(work(0, 0)) total{};
      for (int thread = kThreads - 1; thread >= 0; --thread) total = total + work(block, thread);
      finish(block, total);
    }
  }

  template <class T>
  T read(const T* value) const {
    return *value;
  }
};

}  // namespace pydenoise::PD_TARGET
