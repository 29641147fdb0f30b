// A layout maps an index, or a nested coordinate, to an offset. It is an ordinary value: the same functions
// run at compile time, where a layout may be a template argument, and on the host.
#pragma once

#include "kukri/layout/fault.hpp"

namespace kukri {

/// Written `(4,(2,3)):(1,(4,8))`, and stored as it is written: the extents and strides from left to right,
/// each with the parentheses around it. The first mode runs fastest.
struct Layout {
  static constexpr int max_leaves = 32;
  static constexpr int max_depth = 16;

  struct Leaf {
    int64_t extent, stride;
    int16_t opens, closes;
  };

  int leaf_count = 0;
  LayoutFault fault;  ///< Set in place of a result; every operation hands it on.
  Leaf leaves[max_leaves] = {};

  /// The offset of `index`. Past the layout's size, its last leaf runs on.
  KUKRI_HOST_DEVICE constexpr int64_t operator()(int64_t index) const {
    if (fault) detail::faulty_layout_pass_it_to_checked(fault);
    int64_t result = 0;
    for (int i = 0; i < leaf_count; ++i) {
      result += (i + 1 < leaf_count ? index % leaves[i].extent : index) * leaves[i].stride;
      index /= leaves[i].extent;
    }
    return result;
  }
};

/// `layout`, or a compile error with the reason and numbers of its fault.
template <Layout layout>
KUKRI_HOST_DEVICE constexpr Layout checked() {
  static_assert(
      detail::LayoutCheck<layout.fault.error, layout.fault.a, layout.fault.b, layout.fault.c>::passed);
  return layout;
}

namespace detail {

inline constexpr int64_t largest_offset = 0x7fffffffffffffff;

KUKRI_HOST_DEVICE constexpr int64_t magnitude(int64_t x) { return x < 0 ? -x : x; }

KUKRI_HOST_DEVICE constexpr bool product_overflows(int64_t a, int64_t b) {
  return a < -largest_offset || b < -largest_offset ||
         (b != 0 && magnitude(a) > largest_offset / magnitude(b));
}

KUKRI_HOST_DEVICE constexpr Layout refused(LayoutError error, int64_t a = 0, int64_t b = 0, int64_t c = 0) {
  return {.fault = {error, a, b, c}};
}

KUKRI_HOST_DEVICE constexpr void push(Layout& layout, const Layout::Leaf& leaf) {
  if (layout.fault) return;
  if (layout.leaf_count == Layout::max_leaves) {
    layout = refused(LayoutError::more_than_A_integers, Layout::max_leaves);
  } else {
    layout.leaves[layout.leaf_count++] = leaf;
  }
}

/// Adds `mode` to a row of modes that `enclose` will finish.
KUKRI_HOST_DEVICE constexpr void append(Layout& row, const Layout& mode) {
  if (mode.fault && !row.fault) row = mode;
  for (int i = 0; i < mode.leaf_count; ++i) push(row, mode.leaves[i]);
}

KUKRI_HOST_DEVICE constexpr void enclose(Layout& row) {
  if (row.leaf_count == 0) return;
  ++row.leaves[0].opens;
  ++row.leaves[row.leaf_count - 1].closes;
}

template <class... Modes>
KUKRI_HOST_DEVICE constexpr Layout nested(const Modes&... modes) {
  Layout row;
  (append(row, modes), ...);
  enclose(row);
  return row;
}

/// Every layout passes here, so that no size or offset of a faultless layout overflows.
KUKRI_HOST_DEVICE constexpr Layout validated(const Layout& layout) {
  int64_t size = 1, span = 1;
  int depth = 0;
  for (int i = 0; i < layout.leaf_count; ++i) {
    const int64_t extent = layout.leaves[i].extent, stride = layout.leaves[i].stride;
    if (extent < 1) return refused(LayoutError::extent_A_is_not_positive, extent);
    if (product_overflows(size, extent)) return refused(LayoutError::A_times_B_overflows, size, extent);
    if (product_overflows(extent, stride)) return refused(LayoutError::A_times_B_overflows, extent, stride);
    const int64_t reach = (extent - 1) * magnitude(stride);
    if (reach > largest_offset - span) return refused(LayoutError::A_plus_B_overflows, span, reach);
    size *= extent;
    span += reach;
    depth += layout.leaves[i].opens;
    if (depth > Layout::max_depth) return refused(LayoutError::nested_deeper_than_A, Layout::max_depth);
    depth -= layout.leaves[i].closes;
  }
  return layout;
}

/// The layout whose modes were appended to `row`.
KUKRI_HOST_DEVICE constexpr Layout from_modes(Layout row) {
  enclose(row);
  return validated(row);
}

/// Adds a leaf to a flat row, or lengthens the last one where the new leaf continues it.
KUKRI_HOST_DEVICE constexpr void push_merged(Layout& row, int64_t extent, int64_t stride) {
  if (extent == 1) return;
  if (row.leaf_count > 0) {
    Layout::Leaf& last = row.leaves[row.leaf_count - 1];
    if (!product_overflows(last.extent, last.stride) && last.extent * last.stride == stride &&
        !product_overflows(last.extent, extent)) {
      last.extent *= extent;
      return;
    }
  }
  push(row, {extent, stride, 0, 0});
}

/// The layout of a flat row: `1:0` if it is empty, and without parentheses if it has one leaf.
KUKRI_HOST_DEVICE constexpr Layout from_leaves(Layout row) {
  if (row.leaf_count == 0) push(row, {1, 0, 0, 0});
  return row.leaf_count > 1 ? from_modes(row) : validated(row);
}

}  // namespace detail

/// An integer, or nested braces of integers: a shape, a stride or a coordinate.
struct IntTuple {
  Layout nest;  ///< The integers are its extents.

