// The compile-time shape of an epilogue, and the shared memory that its nodes take. The planner asks here
// too.
#pragma once

#include "kukri/tile/format.hpp"

namespace kukri {

struct EpilogueShape {
  int rows = 0;  ///< Of the tile.
  int columns = 0;
  int team_warps = 4;  ///< Each has an equal share of the rows, in blocks of 16.
  int teams = 1;
  int block_stride = 64;  ///< Rows from one of a warp's blocks to its next.
  int span = 16;          ///< Columns that the graph sees at once.
  int batch_rank = 0;
  int piece_row_bytes = 128;  ///< Narrower pieces reach memory more slowly, but leave more room for stages.
  bool grouped = false;       ///< The result's rows end with each group, and not with the array.

  KUKRI_HOST_DEVICE constexpr int row_blocks() const { return rows / 16 / team_warps; }
  KUKRI_HOST_DEVICE constexpr int warps() const { return team_warps * teams; }

  /// A warp's buffer between registers and memory. Pieces of this shape cover its rows, but for a tail.
  KUKRI_HOST_DEVICE constexpr TileFormat piece(int element_bytes) const {
    int width = 16;
    while (2 * width <= columns && 2 * width * element_bytes <= piece_row_bytes) width *= 2;
    return {16, width, element_bytes};
  }
  KUKRI_HOST_DEVICE constexpr TileFormat tail(int element_bytes) const {
    return {16, columns % piece(element_bytes).columns, element_bytes};
  }

  /// Each warp has two pieces of its own, so staging needs no barrier between warps.
  KUKRI_HOST_DEVICE constexpr int staging_bytes(int element_bytes) const {
    return round_up(warps() * 2 * piece(element_bytes).bytes(), 1024);
  }

  /// A staged load has its barriers after its pieces.
  KUKRI_HOST_DEVICE constexpr int staged_load_bytes(int element_bytes) const {
    return staging_bytes(element_bytes) + 1024;
  }

  /// Where the warps of a team leave `outputs` states each, to be merged.
  KUKRI_HOST_DEVICE constexpr int meeting_bytes(int outputs, int state_bytes) const {
    return round_up(warps() * outputs * state_bytes, 1024);
  }
};

}  // namespace kukri
