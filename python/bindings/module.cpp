// The module's entry point, and what concerns the whole process: warnings, the cache and the command.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include "base/interrupt.hpp"
#include "bindings.hpp"
#include "cli.hpp"
#include "device/device.hpp"
#include "jit/cache.hpp"
#include "jit/compile.hpp"
#include "jit/nvrtc_search.hpp"
#include "kukri/gemm.hpp"

namespace kukri::python {
namespace {

void warn(const std::string& message) {
  const nb::gil_scoped_acquire gil;
  nb::module_::import_("kukri._arrays").attr("warn")(message);
}

/// Only the main thread handles signals, so no other need wait for the GIL.
void raise_if_interrupted() {
  if (::gettid() != ::getpid()) return;
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

/// Arguments are bytes, because a path need not be text.
int run_command(const std::vector<nb::bytes>& arguments) {
  std::vector<const char*> argv = {"kukri"};
  for (const nb::bytes& argument : arguments) argv.push_back(argument.c_str());
  set_warning_handler({});
  return cli::run(static_cast<int>(argv.size()), argv.data());
}

nb::list list_cache() {
  nb::list entries;
  for (const jit::CacheEntry& entry : jit::list_cache()) {
    entries.append(nb::make_tuple(entry.name, entry.target, entry.bytes));
  }
  return entries;
}

void bind_process(nb::module_& module) {
  module.attr("__version__") = KUKRI_VERSION;
  module.def("add_site_packages", jit::add_site_packages);
  module.def("cache_directory", jit::cache_directory);
  module.def("clear_cache", jit::clear_cache);
  module.def("compile_count", jit::compile_count);
  module.def("list_cache", list_cache);
  module.def("run_command", run_command);
  module.def("set_dependent_launch", device::set_dependent_launch);
  set_warning_handler(warn);
  base::set_interrupt_check(raise_if_interrupted);
}

}  // namespace
}  // namespace kukri::python

NB_MODULE(_core, module) {
  using namespace kukri::python;
  // Frameworks keep objects alive past the interpreter's end, which is no fault of the user's.
  nb::set_leak_warnings(false);
  bind_arrays();
  bind_expr(module);
  bind_packed(module);
  bind_call(module);
  bind_planning(module);
  bind_layout(module);
  bind_kernel(module);
  bind_process(module);
}
