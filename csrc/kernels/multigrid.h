// A symmetric multigrid V-cycle over 2x2 cells: the Poisson solver's preconditioner.
#pragma once

#include <utility>
#include <vector>

#include "kernels/stencil.h"

namespace pydenoise::PD_TARGET {

// Whether the weight is below `threshold` anywhere.
template <class T>
bool any_below(const Device& device, Shape shape, const T* a, T threshold, double* partials,
               int* flag) {
  device.scalars(1, PD_LAMBDA(Index) { *flag = 0; });
  device.sum<T, 1>(
      shape, partials,
      PD_LAMBDA(At<T> at) { return Array<Vec<T>, 1>{most(threshold - at.get(a), Vec<T>{})}; },
      PD_LAMBDA(Index, const Array<double, 1>& shortfall) {
        if (shortfall[0] > 0) *flag = 1;
      });
  return device.read(flag);
}

template <class T>
class Multigrid {
 public:
  Multigrid(const Device& device, Stencil<T> fine, Arena& arena) : device_(device) {
    levels_.push_back({fine, nullptr, nullptr, nullptr});
    Index blocks = 0;
    for (Shape shape = fine.shape; shape.pixels() > 1;) {
      blocks = most(blocks, Blocks(shape).count());
      // A line's cells grow longer but no wider, so they conduct half as well.
      if (shape.height == 1 || shape.width == 1) fine.lambda /= 2;
      shape = halved(shape);
      T *a = arena.take<T>(shape.size()), *rhs = arena.take<T>(shape.size());
      levels_.push_back({{shape, a, fine.lambda}, a, rhs, arena.take<T>(shape.size())});
    }
    residual_ = arena.take<T>(fine.shape.size());
    partials_ = arena.take<double>(blocks);
  }

  // Coarsens until the weights outweigh the Laplacian, where relaxation alone is enough.
  void prepare(int* flag) {
    if (std::exchange(prepared_, true)) return;
    for (std::size_t l = 0; l + 1 < levels_.size(); ++l) {
      const Stencil<T> fine = levels_[l].stencil;
      if (!any_below(device_, fine.shape, fine.a, fine.lambda / 3, partials_, flag)) {
        return levels_.resize(l + 1);
      }
      sum_cells(device_, fine.shape, fine.a, T(1), levels_[l + 1].a);
    }
  }

  // All of a cycle but its first and last red sweeps, which the caller fuses with other work.
  void inner_cycle(const T* rhs, T* v, std::size_t l = 0) const {
    const Stencil<T> fine = levels_[l].stencil;
    relax(device_, fine, kBlack, rhs, v);
    if (l + 1 == levels_.size()) return;

    const Stencil<T> coarse = levels_[l + 1].stencil;
    T *residual = residual_, *coarse_rhs = levels_[l + 1].rhs, *correction = levels_[l + 1].v;
    device_.each<T>(
        fine.shape, PD_LAMBDA(At<T> at) { at.put(residual, at.get(rhs) - fine.apply(at, v)); });
    device_.each<T>(
        coarse.shape, PD_LAMBDA(At<T> at) {
          const Vec<T> sum = cell_sum(at, fine.shape, residual);
          at.put(coarse_rhs, sum);
          at.put(correction, coarse.step(at, kRed, sum));
        });
    inner_cycle(coarse_rhs, correction, l + 1);
    relax(device_, coarse, kRed, coarse_rhs, correction);
    device_.each<T>(
        fine.shape, PD_LAMBDA(At<T> at) {
          const T* row =
              correction + (at.plane * coarse.shape.height + at.y / 2) * coarse.shape.width;
          at.put(v, at.get(v) + at.get_coarser(row, coarse.shape.width, 1));
        });
    relax(device_, fine, kBlack, rhs, v);
  }

 private:
  struct Level {
    Stencil<T> stencil;
    T *a, *rhs, *v;
  };

  const Device& device_;
  std::vector<Level> levels_;
  T* residual_;
  double* partials_;
  bool prepared_ = false;
};

}  // namespace pydenoise::PD_TARGET
