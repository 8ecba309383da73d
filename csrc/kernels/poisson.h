// The weighted Poisson solve (equation 11): relaxation where that is quicker, and conjugate
// gradients, preconditioned by multigrid, for whatever it leaves.
#pragma once

#include <cmath>

#include "kernels/chessboard.h"
#include "kernels/multigrid.h"

namespace pydenoise::PD_TARGET {

// One plane's scalars. Residuals are divided by `unit`, so that their squares stay in range.
struct Progress {
  double unit, mean_weight, rhs_norm, rho, relative, best;
  double alpha, beta;
  bool active;
};

template <class T>
class Poisson {
 public:
  Poisson(const Device& device, Stencil<T> stencil, Arena& arena)
      : device_(device), stencil_(stencil), multigrid_(device, stencil, arena) {
    const Index size = 2 * Chessboard<T>::packed(stencil.shape).size();
    for (T** vector : {&r_, &z_, &p_, &q_}) *vector = arena.take<T>(size);
    progress_ = arena.take<Progress>(stencil.shape.planes);
    partials_ = arena.take<double>(2 * Blocks(stencil.shape).count());
    flag_ = arena.take<int>(1);
  }

  // Improves v, and returns the iterations taken. Rounding makes the running residual drift, so
  // the true one has the last word, and the iteration restarts from it for as long as that helps.
  Index solve(const T* rhs, T* v, double tolerance, Index max_iterations, T* relative) {
    measure(rhs, v);
    Index taken = 0;
    while (restart(rhs, v, tolerance, relative) && taken < max_iterations) {
      if (taken == 0 && tolerance > 0 && relax(v, tolerance)) {
        ++taken;
        continue;
      }
      multigrid_.prepare(flag_);
      for (bool first = true, more = true; more && taken < max_iterations; first = false, ++taken) {
        more = iterate(v, first, 0.9 * tolerance);
      }
    }
    return taken;
  }

  void measure(const T* rhs, T* v) const {
    Progress* progress = progress_;
    const double pixels = stencil_.shape.pixels();
    const T* a = stencil_.a;
    int* flag = flag_;
    device_.scalars(1, PD_LAMBDA(Index) { *flag = 0; });
    device_.sum<T, 2>(
        stencil_.shape, partials_,
        PD_LAMBDA(At<T> at) {
          const Vec<T> weight = at.get(a);
          return Array<Vec<T>, 2>{magnitude(at.get(rhs)), weight >= 0 ? weight : splat(T(NAN))};
        },
        PD_LAMBDA(Index plane, const Array<double, 2>& totals) {
          const double unit = totals[0] == 0 ? 0 : most(1e-30, totals[0] / pixels);
          progress[plane] = {unit, totals[1] / pixels, 0, 0, 0, HUGE_VAL};
          if (unit == 0) *flag = 1;
        });
    if (!device_.read(flag)) return;
    device_.each<T>(
        stencil_.shape, PD_LAMBDA(At<T> at) {
          if (progress[at.plane].unit == 0) at.put(v, Vec<T>{});
        });
  }

  // Returns whether any plane should go on.
  bool restart(const T* rhs, const T* v, double tolerance, T* relative) const {
    const Stencil<T> stencil = stencil_;
    Progress* progress = progress_;
    T* r = r_;
    int* flag = flag_;
    device_.scalars(1, PD_LAMBDA(Index) { *flag = 0; });
    device_.sum<T, 2>(
        stencil.shape, partials_,
        PD_LAMBDA(At<T> at) {
          const T scale = 1 / most(T(progress[at.plane].unit), T(1e-30));
          const Vec<T> given = at.get(rhs), residual = (given - stencil.apply(at, v)) * scale;
          at.put(r, residual);
          return Array<Vec<T>, 2>{residual * residual, (given * scale) * (given * scale)};
        },
        PD_LAMBDA(Index plane, const Array<double, 2>& squares) {
          Progress& mine = progress[plane];
          mine.rhs_norm = most(1e-300, ::sqrt(squares[1]));
          mine.relative = mine.mean_weight >= 0 ? ::sqrt(squares[0]) / mine.rhs_norm : NAN;
          mine.active = mine.relative > tolerance && mine.relative < 0.9 * mine.best;
          mine.best = least(mine.relative, mine.best);
          if (relative) relative[plane] = mine.relative;
          if (mine.active) *flag = 1;
        });
    return device_.read(flag);
  }

