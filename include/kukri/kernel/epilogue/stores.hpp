// The nodes that write an epilogue's matrices. None touches a byte outside its matrix.
#pragma once

#include "kukri/kernel/epilogue/staging.hpp"
#include "kukri/tile/chunk.hpp"

namespace kukri {

/// Any strides, an element at a time.
template <class T, EpilogueShape shape, Slot slot>
struct DirectStore : Node<shape, slot> {
  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    const auto matrix = this->template matrix<T>(site);
    KUKRI_UNROLL
    for (int i = 0; i < results.size; ++i) {
      const int row = this->row_of(site, at.row_block, i);
      const int column = this->column_of(site, at, i);
      if (matrix.contains(row, column)) matrix(row, column) = convert<T>(results[i]);
    }
  }
};

/// For rows that start and end on multiples of 16 bytes: TMA clips an overhang only in such units.
template <class T, EpilogueShape shape, Slot slot>
class TmaStore : public StagingNode<T, shape, slot> {
  using Base = StagingNode<T, shape, slot>;

 public:
  KUKRI_DEVICE void start(const Site& /*site*/) { first_buffer_ = 0; }
  KUKRI_DEVICE void end(const Site& /*site*/) { first_buffer_ ^= Base::pieces % 2; }
  /// Shared memory must outlast the stores that read it.
  KUKRI_DEVICE void stop(const Site& /*site*/) { arch::tma_store_wait_read<0>(); }

  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    Base::each_patch(at, [&](int piece, int column, int value) {
      Base::with_buffer(site, piece, first_buffer_ ^ piece % 2, [&](const auto& buffer) {
        if (column == 0) {
          // Orders the last store but one's reading of the buffer before the warp's writes to it.
          arch::tma_store_wait_read<1>();
          arch::sync_warp();
        }
        store_patch(buffer, 0, column, &results[value]);
        if (column + 16 < Base::columns_of(piece)) return;
        // Orders every lane's writes before TMA's reads.
        arch::fence_async_proxy();
        arch::sync_warp();
        if (arch::elect_one())
          tma_store(Base::tensor_map(site, piece), Base::coordinates(site, piece), buffer);
      });
    });
  }

 private:
  int first_buffer_;
};

/// For contiguous rows at any alignment. L2 takes part of a sector far more slowly than a whole one, so each
/// piece is written from a sector's start, which may lie in the piece before. Only the two ends of a tile's
/// row are written as single elements.
template <class T, EpilogueShape shape, Slot slot>
class ShiftedStore : public StagingNode<T, shape, slot> {
  using Base = StagingNode<T, shape, slot>;
  using Base::piece_columns;
  using Piece = SharedTile<T, shape.piece(sizeof(T))>;
  static constexpr int chunk_columns = sizeof(Chunk) / sizeof(T);
  static constexpr int row_chunks = piece_columns / chunk_columns;
  static constexpr int row_lanes = greater(row_chunks, 2);
  static constexpr int sector_columns = lesser(2, row_chunks) * chunk_columns;

 public:
  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    Base::each_patch(at, [&](int piece, int column, int value) {
      if (column == 0) arch::sync_warp();  // Orders the lanes' reads of the buffer before its overwriting.
      store_patch(Piece(Base::buffer(site, piece % 2)), 0, column, &results[value]);
      if (column + 16 < Base::columns_of(piece)) return;
      arch::sync_warp();  // Orders the lanes' writes before each other's reads.
      write(site, piece);
    });
  }

 private:
  /// One row of the tile, as far as the buffers hold it. Columns count from the start of `piece`.
  struct Row {
    const Site& site;
    int piece;
    int row;
    T* to;

    KUKRI_DEVICE T& held(int column) const {
      const bool before = piece % Base::row_pieces > 0 && column < 0;
      return Piece(Base::buffer(site, (piece + (before ? 1 : 0)) % 2))(row, column & (piece_columns - 1));
    }

    /// The chunk from `column`, if it lies from `first` to `end`.
    KUKRI_DEVICE void write_chunk(int column, int first, int end) const {
      if (column < first || column + chunk_columns > end) return;
      const auto chunk = [&](int any) { return Chunk(reinterpret_cast<Chunk&>(held(any & -chunk_columns))); };
      *reinterpret_cast<Chunk*>(to + column) = shifted(chunk(column), chunk(column + chunk_columns - 1),
                                                       (column & (chunk_columns - 1)) * int{sizeof(T)});
    }

    /// Less than a chunk's worth.
    KUKRI_DEVICE void write_elements(int first, int end, int nth_lane) const {
      KUKRI_NO_UNROLL
      for (int column = first + nth_lane; column < end; column += row_lanes) to[column] = held(column);
    }
  };

  KUKRI_DEVICE static void write(const Site& site, int piece) {
    const auto matrix = Base::template matrix<T>(site);
    const int rows = lesser(matrix.rows - Base::first_row(site, piece), 16);
    const int done = piece % Base::row_pieces * piece_columns;
    const int left = lesser(matrix.columns - site.column, int{shape.columns}) - done;
    if (rows <= 0 || left <= 0) return;
    T* corner = &matrix(Base::first_row(site, piece), site.column + done);
    const int first_row = uint32_t(arch::lane_index()) / row_lanes;
    const int nth = uint32_t(arch::lane_index()) % row_lanes;
    const auto row_at = [&](int row) { return Row{site, piece, row, corner + row * matrix.row_stride}; };
    const auto lag = [](const Row& row) {
      return int(reinterpret_cast<uint64_t>(row.to) / sizeof(T) % sector_columns);
    };
    KUKRI_UNROLL
    for (int pass = 0; pass < 16; pass += 32 / row_lanes) {
      const Row row = row_at(pass + first_row);
      row.write_chunk(nth * chunk_columns - lag(row), -done,
                      row.row < rows && nth < row_chunks ? left : -done);
    }
    const bool last = left <= piece_columns;
    if (done > 0 && !last) return;
    KUKRI_NO_UNROLL
    for (int index = first_row; index < rows; index += 32 / row_lanes) {
      const Row row = row_at(index);
      const int head = -lag(row) & (chunk_columns - 1);
      if (done == 0) row.write_elements(0, lesser(head, left), nth);
      if (!last) continue;
      if (nth == 0) row.write_chunk(piece_columns - lag(row), -done, left);
      const int tail = left - ((left - head) & (chunk_columns - 1));
      row.write_elements(done == 0 ? greater(tail, head) : tail, left, nth);
    }
  }
};

}  // namespace kukri
