#include "arrays.hpp"

#include <nanobind/stl/string_view.h>

#include <fmt/format.h>

#include <unordered_map>

#include "dlpack.hpp"

namespace kukri::python {
namespace {

/// Looked up once, since every call uses them. They last as long as the process.
struct Shared {
  nb::object arrays = nb::module_::import_("kukri._arrays");
  nb::object is_plain = interned("is_plain");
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

/// What is known of a class of objects.
struct Kind {
  nb::object type;  ///< Held, so that its address stays its own.
  nb::object framework;
  std::optional<Exchange> exchange;
};

/// The GIL guards the table, which outlasts the interpreter.
const Kind& kind_of(nb::handle object) {
  static auto& kinds = *new std::unordered_map<PyObject*, Kind>;
  const nb::handle type = object.type();
  if (const auto found = kinds.find(type.ptr()); found != kinds.end()) return found->second;
  Kind kind{nb::borrow(type), shared->arrays.attr("framework_of")(type)};
  if (nb::hasattr(kind.framework, "exchange"))
    kind.exchange = Exchange::of(kind.framework.attr("exchange")(type));
  return kinds.try_emplace(type.ptr(), std::move(kind)).first->second;
}

}  // namespace

void bind_arrays() { shared = new Shared; }

void refuse_kind(std::string_view name, nb::handle object, std::string_view wanted) {
  throw nb::type_error(
      fmt::format("{} is of type {}, but must be {}.", name, nb::inst_name(object).c_str(), wanted).c_str());
}

DType to_dtype(nb::handle type, std::string_view name) {
  const nb::object text =
      nb::isinstance<nb::str>(type) ? nb::borrow(type) : shared->arrays.attr("dtype_name")(type);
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

Array::Array(nb::handle object, std::string_view name, Use use) : owner_(nb::borrow(object)) {
  const Kind& kind = kind_of(object);
  framework_ = kind.framework;
  if (framework_.is_none()) refuse_kind(name, object, "a torch, NumPy or CuPy array (or JAX's, if a is)");
  const bool plain = kind.exchange && framework_.attr(shared->is_plain)(object).is(Py_True);
  if (const auto located = plain ? kind.exchange->read(object) : std::nullopt) {
    view_ = located->view;
    gpu_ = located->gpu;
  } else {
    read_in_python(object, name, use);
  }
  view_.conjugated = is_complex_type(view_.dtype) && nb::hasattr(framework_, "is_conjugated") &&
                     nb::cast<bool>(framework_.attr("is_conjugated")(owner_));
}

void Array::read_in_python(nb::handle object, std::string_view name, Use use) {
  const auto fields = nb::borrow<nb::tuple>(framework_.attr(shared->read)(object, name, use == Use::write));
  if (const size_t rank = nb::borrow<nb::tuple>(fields[3]).size(); rank > max_rank) {
    throw std::invalid_argument(fmt::format(
        "{} has {} axes; Kukri takes at most {}. Merge some with reshape.", name, rank, max_rank));
  }
  owner_ = nb::borrow(fields[0]);
  view_ = View(to_pointer(fields[1]), parse_dtype(nb::cast<std::string_view>(fields[2])), to_axes(fields[3]),
               to_axes(fields[4]));
  gpu_ = nb::cast<int>(fields[5]);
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

void* Array::stream() const {
  const std::optional<Exchange>& exchange = kind_of(owner_).exchange;
  return exchange ? exchange->stream(gpu_) : to_pointer(framework_.attr(shared->stream)(owner_, gpu_));
}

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
  if (kind_of(object).framework.is_none())
    refuse_kind(name, object, "a number, or a torch, NumPy or CuPy array (or JAX's, if a is)");
  Array array(object, name);
  const bool is_number = array.view().rank() == 0 && !array.on_gpu() && array.view().data != nullptr;
  if (is_number) return to_operand(array.owner().attr("item")(), name);
  return array;
}

}  // namespace kukri::python
