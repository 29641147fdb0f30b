// Packed weights and quantising. kukri/_packed.py names and documents the functions' arguments.
#include "kukri/packed.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <fmt/format.h>

#include "arrays.hpp"
#include "device/device.hpp"
#include "kukri/quantize.hpp"

namespace kukri::python {
namespace {

/// str() also names a torch.device.
std::string device_name(nb::handle device) {
  return device.is_none() ? "" : nb::cast<std::string>(nb::str(device));
}

/// A call's arrays, kept alive, and the stream that they are ordered on.
class Inputs {
 public:
  View read(nb::handle object, std::string_view name, Array::Use use = Array::Use::read) {
    const Array& array = arrays_.emplace_back(object, name, use);
    if (array.on_gpu()) stream = array.stream();
    if (use == Array::Use::write) written_.push_back(arrays_.size() - 1);
    return array.view();
  }

  std::optional<View> read_optional(nb::handle object, std::string_view name) {
    return object.is_none() ? std::nullopt : std::optional(read(object, name));
  }

  template <class Work>
  void write(const Work& work) const {
    {
      const nb::gil_scoped_release unlocked;
      work();
    }
    for (const size_t index : written_) arrays_[index].mark_written();
  }

  /// Calls `make` with the arguments and the options. The arguments' reading is over by then, so the stream
  /// is known.
  template <class Make, class... Arguments>
  PackedWeight pack(Make make, std::optional<int64_t> group_size, nb::handle device,
                    const Arguments&... arguments) const {
    const PackOptions options{group_size, device_name(device), stream};
    const nb::gil_scoped_release unlocked;
    return make(arguments..., options);
  }

  void* stream = nullptr;

