// Coordinates, and the parts of a layout that they pick: a slice, a block's tile, a thread's share.
#pragma once

#include "kukri/layout/tiling.hpp"

namespace kukri {

/// In a coordinate, keeps the whole mode. Written `_` in text.
inline constexpr int64_t whole_mode = -detail::largest_offset - 1;

/// Part of a layout: its element `i` is at `offset + layout(i)`. A fault is in `layout`.
struct Slice {
  Layout layout;
  int64_t offset = 0;
};

namespace detail {

/// Adds the modes that `coordinate` keeps to the row in `result`, and the offsets of the others to its
/// offset.
KUKRI_ALGEBRA void slice_into(Slice& result, const Layout& layout, const Layout& coordinate) {
  const int64_t index = coordinate.leaves[0].extent;
  if (layout.fault || coordinate.fault) {
    append(result.layout, layout.fault ? layout : coordinate);
  } else if (!is_leaf(coordinate) && rank(coordinate) != rank(layout)) {
    append(result.layout, refused(LayoutError::A_modes_given_for_rank_B, rank(coordinate), rank(layout)));
  } else if (!is_leaf(coordinate)) {
    for (int i = 0; i < rank(layout); ++i) slice_into(result, mode(layout, i), mode(coordinate, i));
  } else if (index == whole_mode) {
    append(result.layout, layout);
  } else if (index < 0 || index >= size(layout)) {
    append(result.layout, refused(LayoutError::coordinate_A_is_outside_extent_B, index, size(layout)));
  } else {
    result.offset += layout(index);
  }
}

/// Whether a projection keeps mode `which`. The projection `1` keeps every mode.
KUKRI_ALGEBRA bool keeps(const IntTuple& projection, int which) {
  return mode(projection.nest, is_leaf(projection.nest) ? 0 : which).leaves[0].extent != 0;
}

/// The modes of `modes` that `projection` keeps.
KUKRI_ALGEBRA Layout project(const Layout& modes, const IntTuple& projection) {
  if (modes.fault) return modes;
  if (!is_leaf(projection.nest) && rank(projection.nest) != rank(modes)) {
    return refused(LayoutError::A_modes_given_for_rank_B, rank(projection.nest), rank(modes));
  }
  Layout row;
  for (int i = 0; i < rank(modes); ++i) {
    if (keeps(projection, i)) append(row, mode(modes, i));
  }
  if (row.leaf_count == 0) return refused(LayoutError::projection_keeps_no_mode);
  if (!is_leaf(modes)) enclose(row);
  return row;
}

KUKRI_ALGEBRA IntTuple as_tuple(const Layout& nest) {
  IntTuple tuple = 0;
  tuple.nest = nest;
  return tuple;
}

}  // namespace detail

/// The nested coordinate of `index`, with one integer for each leaf. A fault is in its `nest`.
KUKRI_ALGEBRA IntTuple coordinate(const Layout& layout, int64_t index) {
  if (!layout.fault && (index < 0 || index >= size(layout))) {
    return detail::as_tuple(
        detail::refused(LayoutError::coordinate_A_is_outside_extent_B, index, size(layout)));
  }
  IntTuple result = detail::as_tuple(layout);
  for (int i = 0; i < layout.leaf_count; ++i) {
    result.nest.leaves[i].extent = index % layout.leaves[i].extent;
    index /= layout.leaves[i].extent;
  }
  return result;
}

/// The modes where `where` has `whole_mode`, starting at the offset of its other integers. One integer may
/// stand for a nested mode. If no mode is kept, the layout is `1:0` and the offset is the coordinate's.
KUKRI_ALGEBRA Slice slice(const Layout& layout, const IntTuple& where) {
  Slice result;
  detail::slice_into(result, layout, where.nest);
  const bool bare = result.layout.leaf_count == 0 || detail::is_leaf(where.nest);
  if (result.layout.leaf_count == 0) detail::push(result.layout, {1, 0, 0, 0});
  if (!bare) result.layout = detail::from_modes(result.layout);
  return result;
}

/// The tile at `where`: `(tile modes..., modes of the grid of tiles that "where" keeps or omits...)`.
KUKRI_ALGEBRA Slice local_tile(const Layout& layout, const Tiler& tiler, const IntTuple& where) {
  const Layout zipped = zipped_divide(layout, tiler), grid = mode(zipped, 1);
  Layout padded = where.nest;
  if (!detail::is_leaf(padded)) {
    padded = {};
    detail::append_modes(padded, where.nest);
    for (int i = rank(where.nest); i < rank(grid); ++i) detail::push(padded, {whole_mode, 0, 0, 0});
    detail::enclose(padded);
  }
  Slice result;
  detail::append_modes(result.layout, mode(zipped, 0));
  detail::slice_into(result, grid, padded);
  result.layout = detail::from_modes(result.layout);
  return result;
}

/// The same, after dropping the modes of `tiler` and `where` at which `projection` has 0. So one (M,N,K)
/// tiler serves A with `{1, 0, 1}`, B with `{0, 1, 1}` and D with `{1, 1, 0}`.
KUKRI_ALGEBRA Slice local_tile(const Layout& layout, const Tiler& tiler, const IntTuple& where,
                               const IntTuple& projection) {
  const Tiler projected = {detail::project(tiler.layouts, projection),
                           detail::project(tiler.nesting, projection)};
  return local_tile(layout, projected, detail::as_tuple(detail::project(where.nest, projection)));
}

/// Deals the elements of `layout` out to threads, and maps `(thread, value)` to their offsets. `threads` maps
/// a place in a grid of threads to the thread's number; that grid is repeated over the layout, and must
/// divide it. Threads that differ only along modes at which `projection` has 0 get the same elements.
KUKRI_ALGEBRA Layout partition(const Layout& layout, const Layout& threads, const IntTuple& projection = 1) {
  const Layout kept = detail::project(threads, projection), place_of_thread = right_inverse(threads);
  if (layout.fault) return layout;
  if (kept.fault) return kept;
  if (size(place_of_thread) != size(threads)) {
    return detail::refused(LayoutError::threads_are_not_numbered_from_0_to_A, size(threads) - 1);
  }
  // A bare count of threads deals out the whole layout, and not only its first mode.
  const Layout target = detail::is_leaf(threads) ? concatenate(layout) : layout;
  if (rank(kept) > rank(target))
    return detail::refused(LayoutError::A_modes_given_for_rank_B, rank(kept), rank(target));
  Layout starts, values;
  for (int i = 0, next = 0; i < rank(threads); ++i) {
    const int64_t count = size(mode(threads, i));
    if (!detail::keeps(projection, i)) {
      detail::push(starts, {count, 0, 0, 0});
      continue;
    }
    const Layout dealt = mode(target, next++), pair = logical_divide(dealt, count);
    if (size(dealt) % count != 0)
      return detail::refused(LayoutError::extent_A_is_no_multiple_of_B, size(dealt), count);
    detail::append(starts, mode(pair, 0));
    detail::append(values, mode(pair, 1));
  }
  detail::append_modes(values, target, rank(kept));
  return concatenate(composition(detail::from_modes(starts), place_of_thread), detail::from_modes(values));
}

/// One thread's share under `partition`.
KUKRI_ALGEBRA Slice local_partition(const Layout& layout, const Layout& threads, int64_t thread,
                                    const IntTuple& projection = 1) {
  const Slice share = slice(partition(layout, threads, projection), {thread, whole_mode});
  return {mode(share.layout, 0), share.offset};
}

}  // namespace kukri
