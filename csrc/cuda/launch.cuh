// Launches on the caller's stream. Sums use CUB and no atomics, so they are deterministic.
#pragma once

#include <cub/block/block_reduce.cuh>
#include <stdexcept>

#include "cuda/pixel.h"

namespace pydenoise::PD_TARGET {

template <class Work>
__global__ void __launch_bounds__(kThreads) run_threads(Work work) {
  work(blockIdx.x, threadIdx.x);
}

template <class Work, class Finish>
__global__ void __launch_bounds__(kThreads) reduce_threads(Work work, Finish finish) {
  auto mine = work(blockIdx.x, threadIdx.x);
  using Reduce = cub::BlockReduce<decltype(mine), kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  const auto total = Reduce(storage).Sum(mine);
  if (threadIdx.x == 0) finish(blockIdx.x, total);
}

struct Launcher {
  void* stream;

  template <class Work>
  void run(Index blocks, Work work) const {
    run_threads<<<blocks, kThreads, 0, cudaStream_t(stream)>>>(work);
    check(cudaGetLastError());
  }

  template <class Work, class Finish>
  void reduce(Index blocks, Work work, Finish finish) const {
    reduce_threads<<<blocks, kThreads, 0, cudaStream_t(stream)>>>(work, finish);
    check(cudaGetLastError());
  }

  template <class T>
  T read(const T* value) const {
    T copy;
    check(cudaMemcpyAsync(&copy, value, sizeof(T), cudaMemcpyDeviceToHost, cudaStream_t(stream)));
    check(cudaStreamSynchronize(cudaStream_t(stream)));
    return copy;
  }

  static void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
  }
};

}  // namespace pydenoise::PD_TARGET
