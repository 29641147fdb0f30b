// How an array is handed to Kukri: a pointer, an element type, extents and strides. A view owns nothing.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "kukri/numeric/convert.hpp"

// CUDA's own narrow floats are welcome too, without their headers.
struct __half;         // NOLINT(bugprone-reserved-identifier)
struct __nv_bfloat16;  // NOLINT(bugprone-reserved-identifier)
struct __nv_fp8_e4m3;  // NOLINT(bugprone-reserved-identifier)
struct __nv_fp8_e5m2;  // NOLINT(bugprone-reserved-identifier)

namespace kukri {

enum class DType : uint8_t { f16, bf16, f32, f64, i8, u8, i16, i32, i64, boolean, e4m3, e5m2, c64, c128 };

int bytes_of(DType type);
/// A real float of any width.
bool is_floating(DType type);
bool is_complex_type(DType type);
/// "fp16", "bf16", "fp32", "fp64", "int8", "uint8", "int16", "int32", "int64", "bool", "e4m3", "e5m2",
/// "complex64" or "complex128".
std::string_view name_of(DType type);
/// Takes those names, and NumPy's.
DType parse_dtype(std::string_view name);

template <class T>
constexpr DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (is_same<U, half> || is_same<U, __half>) {
    return DType::f16;
  } else if constexpr (is_same<U, bfloat16> || is_same<U, __nv_bfloat16>) {
    return DType::bf16;
  } else if constexpr (is_same<U, e4m3> || is_same<U, __nv_fp8_e4m3>) {
    return DType::e4m3;
  } else if constexpr (is_same<U, e5m2> || is_same<U, __nv_fp8_e5m2>) {
    return DType::e5m2;
  } else if constexpr (is_complex<U> || requires(U value) { value.imag(); }) {
    static_assert(sizeof(U) == 8 || sizeof(U) == 16, "a complex element is two floats or two doubles");
    return sizeof(U) == 8 ? DType::c64 : DType::c128;
  } else if constexpr (std::is_floating_point_v<U> && sizeof(U) <= 8) {
    return sizeof(U) == 4 ? DType::f32 : DType::f64;
  } else if constexpr (is_same<U, bool>) {
    return DType::boolean;
  } else if constexpr (is_same<U, uint8_t>) {
    return DType::u8;
  } else {
    static_assert(std::is_integral_v<U> && std::is_signed_v<U>, "Kukri has no such element type");
    return sizeof(U) == 1   ? DType::i8
           : sizeof(U) == 2 ? DType::i16
           : sizeof(U) == 4 ? DType::i32
                            : DType::i64;
  }
}

inline constexpr int max_rank = 8;

/// One integer for each axis: an array's extents or its strides.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }

  /// Throws past `max_rank`.
  void push_back(int64_t value);

  int size() const { return size_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + size_; }
  bool operator==(const Axes&) const = default;

 private:
  std::array<int64_t, max_rank> values_{};
  int size_ = 0;
};

/// As NumPy prints a shape: "(4, 8)".
std::string to_string(const Axes& axes);

/// How a matrix is stored. In a batch of them, it concerns the last two axes.
enum class Order : uint8_t { row_major, column_major };

/// The strides of an array without gaps.
Axes packed_strides(const Axes& shape, Order order = Order::row_major);

/// An array in host or device memory. Strides count elements, and may be zero or negative.
struct View {
  void* data = nullptr;
  DType dtype = DType::f32;
  Axes shape;
  Axes strides;
  bool read_only = false;
  bool conjugated = false;       ///< Its complex elements stand for their conjugates.
  const void* packed = nullptr;  ///< The contents of the PackedWeight that it stands for, if any.

  View() = default;

  View(void* data, DType dtype, const Axes& shape, const Axes& strides)
      : data(data), dtype(dtype), shape(shape), strides(strides) {}

  template <class T>
  View(T* data, const Axes& shape, const Axes& strides)
      : View(const_cast<std::remove_cv_t<T>*>(data), dtype_of<T>(), shape, strides) {
    read_only = std::is_const_v<T>;
  }

  template <class T>
  View(T* data, const Axes& shape, Order order = Order::row_major)
      : View(data, shape, packed_strides(shape, order)) {}

  /// The elements of a std::vector or the like, which must be as many as the shape has.
  template <class Container>
    requires requires(Container& elements) { elements.data() + elements.size(); }
  View(Container& elements, const Axes& shape, Order order = Order::row_major)
      : View(elements.data(), shape, order) {
    require_count(static_cast<int64_t>(elements.size()));
  }

  /// An mdspan, from any library.
  template <class Span>
    requires requires(const Span& span) { span.data_handle() + span.stride(0) * span.extent(0); }
  View(const Span& span) : View(span.data_handle(), Axes{}, Axes{}) {
    for (int axis = 0; axis < static_cast<int>(span.rank()); ++axis) {
      shape.push_back(static_cast<int64_t>(span.extent(axis)));
      strides.push_back(static_cast<int64_t>(span.stride(axis)));
    }
  }

  int rank() const { return shape.size(); }

  /// The same elements, with the last two axes exchanged.
  View transposed() const;

  /// The same memory, conjugated.
  View conjugate() const;

 private:
  void require_count(int64_t count) const;
};

}  // namespace kukri
