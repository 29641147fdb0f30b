// explain, tune, warm and compile. They give plain tuples, which kukri/_planning.py names.
#include "kukri/planning.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "call.hpp"
#include "config.hpp"

namespace kukri::python {
namespace {

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return work();
}

nb::list to_list(const std::vector<Candidate>& candidates) {
  nb::list list;
  for (const Candidate& candidate : candidates) {
    list.append(nb::make_tuple(to_python(candidate.config), candidate.kernel, candidate.seconds));
  }
  return list;
}

nb::tuple explain_call(const Call& call) {
  const Explanation result = without_gil([&] { return explain(call.gemm()); });
  return nb::make_tuple(to_list(result.candidates), result.device, result.tuned, result.limit_seconds,
                        result.workspace_bytes, result.text);
}

nb::tuple tune_call(const Call& call, const nb::callable& progress, int count) {
  const auto report = [&](int done, int total) {
    const nb::gil_scoped_acquire gil;
    progress(done, total);
  };
  const Tuning result = without_gil([&] { return tune(call.gemm(), report, count); });
  return nb::make_tuple(to_list(result.candidates), result.default_seconds);
}

std::vector<std::string> compile_calls(const nb::list& calls) {
  std::vector<Gemm> gemms;
  for (const nb::handle call : calls) {
    if (!nb::isinstance<Call>(call)) refuse_kind("an item of calls", call, "made by kukri.describe");
    gemms.push_back(nb::cast<const Call&>(call).gemm());
  }
  return without_gil([&] { return compile(gemms); });
}

}  // namespace

void bind_planning(nb::module_& module) {
  module.def("clear_tuning", clear_tuning);
  module.def("compile", compile_calls);
  module.def("explain", explain_call);
  module.def("tune", tune_call);
  module.def("warm", [](const Call& call) { return without_gil([&] { return warm(call.gemm()); }); });
}

}  // namespace kukri::python
