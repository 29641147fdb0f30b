#include "arrays.hpp"

#include <nanobind/stl/string_view.h>

#include <fmt/format.h>

namespace kukri::python {
namespace {

/// Looked up once, since every call uses them. They last as long as the process.
struct Shared {
  nb::object arrays = nb::module_::import_("kukri._arrays");
  nb::object framework_of = arrays.attr("framework_of");
  nb::object read = interned("read");
  nb::object empty = interned("empty");
  nb::object stream = interned("stream");
  nb::object mark_written = interned("mark_written");

  static nb::object interned(const char* text) { return nb::steal(PyUnicode_InternFromString(text)); }
};

const Shared* shared = nullptr;

Axes to_axes(nb::handle tuple) {
  Axes axes;
  for (const nb::handle value : nb::borrow<nb::tuple>(tuple)) axes.push_back(nb::cast<int64_t>(value));
  return axes;
}

void* to_pointer(nb::handle address) { return reinterpret_cast<void*>(nb::cast<uintptr_t>(address)); }

nb::object framework_of(nb::handle object) { return shared->framework_of(object.type()); }

}  // namespace

void bind_arrays() { shared = new Shared; }

void refuse_kind(std::string_view name, nb::handle object, std::string_view wanted) {
  throw nb::type_error(
      fmt::format("{} is of type {}, but must be {}.", name, nb::inst_name(object).c_str(), wanted).c_str());
}

DType to_dtype(nb::handle type, std::string_view name) {
  const nb::object text = shared->arrays.attr("dtype_name")(type);
  if (text.is_none()) refuse_kind(name, type, "a torch or NumPy type, or a name such as \"bf16\"");
  try {
    return parse_dtype(nb::cast<std::string_view>(text));
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("{}: {}", name, error.what()));
  }
}

nb::tuple to_tuple(const Axes& axes) {
  const auto tuple = nb::steal<nb::tuple>(PyTuple_New(axes.size()));
  for (int axis = 0; axis < axes.size(); ++axis) {
    PyTuple_SET_ITEM(tuple.ptr(), axis, nb::int_(axes[axis]).release().ptr());
  }
  return tuple;
}

Array::Array(nb::handle object, std::string_view name, Use use) : framework_(framework_of(object)) {
  if (framework_.is_none()) refuse_kind(name, object, "a torch, NumPy or CuPy array (or JAX's, if a is)");
  const auto fields = nb::borrow<nb::tuple>(framework_.attr(shared->read)(object, name, use == Use::write));
  if (const size_t rank = nb::borrow<nb::tuple>(fields[3]).size(); rank > max_rank) {
    throw std::invalid_argument(fmt::format(
        "{} has {} axes; Kukri takes at most {}. Merge some with reshape.", name, rank, max_rank));
  }
  owner_ = nb::borrow(fields[0]);
  view_ = View(to_pointer(fields[1]), parse_dtype(nb::cast<std::string_view>(fields[2])), to_axes(fields[3]),
               to_axes(fields[4]));
  gpu_ = nb::cast<int>(fields[5]);
  view_.conjugated = is_complex_type(view_.dtype) && nb::hasattr(framework_, "is_conjugated") &&
                     nb::cast<bool>(framework_.attr("is_conjugated")(owner_));
}

bool Array::allocates() const { return nb::hasattr(framework_, shared->empty); }

Array Array::empty(const Axes& shape, DType type, const Axes* strides) const {
  const auto fields = nb::borrow<nb::tuple>(
      framework_.attr(shared->empty)(owner_, to_tuple(shape), name_of(type),
                                     strides != nullptr ? nb::object(to_tuple(*strides)) : nb::none()));
  Array result(framework_, gpu_);
  result.owner_ = nb::borrow(fields[0]);
  result.view_ =
      View(to_pointer(fields[1]), type, shape, strides != nullptr ? *strides : packed_strides(shape));
  return result;
}

void* Array::stream() const { return to_pointer(framework_.attr(shared->stream)(owner_, gpu_)); }

void Array::mark_written() const { framework_.attr(shared->mark_written)(owner_); }

std::variant<bool, int64_t, double, std::complex<double>, Array> to_operand(nb::handle object,
                                                                            std::string_view name) {
  if (PyBool_Check(object.ptr())) return object.is(Py_True);
  if (PyFloat_Check(object.ptr())) return PyFloat_AS_DOUBLE(object.ptr());
  if (PyComplex_Check(object.ptr()))
    return std::complex(PyComplex_RealAsDouble(object.ptr()), PyComplex_ImagAsDouble(object.ptr()));
  if (PyLong_Check(object.ptr())) {
    if (int64_t value = 0; nb::try_cast(object, value)) return value;
    throw std::invalid_argument(
        fmt::format("{} = {} overflows 64 bits. Write it as a float.", name, nb::str(object).c_str()));
  }
  if (framework_of(object).is_none())
    refuse_kind(name, object, "a number, or a torch, NumPy or CuPy array (or JAX's, if a is)");
  Array array(object, name);
  const bool is_number = array.view().rank() == 0 && !array.on_gpu() && array.view().data != nullptr;
  if (is_number) return to_operand(array.owner().attr("item")(), name);
  return array;
}

}  // namespace kukri::python
