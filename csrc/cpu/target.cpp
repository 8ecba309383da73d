// Compiled once for each instruction set, with PD_TARGET as the namespace.
#include "cpu/device.h"

#include "cpu/mean_field.h"
#include "cpu/network.h"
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
