#include "kukri/view.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "base/refuse.hpp"

namespace kukri {
namespace {

struct TypeRow {
  std::string_view name;
  std::string_view numpy_name;
  int bytes;
};

/// In the order of DType.
constexpr std::array<TypeRow, 14> types{{{"fp16", "float16", 2},
                                         {"bf16", "bfloat16", 2},
                                         {"fp32", "float32", 4},
                                         {"fp64", "float64", 8},
                                         {"int8", "int8", 1},
                                         {"uint8", "uint8", 1},
                                         {"int16", "int16", 2},
                                         {"int32", "int32", 4},
                                         {"int64", "int64", 8},
                                         {"bool", "bool", 1},
                                         {"e4m3", "float8_e4m3fn", 1},
                                         {"e5m2", "float8_e5m2", 1},
                                         {"complex64", "complex64", 8},
                                         {"complex128", "complex128", 16}}};

}  // namespace

int bytes_of(DType type) { return types.at(static_cast<size_t>(type)).bytes; }
bool is_floating(DType type) { return type <= DType::f64 || type == DType::e4m3 || type == DType::e5m2; }
bool is_complex_type(DType type) { return type >= DType::c64; }
std::string_view name_of(DType type) { return types.at(static_cast<size_t>(type)).name; }

DType parse_dtype(std::string_view name) {
  std::vector<std::string_view> names;
  for (const TypeRow& type : types) {
    if (name == type.name || name == type.numpy_name) return static_cast<DType>(names.size());
    names.push_back(type.name);
  }
  base::refuse("there is no element type '{}'. Choose from {}.", name, fmt::join(names, ", "));
}

void Axes::push_back(int64_t value) {
  if (size_ == max_rank) base::refuse("an array has more than {} axes. Merge some with reshape.", max_rank);
  values_[size_++] = value;
}

std::string to_string(const Axes& axes) {
  return fmt::format("({}{})", fmt::join(axes, ", "), axes.size() == 1 ? "," : "");
}

Axes packed_strides(const Axes& shape, Order order) {
  const int rank = shape.size();
  Axes strides = shape;
  int64_t stride = 1;
  for (int i = 0; i < rank; ++i) {
    const int axis = rank - 1 - (order == Order::column_major && rank >= 2 && i < 2 ? 1 - i : i);
    strides[axis] = stride;
    if (__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride)) {
      base::refuse("shape {} has more than 2^63 elements.", to_string(shape));
    }
  }
  return strides;
}

View View::transposed() const {
  if (rank() < 2) base::refuse("a view of shape {} has no two axes to exchange.", to_string(shape));
  if (packed != nullptr) base::refuse("a packed weight cannot be transposed. Pack the transpose.");
  View result = *this;
  std::swap(result.shape[rank() - 1], result.shape[rank() - 2]);
  std::swap(result.strides[rank() - 1], result.strides[rank() - 2]);
  return result;
}

View View::conjugate() const {
  View result = *this;
  result.conjugated = is_complex_type(dtype) && !conjugated;
  return result;
}

void View::require_count(int64_t count) const {
  int64_t needed = 1;
  for (const int64_t extent : shape) needed *= extent;
  if (needed != count) {
    base::refuse("shape {} has {} elements, but its container holds {}.", to_string(shape), needed, count);
  }
}

}  // namespace kukri
