// Python's arrays, numbers and types, as Kukri's. What differs between frameworks is in kukri/_arrays.py.
#pragma once

#include <complex>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "bindings.hpp"
#include "kukri/view.hpp"

namespace kukri::python {

/// Raises TypeError: "`name` is a list, but must be `wanted`".
[[noreturn]] void refuse_kind(std::string_view name, nb::handle object, std::string_view wanted);

/// A torch or NumPy type, or a type's name.
DType to_dtype(nb::handle type, std::string_view name);

nb::tuple to_tuple(const Axes& axes);

class Array {
 public:
  enum class Use : uint8_t { read, write };

  /// `name` is the argument's, for errors. An input that no View describes is copied to one that does.
  Array(nb::handle object, std::string_view name, Use use = Use::read);

  const View& view() const { return view_; }
  int gpu() const { return gpu_; }
  bool on_gpu() const { return gpu_ >= 0; }

  /// The object that keeps the view's memory alive.
  const nb::object& owner() const { return owner_; }

  /// Whether the framework has `empty`.
  bool allocates() const;

  /// A new array of the same framework and device, ordered on `stream()`. `strides` leave no gaps.
  Array empty(const Axes& shape, DType type, const Axes* strides = nullptr) const;

  /// The framework's current stream on this array's GPU.
  void* stream() const;

  /// Tells the framework that the contents have changed.
  void mark_written() const;

 private:
  Array(nb::object framework, int gpu) : framework_(std::move(framework)), gpu_(gpu) {}

  void read_in_python(nb::handle object, std::string_view name, Use use);

  nb::object framework_;
  nb::object owner_;
  View view_;
  int gpu_ = -1;
};

/// Python's numbers, NumPy's scalars and 0-d host arrays are all numbers.
std::variant<bool, int64_t, double, std::complex<double>, Array> to_operand(nb::handle object,
                                                                            std::string_view name);

}  // namespace kukri::python
