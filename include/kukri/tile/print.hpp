// Printing tensors and their layouts, from a kernel or from the host. Every thread that calls these prints.
#pragma once

#include "kukri/numeric/convert.hpp"
#include "kukri/tile/views.hpp"

namespace kukri {
namespace detail {

template <int count>
KUKRI_HOST_DEVICE void print_repeated(const char* text) {
  for (int i = 0; i < count; ++i) arch::print("%s", text);
}

template <Layout layout, bool strides, int index = 0>
KUKRI_HOST_DEVICE void print_leaves() {
  constexpr Layout::Leaf leaf = layout.leaves[index];
  print_repeated<leaf.opens>("(");
  arch::print("%ld", strides ? leaf.stride : leaf.extent);
  print_repeated<leaf.closes>(")");
  if constexpr (index + 1 < layout.leaf_count) {
    arch::print(",");
    print_leaves<layout, strides, index + 1>();
  }
}

/// Elements outside a global matrix are dots.
template <class T, class... Indices>
KUKRI_HOST_DEVICE void print_element(const T& tensor, Indices... indices) {
  if constexpr (requires { tensor.contains(indices...); }) {
    if (!tensor.contains(indices...)) return arch::print("%8s", ".");
  }
  const auto value = tensor(indices...);
  if constexpr (is_float<Bare<decltype(value)>>) {
    arch::print(" %7g", convert<double>(value));
  } else {
    arch::print(" %7ld", static_cast<int64_t>(value));
  }
}

}  // namespace detail

/// `(8,8):(16,128)`, and a new line.
template <Layout layout>
KUKRI_HOST_DEVICE void print() {
  detail::print_leaves<layout, false>();
  arch::print(":");
  detail::print_leaves<layout, true>();
  arch::print("\n");
}

/// The layout; or of a GlobalTile, whose strides are its matrix's, the shape.
template <StaticTensor T>
KUKRI_HOST_DEVICE void print_layout(const T& /*tensor*/) {
  if constexpr (is_global<T>) {
    detail::print_leaves<T::layout, false>();
    arch::print("\n");
  } else {
    print<T::layout>();
  }
}

template <class T>
KUKRI_HOST_DEVICE void print_layout(const GlobalMatrix<T>& matrix) {
  arch::print("(%d,%d):(%ld,%ld)\n", matrix.rows, matrix.columns, matrix.row_stride, matrix.column_stride);
}

template <class T, int Rank>
KUKRI_HOST_DEVICE void print_layout(const GlobalTensor<T, Rank>& tensor) {
  for (int axis = 0; axis < Rank; ++axis) arch::print(axis == 0 ? "(%d" : ",%d", tensor.extents[axis]);
  for (int axis = 0; axis < Rank; ++axis) arch::print(axis == 0 ? "):(%ld" : ",%ld", tensor.strides[axis]);
  arch::print(")\n");
}

/// The layout, then the elements: the first mode down and the others across, or a single mode on one line.
template <StaticTensor T>
KUKRI_HOST_DEVICE void print(const T& tensor) {
  constexpr int rows = rank(T::layout) == 1 ? 1 : extent_of<T, 0>;
  print_layout(tensor);
  for (int row = 0; row < rows; ++row) {
    for (int i = row; i < size_of<T>; i += rows) detail::print_element(tensor, i);
    arch::print("\n");
  }
}

template <class T>
KUKRI_HOST_DEVICE void print(const GlobalMatrix<T>& matrix) {
  print_layout(matrix);
  for (int row = 0; row < matrix.rows; ++row) {
    for (int column = 0; column < matrix.columns; ++column) detail::print_element(matrix, row, column);
    arch::print("\n");
  }
}

}  // namespace kukri
