// pydenoise._cuda, and pydenoise._cuda_emulated for the tests.
#include "bindings.h"
#include "pydenoise/cuda.h"

using namespace pydenoise;

template <class T>
static void bind(py::module_& module, const std::string& dtype) {
  bind_operators<T>(module, dtype);
  module.def(dtype.c_str(), [](std::uintptr_t stream) {
    return cuda_operators<T>(reinterpret_cast<void*>(stream));
  });
}

PYBIND11_MODULE(PD_MODULE, module) {
  bind<float>(module, "float32");
  bind<double>(module, "float64");
}
