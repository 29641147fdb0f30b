// Tensors: memory seen through a layout.
#pragma once

#include "kukri/layout/offset.hpp"
#include "kukri/layout/swizzle.hpp"

namespace kukri {

template <class T>
struct Unqualified {
  using Type = T;
};
template <class T>
struct Unqualified<const T> : Unqualified<T> {};
template <class T>
struct Unqualified<T&> : Unqualified<T> {};

/// T without `const` or `&`.
template <class T>
using Bare = typename Unqualified<T>::Type;

namespace detail {

template <class T>
KUKRI_HOST_DEVICE T& at_byte(T* data, int bytes) {
  return *reinterpret_cast<T*>(reinterpret_cast<char*>(const_cast<Bare<T>*>(data)) + bytes);
}

}  // namespace detail

/// Part of a swizzled Tensor. It keeps its own `origin`, because moving `data` would move the pattern.
template <class T, Layout offsets, Swizzle byte_swizzle>
struct SwizzledPart {
  using Element = T;
  static constexpr Layout layout = offsets;
  static constexpr Swizzle swizzle = byte_swizzle;

  T* data;
  int origin;

  /// Whole periods of the pattern go round the swizzle, so that a constant index leaves an immediate offset.
  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) const {
    constexpr int period = 1 << (swizzle.base + swizzle.bits + greater(swizzle.shift, -swizzle.shift));
    const int bytes = offset<offsets>(indices...) * int{sizeof(T)}, within = bytes & (period - 1);
    return detail::at_byte(data, swizzled<byte_swizzle>(origin * int{sizeof(T)} + within) + (bytes - within));
  }

  template <Layout part>
  KUKRI_HOST_DEVICE SwizzledPart<T, part, byte_swizzle> view(int start) const {
    return {data, origin + start};
  }
};

/// Elements at the offsets that a compile-time layout gives, usually in shared memory. The swizzle acts on
/// byte offsets, so `data` is aligned to the length at which its pattern repeats.
template <class T, Layout offsets, Swizzle byte_swizzle = Swizzle{}>
struct Tensor {
  using Element = T;
  static constexpr Layout layout = offsets;
  static constexpr Swizzle swizzle = byte_swizzle;

  T* data;

  /// One index for the whole tensor, or one for each mode.
  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) const {
    return detail::at_byte(data, swizzled<byte_swizzle>(offset<offsets>(indices...) * int{sizeof(T)}));
  }

  /// The elements at the offsets `start + part(i)`. Everything in tile/views.hpp is built on this.
  template <Layout part>
  KUKRI_HOST_DEVICE auto view(int start) const {
    if constexpr (byte_swizzle.bits == 0) {
      return Tensor<T, part>{data + start};
    } else {
      return SwizzledPart<T, part, byte_swizzle>{data, start};
    }
  }
};

/// A tensor that owns its elements. Indexed only by constants, after unrolling, they are registers.
template <class T, Layout offsets>
struct Fragment {
  using Element = T;
  static constexpr Layout layout = offsets;

  alignas(16) Array<T, cosize(offsets)> values;

  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) {
    return values[offset<offsets>(indices...)];
  }
  template <class... Indices>
  KUKRI_HOST_DEVICE const T& operator()(Indices... indices) const {
    return values[offset<offsets>(indices...)];
  }

  template <Layout part>
  KUKRI_HOST_DEVICE Tensor<T, part> view(int start) {
    return {values.values + start};
  }
  template <Layout part>
  KUKRI_HOST_DEVICE Tensor<const T, part> view(int start) const {
    return {values.values + start};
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
  /// What lies below and to the right of (row, column), which may be nothing.
  KUKRI_HOST_DEVICE GlobalMatrix from(int row, int column) const {
    return {data + row * row_stride + column * column_stride, rows - row, columns - column, row_stride,
            column_stride};
  }
};

}  // namespace kukri
