// Compiled once for each instruction set, with PD_TARGET as the namespace.
#include "cpu/device.h"

#include "cpu/convolution.h"
#include "cpu/mean_field.h"
#include "cpu/network.h"
#include "cpu/patches.h"
#include "kernels/operators.h"

namespace pydenoise::PD_TARGET {

template <class T>
class TargetOperators : public DeviceOperators<T, CpuOperators<T>> {
 public:
  using DeviceOperators<T, CpuOperators<T>>::DeviceOperators;

  Index run_network(Shape frames, const Layer* layers, Index count, const float* input,
                    const float* frame_bias, float* output, void* scratch) const override {
    if (frames.size() == 0) return 0;
    return Network(this->device_, frames, layers, count).run(input, frame_bias, output, scratch);
  }

  Index convolve(Shape frames, Index finish, Index inputs, Index outputs, const float* input,
                 const float* weights, const float* bias, float* output,
                 void* scratch) const override {
    const Layer layer{Layer::kConvolve, finish, 0, inputs, outputs, weights, bias};
    const Padded padded{frames, ceil_div(inputs, 16) * 16, input};
    return PD_TARGET::convolve(this->device_, padded, layer, output, scratch);
  }

  Index weight_gradient(Shape frames, Index inputs, Index outputs, const float* input,
                        const float* gradient, float* sums, void* scratch) const override {
    return PD_TARGET::weight_gradient(this->device_, {frames, inputs, input},
                                      {frames, outputs, gradient}, sums, scratch);
  }

  Index filter_patches(Shape shape, const float* estimate, const float* residual,
                       const float* sigma, const float* doubt, float* correction,
                       void* scratch) const override {
    return patches::run(this->device_, shape, estimate, residual, sigma, doubt, correction,
                        scratch);
  }

  Index mean_field(Index samples, const T* visible, const BoltzmannLayer<T>* layers, Index depth,
                   Index sweeps, double tolerance, void* scratch) const override {
    const Machine<T> machine{layers, depth, sweeps, T(tolerance)};
    return kernels::mean_field(this->device_, machine, visible, samples, scratch);
  }
};

template <class T>
CpuOperators<T>* make_operators(Threads threads) {
  return new TargetOperators<T>(Device(threads));
}

template CpuOperators<float>* make_operators(Threads);
template CpuOperators<double>* make_operators(Threads);

}  // namespace pydenoise::PD_TARGET
