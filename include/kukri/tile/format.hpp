// The shared-memory formats that both TMA and wgmma understand. The host sizes boxes and stages from them.
#pragma once

#include "kukri/layout/layout.hpp"
#include "kukri/layout/swizzle.hpp"

namespace kukri {

/// What a tile's swizzle moves. TMA and wgmma know only the first.
enum class Swizzling : uint8_t {
  chunks,  ///< 16 bytes, for warps that read so much from each of eight rows.
  pairs,   ///< 32 bytes, from each of four.
  none,    ///< For warps that read along one row.
};

/// Rows of contiguous columns, cut into slabs as wide as one swizzle. A slab is one TMA box.
struct TileFormat {
  int rows = 0;
  int columns = 0;
  int element_bytes = 2;
  int parts = 1;  ///< Equal parts side by side along the columns, which no slab may straddle.
  Swizzling swizzling = Swizzling::chunks;

  /// The widest that divides a part.
  KUKRI_HOST_DEVICE constexpr int slab_columns() const {
    return lesser(columns / parts & -(columns / parts), 128 / element_bytes);
  }
  KUKRI_HOST_DEVICE constexpr int slab_bytes() const { return slab_columns() * element_bytes; }
  KUKRI_HOST_DEVICE constexpr int bytes() const { return rows * columns * element_bytes; }

  KUKRI_HOST_DEVICE constexpr TileFormat transposed() const { return {columns, rows, element_bytes}; }

  /// (row, column) to elements, before the swizzle.
  KUKRI_HOST_DEVICE constexpr Layout layout() const {
    const int slab = slab_columns();
    return make_layout({rows, {slab, columns / slab}}, {slab, {1, rows * slab}});
  }
  KUKRI_HOST_DEVICE constexpr Swizzle swizzle() const {
    if (swizzling == Swizzling::none) return {};
    if (swizzling == Swizzling::pairs && slab_bytes() == 128) return {.bits = 2, .base = 5, .shift = 2};
    return {.bits = slab_bytes() == 128 ? 3 : slab_bytes() / 32, .base = 4, .shift = 3};
  }
};

/// One stage of an MMA operand: `extent` rows of A or columns of B, by `depth` of K. Several `parts` lie side
/// by side along the extent, each from a matrix of its own.
struct OperandFormat {
  int extent = 0;
  int depth = 64;
  bool k_major = true;
  int parts = 1;
  int element_bytes = 2;
  Swizzling swizzling = Swizzling::chunks;

  /// One part, with the axis that is contiguous in memory as its columns.
  KUKRI_HOST_DEVICE constexpr TileFormat part() const {
    return {.rows = k_major ? extent : depth,
            .columns = k_major ? depth : extent,
            .element_bytes = element_bytes};
  }
  KUKRI_HOST_DEVICE constexpr TileFormat whole() const {
    return k_major ? TileFormat{extent * parts, depth, element_bytes, 1, swizzling}
                   : TileFormat{depth, extent * parts, element_bytes, parts, swizzling};
  }
  KUKRI_HOST_DEVICE constexpr int bytes() const { return whole().bytes(); }
};

}  // namespace kukri
