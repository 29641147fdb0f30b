// Launching a user's own kernel. kukri/kernel.py names and documents the arguments.
#include "kukri/kernel.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>

#include <fmt/format.h>

#include "arrays.hpp"

namespace kukri::python {
namespace {

class KernelArguments {
 public:
  explicit KernelArguments(const nb::list& objects) {
    for (const nb::handle object : objects) values_.push_back(read(object));
  }

  void launch(const Kernel& kernel, Launch launch) const {
    for (const auto& [position, array] : arrays_) {
      if (array.on_gpu()) launch.stream = array.stream();
    }
    std::vector<int> written;
    {
      const nb::gil_scoped_release unlocked;
      written = kernel.launch(launch, values_);
    }
    for (const int position : written) arrays_.at(position).mark_written();
  }

 private:
  std::string name() const { return fmt::format("arguments[{}]", values_.size()); }

  View read_array(nb::handle object) {
    const Array& array = arrays_.emplace(values_.size(), Array(object, name())).first->second;
    View view = array.view();
    // Writes to a copy that was made for reading would be lost.
    view.read_only = !array.owner().is(object) || (nb::hasattr(object, "flags") &&
                                                   !nb::cast<bool>(object.attr("flags").attr("writeable")));
    return view;
  }

  Argument read(nb::handle object) {
    if (nb::isinstance<nb::bytes>(object)) {
      const auto bytes = nb::borrow<nb::bytes>(object);
      const auto* first = static_cast<const std::byte*>(bytes.data());
      return Bytes(first, first + bytes.size());
    }
    if (nb::hasattr(object, "swizzle_bytes")) {
      TensorMap map{.array = read_array(object.attr("array")),
                    .swizzle_bytes = nb::cast<int>(object.attr("swizzle_bytes"))};
      for (const nb::handle extent : object.attr("box")) map.box.push_back(nb::cast<int64_t>(extent));
      return map;
    }
    return std::visit(
        [&]<class T>(const T& operand) -> Argument {
          if constexpr (std::is_same_v<T, Array>) {
            return read_array(object);
          } else if constexpr (std::is_same_v<T, std::complex<double>>) {
            refuse_kind(name(), object, "a real number or an array");
          } else {
            return operand;
          }
        },
        to_operand(object, name()));
  }

  std::vector<Argument> values_;
  std::map<size_t, Array> arrays_;
};

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::class_<Kernel>(module, "Kernel")
      .def(nb::init<const std::string&, const std::string&, const Defines&, const std::string&>())
      .def("compile", &Kernel::compile, nb::call_guard<nb::gil_scoped_release>())
      .def("launch",
           [](const Kernel& kernel, const nb::list& arguments, std::array<int64_t, 3> grid, int threads,
              int cluster, int shared_bytes, bool dependent, const std::string& device) {
             KernelArguments(arguments).launch(
                 kernel, {{grid[0], grid[1], grid[2]}, threads, cluster, shared_bytes, dependent, device});
           });
  module.def("take_bank_conflicts", [](const std::string& device) {
    nb::list lines;
    for (const auto& [line, requests, conflicts] : take_bank_conflicts(device)) {
      lines.append(nb::make_tuple(line, requests, conflicts));
    }
    return lines;
  });
}

}  // namespace kukri::python
