// Every operator on the CUDA back end.
#include "cuda/device.h"

#include "kernels/operators.h"
#include "pydenoise/cuda.h"

namespace pydenoise {

template <class T>
std::unique_ptr<Operators<T>> cuda_operators(void* stream) {
  return std::make_unique<PD_TARGET::DeviceOperators<T>>(PD_TARGET::Device{{stream}});
}

template std::unique_ptr<Operators<float>> cuda_operators(void*);
template std::unique_ptr<Operators<double>> cuda_operators(void*);

}  // namespace pydenoise
