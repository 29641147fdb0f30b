// Tensors: memory seen through a layout.
#pragma once

#include "kukri/layout/offset.hpp"
#include "kukri/layout/swizzle.hpp"

namespace kukri {

/// Elements at the offsets that a compile-time layout gives, usually in shared memory. The swizzle acts on
/// byte offsets, so `data` is aligned to the length at which its pattern repeats.
template <class T, Layout layout, Swizzle swizzle = Swizzle{}>
struct Tensor {
  T* data;

  /// One index for the whole tensor, or one for each mode.
  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) const {
    const int bytes = swizzled<swizzle>(offset<layout>(indices...) * int{sizeof(T)});
    return *reinterpret_cast<T*>(reinterpret_cast<char*>(data) + bytes);
  }
};

/// A matrix whose extents and strides are known only at run time. Offsets are 64-bit.
template <class T>
struct GlobalMatrix {
  T* data;
  int rows;
  int columns;
  int64_t row_stride;
  int64_t column_stride;

  KUKRI_HOST_DEVICE T& operator()(int row, int column) const {
    return data[row * row_stride + column * column_stride];
  }
  KUKRI_HOST_DEVICE bool contains(int row, int column) const { return row < rows && column < columns; }
  /// Zero outside the matrix.
  KUKRI_HOST_DEVICE T read(int row, int column) const {
    return contains(row, column) ? (*this)(row, column) : T{};
  }
  KUKRI_HOST_DEVICE GlobalMatrix transposed() const {
    return {data, columns, rows, column_stride, row_stride};
  }
};

}  // namespace kukri