  KUKRI_HOST_DEVICE constexpr IntTuple(int64_t value) { detail::push(nest, {value, 0, 0, 0}); }
  // Braces deduce no template arguments, hence one constructor for each length.
  using Item = const IntTuple&;
  KUKRI_HOST_DEVICE constexpr IntTuple(Item a, Item b) : nest(detail::nested(a.nest, b.nest)) {}
  KUKRI_HOST_DEVICE constexpr IntTuple(Item a, Item b, Item c)
      : nest(detail::nested(a.nest, b.nest, c.nest)) {}
  KUKRI_HOST_DEVICE constexpr IntTuple(Item a, Item b, Item c, Item d)
      : nest(detail::nested(a.nest, b.nest, c.nest, d.nest)) {}
  KUKRI_HOST_DEVICE constexpr IntTuple(Item a, Item b, Item c, Item d, Item e)
      : nest(detail::nested(a.nest, b.nest, c.nest, d.nest, e.nest)) {}
  KUKRI_HOST_DEVICE constexpr IntTuple(Item a, Item b, Item c, Item d, Item e, Item f)
      : nest(detail::nested(a.nest, b.nest, c.nest, d.nest, e.nest, f.nest)) {}
};

/// `make_layout({4, {2, 3}}, {1, {4, 8}})` is `(4,(2,3)):(1,(4,8))`.
KUKRI_HOST_DEVICE constexpr Layout make_layout(const IntTuple& shape, const IntTuple& stride) {
  if (shape.nest.fault) return shape.nest;
  Layout result = shape.nest;
  for (int i = 0; i < greater(result.leaf_count, stride.nest.leaf_count); ++i) {
    const Layout::Leaf& given = stride.nest.leaves[i];
    if (i >= lesser(result.leaf_count, stride.nest.leaf_count) || given.opens != result.leaves[i].opens ||
        given.closes != result.leaves[i].closes) {
      return detail::refused(LayoutError::shape_and_stride_nest_differently_at_integer_A, i);
    }
    result.leaves[i].stride = given.extent;
  }
  return detail::validated(result);
}

/// The compact layout of `shape`: it maps each index to itself.
KUKRI_HOST_DEVICE constexpr Layout make_layout(const IntTuple& shape) {
  Layout result = detail::validated(shape.nest);
  int64_t stride = 1;
  for (int i = 0; i < result.leaf_count; ++i) {
    result.leaves[i].stride = stride;
    stride *= result.leaves[i].extent;
  }
  return result;
}

/// The number of indices.
KUKRI_HOST_DEVICE constexpr int64_t size(const Layout& layout) {
  if (layout.fault) detail::faulty_layout_pass_it_to_checked(layout.fault);
  int64_t result = 1;
  for (int i = 0; i < layout.leaf_count; ++i) result *= layout.leaves[i].extent;
  return result;
}

/// The number of offsets from the lowest to the highest: the storage that the layout needs.
KUKRI_HOST_DEVICE constexpr int64_t cosize(const Layout& layout) {
  if (layout.fault) detail::faulty_layout_pass_it_to_checked(layout.fault);
  int64_t result = 1;
  for (int i = 0; i < layout.leaf_count; ++i) {
    result += (layout.leaves[i].extent - 1) * detail::magnitude(layout.leaves[i].stride);
  }
  return result;
}

/// The number of top-level modes. A bare `8:1` has one, itself.
KUKRI_HOST_DEVICE constexpr int rank(const Layout& layout) {
  int modes = 0, depth = 0;
  for (int i = 0; i < layout.leaf_count; ++i) {
    depth += layout.leaves[i].opens - layout.leaves[i].closes;
    modes += depth <= 1;
  }
  return modes;
}

/// Top-level mode `which`, as a layout of its own.
KUKRI_HOST_DEVICE constexpr Layout mode(const Layout& layout, int64_t which) {
  if (layout.fault) return layout;
  Layout result;
  int modes = 0, depth = 0;
  for (int i = 0; i < layout.leaf_count; ++i) {
    Layout::Leaf leaf = layout.leaves[i];
    depth += leaf.opens - leaf.closes;
    if (i == 0 && leaf.opens > 0) --leaf.opens;
    if (depth == 0 && leaf.closes > 0) --leaf.closes;
    if (modes == which) detail::push(result, leaf);
    modes += depth <= 1;
  }
  return result.leaf_count > 0 ? result : detail::refused(LayoutError::no_mode_A_in_rank_B, which, modes);
}

/// The same function of an index, flat and with the fewest leaves.
KUKRI_HOST_DEVICE constexpr Layout coalesce(const Layout& layout) {
  if (layout.fault) return layout;
  Layout row;
  for (int i = 0; i < layout.leaf_count; ++i) {
    detail::push_merged(row, layout.leaves[i].extent, layout.leaves[i].stride);
  }
  return detail::from_leaves(row);
}

}  // namespace kukri
