// The kernels of pydenoise, as a C++ library with no dependencies.
//
// Arrays are contiguous, and outputs do not overlap inputs. No call allocates memory for images:
// one that takes `scratch` does nothing when that is null, and returns the bytes that it needs,
// which the caller aligns to 64.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace pydenoise {

using Index = std::int64_t;

constexpr int kMaxComponents = 8;

struct Shape {
  Index planes, height, width;
  constexpr Index pixels() const { return height * width; }
  constexpr Index size() const { return planes * pixels(); }
};

// The caller's thread pool. parallel_for calls body on disjoint parts of [begin, end).
struct Threads {
  using Body = void (*)(Index begin, Index end, void* context);
  using ParallelFor = std::int32_t (*)(Index begin, Index end, Index grain, Body, void* context);
  int count = 1;
  ParallelFor parallel_for = nullptr;
};

// One step of a convolutional network. It reads the feature map that the step before it wrote.
struct Layer {
  enum Kind : Index {
    kRead,      // first: unshuffles `inputs` planes 2x2 into a map of `outputs` channels
    kConvolve,  // 3x3; 36 matrices (inputs, outputs), after Winograd's transform
    kDown,      // 2x2, stride 2; a matrix (2 * 2 * inputs, outputs)
    kUp,        // 2x2 transposed, added to its target; a matrix (inputs, 2 * 2 * outputs)
    kWrite      // last: shuffles its target 2x2 into `outputs` planes
  };
  enum Finish : Index { kStore, kRectify, kAdd };
  Index kind, finish;
  Index target;           // which feature map, numbered from 0
  Index inputs, outputs;  // a map has a multiple of 16 channels
  const float *weights, *bias;
  const float* step = nullptr;
  enum Products : Index {
    kFloats,
    // About as accurate as bfloat16. Each matrix is (rows / 2, columns, 2) 16-bit multiples of
    // *step, with no column longer than 2^15.
    kIntegers,
    // For every layer or none, in a process that may use AMX. Kernels are not transformed: each of
    // their rows is padded to a multiple of 32, and the matrix is (columns / 16, rows / 2, 16, 2).
    kBfloat16
  };
  Index products = kFloats;
};

// A hidden layer of a deep Boltzmann machine.
template <class T>
struct BoltzmannLayer {
  Index below, above;
  const T *weights, *biases;  // (below, above) and (above)
  T* means;                   // the result: (samples, above)
};

// T is float or double.
template <class T>
class Operators {
 public:
  virtual ~Operators() = default;

  // Improves v until (diag(a) - lambda Laplacian) v = rhs holds to the relative residual
  // `tolerance`, or until rounding stops it. `residuals` gets what each plane reached, or NaN if a
  // weight is negative. `iterations` is in host memory.
  virtual Index solve_poisson(Shape, const T* a, double lambda, const T* rhs, double tolerance,
                              Index max_iterations, T* v, T* residuals, Index* iterations,
                              void* scratch) const = 0;

  // Shortens each vector of g (planes, depth, height, width) by `threshold`.
  virtual void shrink(Shape, Index depth, const T* g, double threshold, T* result) const = 0;

  // Improves v towards the minimum of sum(a (v - f)^2) / 2 + weight TV(v), with the planes as
  // coupled channels. `state` is four times as large as v, starts as zeros, and warm-starts a
  // later call with the same penalty. With no tolerance, every iteration runs.
  virtual Index total_variation(Shape, const T* a, const T* f, double weight, double penalty,
                                double tolerance, Index max_iterations, T* v, T* state,
                                Index* iterations, void* scratch) const = 0;

  // Takes EM steps on each plane's mixture, ignoring NaN. ratios and variances are (planes,
  // components); log_likelihood is each plane's mean before the last step.
  virtual Index em_steps(Shape, const T* residual, Index components, Index steps, T* ratios,
                         T* variances, T* log_likelihood, void* scratch) const = 0;

  // Each pixel's class weights (planes, components, height, width) and its precision, the
  // weighted sum of 1 / variance. Either may be null.
  virtual Index classify(Shape, const T* residual, Index components, const T* ratios,
                         const T* variances, T* weights, T* precision, void* scratch) const = 0;

