// A kernel parameter that TMA reads or writes. Its type gives the box, so Kernel::launch encodes the map
// itself.
#pragma once

#include "kukri/tile/misuse.hpp"
#include "kukri/tile/shared_tile.hpp"

namespace kukri {

struct TmaOptions {
  arch::Eviction eviction = arch::Eviction::normal;
  uint16_t receivers = 0;  ///< A bit for each block of the cluster that gets the data. None means this one.
  int first_row = 0;       ///< Of the tile, if that is taller than the box.
};

/// An array with `Rank` axes, moved in pieces of `format` over its last two. Pass it as KUKRI_GRID_CONSTANT.
/// Coordinates are in elements, outermost first, and the last must fall on a multiple of 16 bytes.
template <class T, TileFormat format, int Rank = 2>
struct TmaTensor {
  /// Not an alias, which nvcc would misspell when it writes out the host's code.
  struct Tile : SharedTile<Bare<T>, format> {
    using SharedTile<Bare<T>, format>::SharedTile;
  };
  static constexpr int tile_bytes = format.bytes();

  arch::TensorMap map;
  int extents[Rank];

  /// One thread starts the load. It completes `tile_bytes` on `barrier`, with zeros for what lies outside.
  template <TileFormat target>
  KUKRI_DEVICE void load(const SharedTile<Bare<T>, target>& tile, const Array<int, Rank>& at,
                         arch::Mbarrier* barrier, TmaOptions options = {}) const {
    static_assert(require<target.columns == format.columns, Misuse::tile_of_A_columns_for_a_tensor_map_of_B,
                          target.columns, format.columns>);
    static_assert(require<target.rows % format.rows == 0, Misuse::tile_of_A_rows_for_a_box_of_B, target.rows,
                          format.rows>);
    tma_load<format.columns>(tile, options.first_row, 0, {&map, options.eviction, options.receivers},
                             innermost_first(at), barrier);
  }

  /// One thread starts the store, as a group for arch::tma_store_wait_read. What overhangs is dropped.
  KUKRI_DEVICE void store(const SharedTile<Bare<T>, format>& tile, const Array<int, Rank>& at,
                          arch::Eviction eviction = arch::Eviction::normal) const {
    static_assert(is_same<T, Bare<T>>, "this TmaTensor's elements are const");
    tma_store(&map, innermost_first(at), tile, eviction);
  }

  /// A whole warp stores a tile that it has just written. The same lane issues it each time.
  KUKRI_DEVICE void store_from_warp(const SharedTile<Bare<T>, format>& tile, const Array<int, Rank>& at,
                                    arch::Eviction eviction = arch::Eviction::normal) const {
    // Orders every lane's writes before TMA's reads.
    arch::fence_async_proxy();
    arch::sync_warp();
    if (arch::elect_one()) store(tile, at, eviction);
  }

 private:
  KUKRI_DEVICE static Array<int, Rank> innermost_first(const Array<int, Rank>& at) {
    Array<int, Rank> reversed;
    KUKRI_UNROLL
    for (int axis = 0; axis < Rank; ++axis) reversed[axis] = at[Rank - 1 - axis];
    return reversed;
  }
};

}  // namespace kukri
