// How a kernel applies a compile-time layout to run-time indices. Only the layout's integers reach the
// generated code, as the constants of the shifts and masks that one would write by hand.
#pragma once

#include "kukri/layout/layout.hpp"

namespace kukri {
namespace detail {

template <Layout flat, int leaf = 0>
KUKRI_HOST_DEVICE constexpr uint32_t flat_offset(uint32_t index) {
  constexpr auto extent = static_cast<uint32_t>(flat.leaves[leaf].extent);
  constexpr auto stride = static_cast<uint32_t>(flat.leaves[leaf].stride);
  if constexpr (leaf + 1 >= flat.leaf_count) {
    return index * stride;
  } else {
    return index % extent * stride + flat_offset<flat, leaf + 1>(index / extent);
  }
}

template <Layout layout, int which = 0, class... Rest>
KUKRI_HOST_DEVICE constexpr uint32_t offset_by_mode(uint32_t index, Rest... rest) {
  const uint32_t first = flat_offset<coalesce(mode(layout, which))>(index);
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + offset_by_mode<layout, which + 1>(rest...);
  }
}

template <int indices, int rank, int64_t size, int64_t cosize>
struct OffsetCheck {
  static_assert(indices == 1 || indices == rank, "offset takes one index, or one for each mode");
  static_assert(size <= 0x7fffffff && cosize <= 0x7fffffff, "offset computes in 32 bits");
  static constexpr bool passed = true;
};

}  // namespace detail

/// The offset of one index into the whole layout, or of one index for each of its top-level modes. An index
/// must be within its extent.
template <Layout layout, class... Indices>
KUKRI_HOST_DEVICE constexpr int offset(Indices... indices) {
  if constexpr (layout.fault.error != LayoutError::none) {
    return detail::LayoutCheck<layout.fault.error, layout.fault.a, layout.fault.b, layout.fault.c>::passed;
  } else {
    static_assert(
        detail::OffsetCheck<sizeof...(indices), rank(layout), size(layout), cosize(layout)>::passed);
    if constexpr (sizeof...(indices) == 1) {
      return static_cast<int>(detail::flat_offset<coalesce(layout)>(static_cast<uint32_t>(indices)...));
    } else {
      return static_cast<int>(detail::offset_by_mode<layout>(static_cast<uint32_t>(indices)...));
    }
  }
}

}  // namespace kukri
