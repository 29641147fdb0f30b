// kukri._core.convolution. Its functions take a kukri._conv_problem.Problem, and then matmul's arguments.
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "base/refuse.hpp"
#include "call.hpp"

namespace kukri::python {
namespace {

Axes to_axes(nb::handle numbers, std::string_view name) {
  std::vector<int64_t> values;
  if (!nb::try_cast(numbers, values))
    base::refuse("{} = {} overflows 64 bits.", name, nb::str(numbers).c_str());
  if (values.size() > max_rank) base::refuse("{} = {} has too many axes.", name, nb::str(numbers).c_str());
  Axes axes;
  for (const int64_t value : values) axes.push_back(value);
  return axes;
}

Convolution to_convolution(const nb::tuple& problem) {
  const auto name = nb::cast<std::string_view>(problem[0]);
  for (const Pass pass : {Pass::forward, Pass::input_grad, Pass::weight_grad}) {
    if (name != name_of(pass)) continue;
    return {.pass = pass,
            .geometry = {.stride = to_axes(problem[1], "stride"),
                         .padding = to_axes(problem[2], "padding"),
                         .dilation = to_axes(problem[3], "dilation"),
                         .groups = to_axes(nb::make_tuple(problem[4]), "groups")[0],
                         .same = nb::cast<bool>(problem[5])},
            .gradient_shape = to_axes(problem[6], "the gradient's shape")};
  }
  base::refuse("there is no pass '{}'. Choose conv, conv_input_grad or conv_weight_grad.", name);
}

Call read(const nb::tuple& problem, const nb::args& given) {
  return Call(Arguments::of(given), to_convolution(problem), nb::cast<bool>(problem[7]));
}

}  // namespace

void bind_convolution(nb::module_& module) {
  nb::module_ convolution = module.def_submodule("convolution");
  convolution.def("describe", read);
  convolution.def("run",
                  [](const nb::tuple& problem, const nb::args& given) { return read(problem, given).run(); });
}

}  // namespace kukri::python
