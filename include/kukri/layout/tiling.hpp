// Cutting a layout into tiles (the divides) and repeating one as a tile (the products).
#pragma once

#include "kukri/layout/algebra.hpp"

namespace kukri {

/// One layout, which applies to the whole of its target, or a tiler for each of the target's first modes.
struct Tiler {
  Layout layouts;  ///< Nested as the tilers are.
  Layout nesting;  ///< Has a leaf where `layouts` has a whole layout.

  KUKRI_ALGEBRA Tiler(const Layout& layout) : layouts(layout), nesting(IntTuple(1).nest) {}
  /// `n` stands for `n:1`.
  KUKRI_ALGEBRA Tiler(int64_t extent) : Tiler(make_layout(extent)) {}
  KUKRI_ALGEBRA Tiler(const Layout& nested_layouts, const Layout& their_nesting)
      : layouts(detail::validated(nested_layouts)), nesting(their_nesting) {}
};

/// `by_mode(128, make_layout(4, 2))` is `[128:1,4:2]`.
template <class... Tilers>
KUKRI_ALGEBRA Tiler by_mode(const Tilers&... tilers) {
  return {detail::nested(Tiler(tilers).layouts...), detail::nested(Tiler(tilers).nesting...)};
}

KUKRI_ALGEBRA Tiler mode(const Tiler& tiler, int64_t which) {
  return {mode(tiler.layouts, which), mode(tiler.nesting, which)};
}

namespace detail {

KUKRI_ALGEBRA bool is_leaf(const Layout& layout) { return layout.leaves[0].opens == 0; }

KUKRI_ALGEBRA void append_modes(Layout& row, const Layout& layout, int first = 0) {
  if (layout.fault) append(row, layout);
  for (int i = first; i < rank(layout); ++i) append(row, mode(layout, i));
}

KUKRI_ALGEBRA Layout mode_or_unit(const Layout& layout, int which) {
  return layout.fault || which < rank(layout) ? mode(layout, which) : make_layout(1, 0);
}

enum class Tiling { compose, divide, multiply };

KUKRI_ALGEBRA Layout tile_whole(Tiling tiling, const Layout& layout, const Layout& tile) {
  if (tiling == Tiling::compose) return composition(layout, tile);
  if (tiling == Tiling::divide) return composition(layout, concatenate(tile, complement(tile, size(layout))));
  return concatenate(layout, composition(free_places(layout), tile));
}

KUKRI_ALGEBRA Layout tile_modes(Tiling tiling, const Layout& layout, const Tiler& tiler) {
  if (layout.fault) return layout;
  if (tiler.layouts.fault) return tiler.layouts;
  if (is_leaf(tiler.nesting)) return tile_whole(tiling, layout, tiler.layouts);
  const int tiled = rank(tiler.nesting);
  if (tiled > rank(layout)) return refused(LayoutError::A_modes_given_for_rank_B, tiled, rank(layout));
  Layout row;
  for (int i = 0; i < tiled; ++i) append(row, tile_modes(tiling, mode(layout, i), mode(tiler, i)));
  if (tiling != Tiling::compose) append_modes(row, layout, tiled);
  return from_modes(row);
}

/// Turns `((a,b),(c,d),e)`, whose pairs came from a tiler with this nesting, into `((a,c),(b,d,e))`.
KUKRI_ALGEBRA Layout zip_pairs(const Layout& pairs, const Layout& nesting) {
  if (pairs.fault || is_leaf(nesting)) return pairs;
  Layout firsts, seconds;
  for (int i = 0; i < rank(nesting); ++i) {
    const Layout pair = zip_pairs(mode(pairs, i), mode(nesting, i));
    append(firsts, mode(pair, 0));
    append(seconds, mode(pair, 1));
  }
  append_modes(seconds, pairs, rank(nesting));
  return concatenate(from_modes(firsts), from_modes(seconds));
}

/// Turns `(a,(b,c))` into `(a,b,c)`.
KUKRI_ALGEBRA Layout unpack_second(const Layout& pair) {
  Layout row = mode(pair, 0);
  append_modes(row, mode(pair, 1));
  return from_modes(row);
}

/// Pairs mode i of `a` with mode i of `b`.
KUKRI_ALGEBRA Layout pair_modes(const Layout& a, const Layout& b) {
  if (a.fault) return a;
  Layout row;
  for (int i = 0; i < greater(rank(a), rank(b)); ++i)
    append(row, nested(mode_or_unit(a, i), mode_or_unit(b, i)));
  return from_modes(row);
}

/// Where the copies of `block` start, with one mode for each of `grid`'s.
KUKRI_ALGEBRA Layout block_starts(const Layout& block, const Layout& grid) {
  return composition(free_places(block), is_leaf(grid) ? concatenate(grid) : grid);
}

}  // namespace detail

/// Composes each mode with its tiler. Modes past the tiler's are dropped.
KUKRI_ALGEBRA Layout composition(const Layout& layout, const Tiler& tiler) {
  return detail::tile_modes(detail::Tiling::compose, layout, tiler);
}

/// `(place in a tile, which tile)`, or such a pair in each tiled mode. The count of tiles rounds up.
KUKRI_ALGEBRA Layout logical_divide(const Layout& layout, const Tiler& tiler) {
  return detail::tile_modes(detail::Tiling::divide, layout, tiler);
}

/// `((tile modes...), (rest modes...))`.
KUKRI_ALGEBRA Layout zipped_divide(const Layout& layout, const Tiler& tiler) {
  return detail::zip_pairs(logical_divide(layout, tiler), tiler.nesting);
}

/// `((tile modes...), rest modes...)`.
KUKRI_ALGEBRA Layout tiled_divide(const Layout& layout, const Tiler& tiler) {
  return detail::unpack_second(zipped_divide(layout, tiler));
}

/// `(block, which copy)`, with the copies arranged as `grid` says, or such a pair in each tiled mode.
KUKRI_ALGEBRA Layout logical_product(const Layout& block, const Tiler& grid) {
  return detail::tile_modes(detail::Tiling::multiply, block, grid);
}

/// `((block modes...), (grid modes...))`.
KUKRI_ALGEBRA Layout zipped_product(const Layout& block, const Tiler& grid) {
  return detail::zip_pairs(logical_product(block, grid), grid.nesting);
}

/// `((block modes...), grid modes...)`.
KUKRI_ALGEBRA Layout tiled_product(const Layout& block, const Tiler& grid) {
  return detail::unpack_second(zipped_product(block, grid));
}

/// Whole copies of `block` side by side: mode i is `(block's mode i, grid's mode i)`.
KUKRI_ALGEBRA Layout blocked_product(const Layout& block, const Layout& grid) {
  return detail::pair_modes(block, detail::block_starts(block, grid));
}

/// Copies of `block` interleaved: mode i is `(grid's mode i, block's mode i)`.
KUKRI_ALGEBRA Layout raked_product(const Layout& block, const Layout& grid) {
  return detail::pair_modes(detail::block_starts(block, grid), block);
}

/// Copies of `block`, along the first mode first, that fill `shape` exactly.
KUKRI_ALGEBRA Layout tile_to_shape(const Layout& block, const IntTuple& shape) {
  const Layout target = make_layout(shape);
  if (block.fault) return block;
  if (target.fault) return target;
  if (rank(target) < rank(block)) {
    return detail::refused(LayoutError::A_modes_given_for_rank_B, rank(target), rank(block));
  }
  Layout grid;
  int64_t copies = 1;
  for (int i = 0; i < rank(target); ++i) {
    const int64_t whole = size(mode(target, i)), part = size(detail::mode_or_unit(block, i));
    if (whole % part != 0) return detail::refused(LayoutError::extent_A_is_no_multiple_of_B, whole, part);
    detail::push(grid, {whole / part, copies, 0, 0});
    copies *= whole / part;
  }
  return blocked_product(block, detail::from_modes(grid));
}

}  // namespace kukri
