#pragma once

#include "pydenoise/operators.h"

namespace pydenoise {

// Operators on device memory. They launch on this cudaStream_t, whose device must be current.
template <class T>
std::unique_ptr<Operators<T>> cuda_operators(void* stream);

}  // namespace pydenoise
