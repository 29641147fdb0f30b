// What the nodes that move matrices through shared memory share.
#pragma once

#include "kukri/kernel/epilogue/node.hpp"
#include "kukri/tile/patch_copy.hpp"

namespace kukri {

/// A warp's share of the tile is cut into pieces, which pass through its two buffers in turn.
template <class T, EpilogueShape shape, Slot slot>
class StagingNode : public Node<shape, slot> {
 protected:
  using Piece = SharedTile<T, shape.piece(sizeof(T))>;
  static constexpr int piece_columns = shape.piece(sizeof(T)).columns;
  static constexpr int piece_bytes = shape.piece(sizeof(T)).bytes();
  static constexpr int row_pieces = shape.columns / piece_columns;
  static constexpr int pieces = row_pieces * shape.row_blocks();

  KUKRI_DEVICE static int piece_at(int row_block, int column) {
    return row_block * row_pieces + column / piece_columns;
  }
  KUKRI_DEVICE static int first_row(const Site& site, int piece) {
    return site.row + piece / row_pieces * shape.block_stride;
  }
  KUKRI_DEVICE static int first_column(const Site& site, int piece) {
    return site.column + piece % row_pieces * piece_columns;
  }

  KUKRI_DEVICE static Piece buffer(const Site& site, int which) {
    return Piece(site.shared + slot.shared + (2 * site.team.warp_in_block() + which) * piece_bytes);
  }

  KUKRI_DEVICE static const arch::TensorMap* tensor_map(const Site& site) {
    return &site.arguments.maps[slot.map];
  }

  KUKRI_DEVICE static auto coordinates(const Site& site, int piece) {
    return BatchIndex<shape.batch_rank>(site.arguments.extents, site.batch)
        .coordinates(Node<shape, slot>::operand(site), first_row(site, piece), first_column(site, piece));
  }
};

}  // namespace kukri