  // Sweeps as often as the hardest plane should need, unless multigrid would be quicker.
  bool relax(T* v, double tolerance) const {
    const Progress* progress = progress_;
    const Index planes = stencil_.shape.planes;
    auto* hardest = reinterpret_cast<Array<double, 2>*>(partials_);
    device_.scalars(
        1, PD_LAMBDA(Index) {
          *hardest = {HUGE_VAL, 0};
          for (const Progress* mine = progress; mine < progress + planes; ++mine) {
            if (!mine->active) continue;
            *hardest = {least((*hardest)[0], mine->mean_weight),
                        most((*hardest)[1], mine->relative)};
          }
        });
    const Array<double, 2> found = device_.read(hardest);
    // Patches of low weights converge last, and the smaller lambda is, the smaller they can be.
    const double ease = 0.6 / (stencil_.lambda / found[0] + 0.15);
    const double sweeps = Chessboard<T>::sweeps(ease, found[1] / tolerance);
    if (!(sweeps <= kMostSweeps)) return false;

    const Chessboard<T> board(device_, stencil_, z_, p_, q_);
    board.solve(r_, ease, sweeps);
    const auto correction = board.solution();
    device_.each<T>(
        stencil_.shape, PD_LAMBDA(At<T> at) {
          const Progress& mine = progress[at.plane];
          if (mine.active) at.put(v, at.get(v) + T(mine.unit) * correction(at));
        });
    return true;
  }

  bool iterate(T* v, bool first, double tolerance) const {
    const Stencil<T> stencil = stencil_;
    Progress* progress = progress_;
    T *r = r_, *z = z_, *p = p_, *q = q_;
    int* flag = flag_;
    if (first) {
      device_.each<T>(
          stencil.shape, PD_LAMBDA(At<T> at) { at.put(z, stencil.step(at, kRed, at.get(r))); });
    }
    multigrid_.inner_cycle(r, z);
    device_.sum<T, 1, kInPlace>(
        stencil.shape, partials_,
        PD_LAMBDA(At<T> at) {
          const Vec<T> residual = at.get(r);
          return Array<Vec<T>, 1>{residual * stencil.relax(at, kRed, residual, z)};
        },
        PD_LAMBDA(Index plane, const Array<double, 1>& rho) {
          Progress& mine = progress[plane];
          mine.beta = first || !mine.active ? 0 : rho[0] / mine.rho;
          mine.rho = rho[0];
          *flag = 0;
        });
    device_.sum<T, 1>(
        stencil.shape, partials_,
        PD_LAMBDA(At<T> at) {
          Vec<T> direction = at.get(z), image = stencil.apply(at, z);
          if (!first) {
            const T beta = progress[at.plane].beta;
            direction += beta * at.get(p);
            image += beta * at.get(q);
          }
          at.put(p, direction);
          at.put(q, image);
          return Array<Vec<T>, 1>{direction * image};
        },
        PD_LAMBDA(Index plane, const Array<double, 1>& curvature) {
          Progress& mine = progress[plane];
          mine.active = mine.active && curvature[0] > 0 && mine.rho > 0;
          mine.alpha = mine.active ? mine.rho / curvature[0] : 0;
        });
    device_.sum<T, 1>(
        stencil.shape, partials_,
        PD_LAMBDA(At<T> at) {
          const T alpha = progress[at.plane].alpha, unit = progress[at.plane].unit;
          const Vec<T> residual = at.get(r) - alpha * at.get(q);
          at.put(v, at.get(v) + alpha * unit * at.get(p));
          at.put(r, residual);
          at.put(z, stencil.step(at, kRed, residual));
          return Array<Vec<T>, 1>{residual * residual};
        },
        PD_LAMBDA(Index plane, const Array<double, 1>& square) {
          Progress& mine = progress[plane];
          // Far below where it started, the running residual no longer says anything true.
          const double floor = most(tolerance, (sizeof(T) == 4 ? 1e-6 : 1e-14) * mine.relative);
          mine.active = mine.active && ::sqrt(square[0]) > floor * mine.rhs_norm;
          if (mine.active) *flag = 1;
        });
    return device_.read(flag);
  }

 private:
  static constexpr double kMostSweeps = 100;

  const Device& device_;
  const Stencil<T> stencil_;
  Multigrid<T> multigrid_;
  T *r_, *z_, *p_, *q_;
  Progress* progress_;
  double* partials_;
  int* flag_;
};

}  // namespace pydenoise::PD_TARGET
