// pydenoise._cpu
#include "bindings.h"

using namespace pydenoise;

template <class T>
static void bind(py::module_& module, const std::string& dtype) {
  using Ops = CpuOperators<T>;
  bind_operators<T>(module, dtype);
  py::class_<Ops, Operators<T>>(module, ("CpuOperators_" + dtype).c_str(), py::module_local())
      .def("run_network", unlocked(&Ops::run_network))
      .def("convolve", unlocked(&Ops::convolve))
      .def("weight_gradient", unlocked(&Ops::weight_gradient))
      .def("filter_patches", unlocked(&Ops::filter_patches))
      .def("mean_field", unlocked(&Ops::mean_field));
  module.def(dtype.c_str(), [](int threads, std::uintptr_t parallel_for, const std::string& set) {
    return cpu_operators<T>({threads, reinterpret_cast<Threads::ParallelFor>(parallel_for)}, set);
  });
}

PYBIND11_MODULE(_cpu, module) {
  module.def("instruction_sets", instruction_sets);
  bind<float>(module, "float32");
  bind<double>(module, "float64");
}
