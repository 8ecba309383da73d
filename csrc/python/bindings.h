// The Python face of Operators. Arrays cross as addresses, so the build needs no torch.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <array>

#include "pydenoise/operators.h"

namespace pydenoise {

namespace py = pybind11;

// How an argument of type A arrives from Python.
template <class A>
struct Wire {
  using Type = A;
  static A decode(A value) { return value; }
};

template <class A>
struct Wire<A*> {
  using Type = std::uintptr_t;
  static A* decode(Type address) { return reinterpret_cast<A*>(address); }
};

template <>
struct Wire<Shape> {
  using Type = std::array<Index, 3>;
  static Shape decode(Type sides) { return {sides[0], sides[1], sides[2]}; }
};

template <class Class, class Result, class... A>
auto unlocked(Result (Class::*method)(A...) const) {
  return [method](const Class& self, typename Wire<A>::Type... arguments) {
    py::gil_scoped_release release;
    return (self.*method)(Wire<A>::decode(arguments)...);
  };
}

template <class T>
void bind_operators(py::module_& module, const std::string& dtype) {
  using Ops = Operators<T>;
  py::class_<Ops>(module, ("Operators_" + dtype).c_str(), py::module_local())
      .def("solve_poisson", unlocked(&Ops::solve_poisson))
      .def("shrink", unlocked(&Ops::shrink))
      .def("total_variation", unlocked(&Ops::total_variation))
      .def("em_steps", unlocked(&Ops::em_steps))
      .def("classify", unlocked(&Ops::classify))
      .def("fit_noise", unlocked(&Ops::fit_noise))
      .def("acwmf", unlocked(&Ops::acwmf))
      .def("activate", unlocked(&Ops::activate))
      .def("median", unlocked(&Ops::median))
      .def("local_scale", unlocked(&Ops::local_scale))
      .def("steps", unlocked(&Ops::steps))
      .def("pilot_planes", unlocked(&Ops::pilot_planes))
      .def("pilot_result", unlocked(&Ops::pilot_result))
      .def("refiner_planes", unlocked(&Ops::refiner_planes))
      .def("refiner_result", unlocked(&Ops::refiner_result))
      .def("update", unlocked(&Ops::update));
}

}  // namespace pydenoise
