// The one interface between epilogues and everything else. A graph is a struct:
//
//   struct Graph : GraphDefaults {
//     static constexpr EpilogueShape shape = ...;
//     static constexpr int shared_bytes = ...;   // what its nodes take, in multiples of 1024
//     ColumnValues<half, shape, Slot{.operand = 2}> bias;
//     TmaStore<half, shape, Slot{.operand = 3, .map = 2}> out;
//     KUKRI_DEVICE void each_node(auto hook) { hook(bias); hook(out); }
//     KUKRI_DEVICE void visit(const Site& site, Position at, const Values<float>& acc) {
//       out.store(site, at, map([](float x, float b) { return x + b; }, acc, bias.load<float>(site, at)));
//     }
//   };
//
// `visit` sees finished sums, once each, with their coordinates. It knows nothing of schedule or mainloop.
#pragma once

#include "kukri/kernel/arguments.hpp"
#include "kukri/kernel/epilogue/shape.hpp"
#include "kukri/kernel/team.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/tile/accumulator.hpp"

namespace kukri {

/// A thread's values in 16 rows by `span` columns.
template <class T, int span = 16>
using Values = Array<T, span / 2>;

/// Where in a warp's share of the tile a visit is. Both are constants once the loops are unrolled.
struct Position {
  int row_block;
  int column;
};

/// The warp, and the tile that it is finishing.
struct Site {
  const Arguments& arguments;
  Team team;
  unsigned char* shared;
  int tile_m = 0;
  int tile_n = 0;
  int batch = 0;
  int row = 0;     ///< The warp's first, in the matrix.
  int column = 0;  ///< The tile's first.

  KUKRI_DEVICE int rows() const { return arguments.extents.m; }
  KUKRI_DEVICE int columns() const { return arguments.extents.n; }
};

/// A node overrides the hooks that it needs. Whole warps call them.
template <EpilogueShape shape, Slot slot = Slot{}>
struct Node {
  KUKRI_DEVICE void start(const Site& /*site*/) {}  ///< Once, before the first tile. It may not read memory.
  KUKRI_DEVICE void begin(const Site& /*site*/) {}  ///< Before a tile's visits; if possible, before its MMAs.
  KUKRI_DEVICE void end(const Site& /*site*/) {}    ///< After them.
  KUKRI_DEVICE void stop(const Site& /*site*/) {}   ///< Once, after the last tile.

  /// The coordinates in the matrix of one of this thread's values.
  KUKRI_DEVICE static int row_of(const Site& site, int row_block, int value) {
    return site.row + row_block * shape.block_stride + Patch<shape.span>::row(arch::lane_index(), value);
  }
  KUKRI_DEVICE static int column_of(const Site& site, Position at, int value) {
    return site.column + at.column + Patch<shape.span>::column(arch::lane_index(), value);
  }

  KUKRI_DEVICE static const Operand& operand(const Site& site) {
    return site.arguments.operands[slot.operand];
  }

  /// The node's array, for the site's matrix of the batch.
  template <class T>
  KUKRI_DEVICE static GlobalMatrix<T> matrix(const Site& site) {
    return BatchIndex<shape.batch_rank>(site.arguments.extents, site.batch)
        .template matrix<T>(operand(site), site.rows(), site.columns());
  }
};

struct GraphDefaults {
  /// Whether a node makes the warps of a team meet, so that one block must finish the whole tile.
  static constexpr bool needs_whole_team = false;
  /// Products side by side: `visit` takes an accumulator for each.
  static constexpr int parts = 1;

  KUKRI_DEVICE static float alpha(const Site& /*site*/) { return 1; }
};

/// `function` of each element of its arguments.
template <class Function, class First, class... Rest>
KUKRI_DEVICE auto map(Function function, const First& first, const Rest&... rest) {
  Array<decltype(function(first[0], rest[0]...)), First::size> result;
  KUKRI_UNROLL
  for (int i = 0; i < First::size; ++i) result[i] = function(first[i], rest[i]...);
  return result;
}

}  // namespace kukri