  // Fits each plane's noise model to its samples, which lie in one row. `Sample` and `NoiseFit` in
  // pydenoise/noise/fit.py describe the arrays.
  virtual Index fit_noise(Shape, const T* noise, const T* intensity, const T* scale,
                          const T* residual, const T* below, Index components, Index steps,
                          T* ratios, T* variances, T* level, T* slope, T* correlation,
                          void* scratch) const = 0;

  // Replaces impulses by their 3x3 median. `deltas` is (planes, 4).
  virtual void acwmf(Shape, const T* image, const T* deltas, double s, T* result) const = 0;

  // means = sigmoid(gain input + biases), with a bias for each column. Sets *moved to 1 if any
  // mean changes by more than `tolerance`.
  virtual void activate(Shape, const T* input, double gain, const T* biases, double tolerance,
                        T* means, T* moved) const = 0;

  // The passes around the networks, as pydenoise/networks/features.py defines them. Sides are
  // multiples of 8, and with `channels` the shape counts frames. `marks` has each plane's lowest
  // value, highest value and noise floor. Frames of `planes` lie `count` planes apart.
  virtual void median(Shape, const T* image, T* result) const = 0;
  virtual Index local_scale(Shape, Index channels, const T* image, const T* median, T* scale,
                            void* scratch) const = 0;
  virtual void steps(Shape, Index channels, const T* image, const T* unit, Index count,
                     T* planes) const = 0;
  virtual void pilot_planes(Shape, Index channels, const T* image, const T* median, const T* scale,
                            const T* marks, T* planes) const = 0;
  virtual void pilot_result(Shape, Index channels, const T* image, const T* median, const T* scale,
                            const T* answer, T* estimate, T* doubt) const = 0;
  virtual Index refiner_planes(Shape, Index channels, Index components, const T* image,
                               const T* estimate, const T* doubt, const T* ratios,
                               const T* variances, const T* level, const T* slope, const T* sigma,
                               const T* marks, Index count, T* planes, T* unit,
                               void* scratch) const = 0;
  virtual void refiner_result(Shape, Index channels, const T* image, const T* median,
                              const T* estimate, const T* unit, const T* answer,
                              T* result) const = 0;
  virtual Index update(Shape, Index channels, Index components, const T* image, const T* estimate,
                       const T* doubt, const T* ratios, const T* variances, const T* level,
                       const T* slope, const T* unit, const T* result, const T* answer,
                       const T* taps, T* updated, void* scratch) const = 0;
};

// Dense products, for which a GPU has libraries of its own.
template <class T>
class CpuOperators : public Operators<T> {
 public:
  // Runs a network on frames.planes frames, in float32. frame_bias (frames, channels), if given,
  // replaces the bias of the first convolution.
  virtual Index run_network(Shape frames, const Layer* layers, Index count, const float* input,
                            const float* frame_bias, float* output, void* scratch) const = 0;

  // One kConvolve layer and the gradient of its weights, for training. Images are channels-last.
  // Each has a border of zeros: one pixel, then out to a multiple of 4 plus 2.
  // `sums` (threads, 36, inputs, outputs) gets each thread's share.
  virtual Index convolve(Shape frames, Index finish, Index inputs, Index outputs,
                         const float* input, const float* weights, const float* bias, float* output,
                         void* scratch) const = 0;
  virtual Index weight_gradient(Shape frames, Index inputs, Index outputs, const float* input,
                                const float* gradient, float* sums, void* scratch) const = 0;

  // As pydenoise/networks/patches.py defines it. Sides are multiples of 8, from 24.
  virtual Index filter_patches(Shape, const float* estimate, const float* residual,
                               const float* sigma, const float* doubt, float* correction,
                               void* scratch) const = 0;

  // One upward pass, then sweeps until no mean moves by more than `tolerance`.
  virtual Index mean_field(Index samples, const T* visible, const BoltzmannLayer<T>* layers,
                           Index depth, Index sweeps, double tolerance, void* scratch) const = 0;
};

// The instruction sets that this processor runs, fastest first.
std::vector<std::string> instruction_sets();

// An empty name means the fastest instruction set.
template <class T>
std::unique_ptr<CpuOperators<T>> cpu_operators(Threads = {},
                                               const std::string& instruction_set = "");

}  // namespace pydenoise
