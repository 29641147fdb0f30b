// The parts of the module kukri._core.
#pragma once

#include <nanobind/nanobind.h>

namespace kukri::python {

namespace nb = nanobind;

void bind_arrays();
void bind_call(nb::module_& module);
void bind_expr(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_layout(nb::module_& module);
void bind_packed(nb::module_& module);
void bind_planning(nb::module_& module);

}  // namespace kukri::python