 private:
  std::vector<Array> arrays_;
  std::vector<size_t> written_;
};

nb::bytes bytes_of(const PackedWeight& weight) {
  std::string bytes;
  {
    const nb::gil_scoped_release unlocked;
    bytes = weight.to_bytes();
  }
  return nb::bytes(bytes.data(), bytes.size());
}

PackedWeight load(const std::filesystem::path& path, nb::handle device) {
  const std::string name = device_name(device);
  const nb::gil_scoped_release unlocked;
  return PackedWeight::load(path, name);
}

PackedWeight from_bytes(const nb::bytes& bytes, nb::handle device) {
  const std::string name = device_name(device);
  const std::string_view text(bytes.c_str(), bytes.size());
  const nb::gil_scoped_release unlocked;
  return PackedWeight::from_bytes(text, name);
}

nb::object unpack(const PackedWeight& weight, nb::handle dtype, nb::handle out) {
  nb::object dense = nb::module_::import_("kukri._packed")
                         .attr("dense_for")(to_tuple(weight.shape()), weight.device(), dtype, out);
  Inputs inputs;
  const View view = inputs.read(dense, "out", Array::Use::write);
  inputs.write([&] { weight.unpack(view, inputs.stream); });
  return dense;
}

void bind_weight(nb::module_& module) {
  const auto unlocked = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<PackedWeight>(module, "PackedWeight")
      .def(nb::init<const PackedWeight&>())
      .def_prop_ro(
          "shape", [](const PackedWeight& self) { return to_tuple(self.shape()); },
          "Any batch axes, then K and N.")
      .def_prop_ro("kind", &PackedWeight::kind,
                   "'int4', 'uint4' (with zero points), 'mxfp4', 'nvfp4' or 'sparse'.")
      .def_prop_ro(
          "dtype", [](const PackedWeight& self) { return name_of(self.dtype()); },
          "The name of the scales' type, or of a sparse weight's.")
      .def_prop_ro("group_size", &PackedWeight::group_size, "How much of K shares a scale. If sparse, 0.")
      .def_prop_ro("nbytes", &PackedWeight::bytes)
      .def_prop_ro("device", &PackedWeight::device, "'cpu' or 'cuda:0'.")
      .def(
          "to",
          [](const PackedWeight& self, nb::handle device) {
            const std::string name = device_name(device);
            const nb::gil_scoped_release released;
            return self.to(name);
          },
          nb::arg("device"), "The weight on 'cpu', 'cuda', 'cuda:1' or a torch.device.")
      .def("unpack", unpack, nb::arg("dtype") = nb::none(), nb::kw_only(), nb::arg("out") = nb::none(),
           "The dense weight, scaled. A torch type gives a tensor, and a NumPy type an array of NumPy or "
           "CuPy.")
      .def("save", &PackedWeight::save, nb::arg("path"), unlocked, "If it fails, an older file survives.")
      .def_static("load", load, nb::arg("path"), nb::arg("device") = "cpu",
                  "Packs the file's weight again, on `device`.")
      .def("to_bytes", bytes_of, "What `save` writes.")
      .def_static("from_bytes", from_bytes, nb::arg("data"), nb::arg("device") = "cpu")
      .def("__repr__", [](const PackedWeight& self) {
        return fmt::format("<PackedWeight {} {} {} on {}>", self.kind(), name_of(self.dtype()),
                           to_string(self.shape()), self.device());
      });
  module.def("gpu_count", device::gpu_count);
}

}  // namespace

void bind_packed(nb::module_& module) {
  using nb::handle;
  using Size = std::optional<int64_t>;
  const auto any = nb::arg().none();
  bind_weight(module);
  module.def(
      "pack_int4",
      [](handle q, handle scales, handle zeros, Size size, handle device) {
        Inputs in;
        return in.pack(pack_int4, size, device, in.read(q, "q"), in.read(scales, "scales"),
                       in.read_optional(zeros, "zeros"));
      },
      any, any, any, any, any);
  module.def(
      "pack_sparse",
      [](handle w, handle device) {
        Inputs in;
        return in.pack(pack_sparse, {}, device, in.read(w, "w"));
      },
      any, any);
  module.def(
      "pack_mxfp4",
      [](handle codes, handle scales, handle device) {
        Inputs in;
        return in.pack(pack_mxfp4, {}, device, in.read(codes, "codes"), in.read(scales, "scales"));
      },
      any, any, any);
  module.def(
      "pack_nvfp4",
      [](handle codes, handle scales, handle tensor_scale, handle device) {
        Inputs in;
        float number = 1;
        const View scale = nb::isinstance<nb::float_>(tensor_scale) || nb::isinstance<nb::int_>(tensor_scale)
                               ? View(&(number = nb::cast<float>(tensor_scale)), Axes{})
                               : in.read(tensor_scale, "tensor_scale");
        return in.pack(pack_nvfp4, {}, device, in.read(codes, "codes"), in.read(scales, "scales"), scale);
      },
      any, any, any, any);
  module.def(
      "load_gptq",
      [](handle qweight, handle qzeros, handle scales, handle g_idx, bool v2, Size size, handle device) {
        Inputs in;
        return in.pack(load_gptq, size, device, in.read(qweight, "qweight"), in.read(qzeros, "qzeros"),
                       in.read(scales, "scales"), in.read_optional(g_idx, "g_idx"),
                       v2 ? GptqVersion::v2 : GptqVersion::v1);
      },
      any, any, any, any, nb::arg(), any, any);
  module.def(
      "load_awq",
      [](handle qweight, handle qzeros, handle scales, Size size, handle device) {
        Inputs in;
        return in.pack(load_awq, size, device, in.read(qweight, "qweight"), in.read(qzeros, "qzeros"),
                       in.read(scales, "scales"));
      },
      any, any, any, any, any);
  module.def(
      "quantize_weight",
      [](handle w, std::string_view kind, Size size, handle device) {
        Inputs in;
        return in.pack([](const View& x, std::string_view name,
                          const PackOptions& options) { return quantize(x, name, options); },
                       size, device, in.read(w, "x"), kind);
      },
      any, nb::arg(), any, any);
  module.def(
      "quantize",
      [](handle x, handle q, handle scales, handle device) {
        Inputs in;
        const View floats = in.read(x, "x"), narrow = in.read(q, "q", Array::Use::write);
        const View factors = in.read(scales, "scales", Array::Use::write);
        const QuantizeOptions options{device_name(device), in.stream};
        in.write([&] { quantize(floats, narrow, factors, options); });
      },
      any, any, any, any);
  module.def("dtype_name", [](handle dtype) { return name_of(to_dtype(dtype, "dtype")); }, any);
}

}  // namespace kukri::python
