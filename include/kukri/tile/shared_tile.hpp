// A swizzled tile in shared memory, and the TMA copies that fill and drain it.
#pragma once

#include "kukri/arch/tma.hpp"
#include "kukri/tile/format.hpp"
#include "kukri/tile/tensor.hpp"

namespace kukri {

/// Indexed by (row, column). `data` is aligned to eight rows of a slab.
template <class T, TileFormat format>
struct SharedTile : Tensor<T, format.layout(), format.swizzle()> {
  static_assert(sizeof(T) == format.element_bytes, "the format's element_bytes must be the size of T");

  KUKRI_HOST_DEVICE explicit SharedTile(void* memory) { this->data = static_cast<T*>(memory); }

  /// Where a box or a wgmma operand starts. The hardware applies the swizzle to addresses that follow from
  /// it.
  KUKRI_HOST_DEVICE T* corner(int row, int column) const {
    static_assert(format.swizzling == Swizzling::chunks, "TMA and wgmma swizzle by chunks");
    return this->data + offset<format.layout()>(row, column);
  }

  /// The 16 bytes from (row, column), which a swizzle never parts.
  KUKRI_HOST_DEVICE Chunk& chunk(int row, int column) const {
    return reinterpret_cast<Chunk&>((*this)(row, column));
  }
};

/// How TMA reads a tensor. Blocks of a cluster that need the same tile each load a share of it, for them all.
struct TmaSource {
  const arch::TensorMap* map;
  arch::Eviction eviction = arch::Eviction::normal;
  uint16_t receivers = 0;  ///< A bit for each rank that gets the data. None means this block alone.
};

/// One thread loads `columns` columns from `from` (column, row, outer axes) to (row, column) of the tile. The
/// map's box is one slab wide, and gives the number of rows.
template <int columns, class T, TileFormat format, int Rank>
KUKRI_DEVICE void tma_load(const SharedTile<T, format>& tile, int row, int column, const TmaSource& source,
                           Array<int, Rank> from, arch::Mbarrier* barrier) {
  constexpr int slab_columns = format.slab_columns();
  KUKRI_UNROLL
  for (int slab = 0; slab < columns; slab += slab_columns) {
    T* to = tile.corner(row, column + slab);
    if (source.receivers != 0) {
      arch::tma_load_multicast(to, source.map, from, barrier, source.receivers, source.eviction);
    } else {
      arch::tma_load(to, source.map, from, barrier, source.eviction);
    }
    from[0] += slab_columns;
  }
}

/// Loads the whole tile.
template <class T, TileFormat format, int Rank>
KUKRI_DEVICE void tma_load(const SharedTile<T, format>& tile, const TmaSource& source,
                           const Array<int, Rank>& from, arch::Mbarrier* barrier) {
  tma_load<format.columns>(tile, 0, 0, source, from, barrier);
}

/// One thread stores the whole tile at `to`, as one group of stores.
template <class T, TileFormat format, int Rank>
KUKRI_DEVICE void tma_store(const arch::TensorMap* map, Array<int, Rank> to,
                            const SharedTile<T, format>& tile,
                            arch::Eviction eviction = arch::Eviction::normal) {
  constexpr int slab_columns = format.slab_columns();
  KUKRI_UNROLL
  for (int slab = 0; slab < int{format.columns}; slab += slab_columns) {
    arch::tma_store(map, to, tile.corner(0, slab), eviction);
    to[0] += slab_columns;
  }
  arch::tma_store_commit();
}

}  // namespace kukri
