// What the nodes that move matrices through shared memory share.
#pragma once

#include "kukri/kernel/epilogue/node.hpp"
#include "kukri/tile/patch_copy.hpp"

namespace kukri {

/// A warp's share of the tile is cut into pieces, which pass through its two buffers in turn. They lie
/// there `transposed` if the array is contiguous from one of the tile's rows to the next.
template <class T, EpilogueShape shape, Slot slot, bool transposed = false>
class StagingNode : public Node<shape, slot> {
 protected:
  static constexpr int piece_columns = shape.piece(sizeof(T)).columns;
  static constexpr int tail_columns = shape.tail(sizeof(T)).columns;
  static constexpr int row_pieces = ceil_div(shape.columns, piece_columns);
  static constexpr int pieces = row_pieces * shape.row_blocks();

  KUKRI_DEVICE static bool is_tail(int piece) {
    return tail_columns > 0 && piece % row_pieces == row_pieces - 1;
  }
  KUKRI_DEVICE static int columns_of(int piece) { return is_tail(piece) ? tail_columns : piece_columns; }

  /// Calls `visit` for each patch of a span, with its piece, its column there, and the index of its first
  /// value.
  template <class Visit>
  KUKRI_DEVICE static void each_patch(Position at, Visit visit) {
    KUKRI_UNROLL
    for (int patch = 0; patch < shape.span; patch += 16) {
      const int column = at.column + patch;
      visit(at.row_block * row_pieces + column / piece_columns, column % piece_columns, patch / 2);
    }
  }

  /// Puts results in the buffers, and calls `write` with each piece that is whole. If `reads_back`, that also
  /// reads the piece before.
  template <bool reads_back, class Results, class Write>
  KUKRI_DEVICE static void fill_pieces(const Site& site, Position at, const Results& results, Write write) {
    each_patch(at, [&](int piece, int column, int value) {
      // Orders the last reads of this buffer before its overwriting, unless the piece before has done so.
      if (column == 0 && (reads_back || piece == 0)) arch::sync_warp();
      store_patch(SharedTile<T, shape.piece(sizeof(T))>(buffer(site, piece % 2)), 0, column, &results[value]);
      if (column + 16 < columns_of(piece)) return;
      arch::sync_warp();  // Orders the lanes' writes before each other's reads.
      write(piece);
    });
  }

  KUKRI_DEVICE static int first_row(const Site& site, int piece) {
    return site.row + piece / row_pieces * shape.block_stride;
  }
  KUKRI_DEVICE static int first_column(const Site& site, int piece) {
    return site.column + piece % row_pieces * piece_columns;
  }

  KUKRI_DEVICE static void* buffer(const Site& site, int which) {
    constexpr int bytes = shape.piece(sizeof(T)).bytes();
    return site.shared + slot.shared + (2 * site.team.warp_in_block() + which) * bytes;
  }

  KUKRI_HOST_DEVICE static constexpr TileFormat stored(TileFormat piece) {
    return transposed ? piece.transposed() : piece;
  }

  /// Calls `use` with one of the two buffers, as a tile of this piece's format.
  template <class Use>
  KUKRI_DEVICE static void with_buffer(const Site& site, int piece, int which, Use use) {
    void* memory = buffer(site, which);
    if constexpr (tail_columns > 0) {
      if (is_tail(piece)) return use(SharedTile<T, stored(shape.tail(sizeof(T)))>(memory));
    }
    use(SharedTile<T, stored(shape.piece(sizeof(T)))>(memory));
  }

  /// A tail has a box of its own, and so the next map.
  KUKRI_DEVICE static const arch::TensorMap* tensor_map(const Site& site, int piece) {
    return &site.arguments.maps[slot.map + (is_tail(piece) ? 1 : 0)];
  }

  KUKRI_DEVICE static auto coordinates(const Site& site, int piece) {
    const int row = first_row(site, piece), column = first_column(site, piece);
    return BatchIndex<shape.batch_rank>(site.arguments.extents, site.batch)
        .coordinates(Node<shape, slot>::operand(site), transposed ? column : row, transposed ? row : column);
  }
};

}  // namespace kukri
