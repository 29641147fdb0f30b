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

/// Gathers results into pieces. `Writer` says when a buffer is free, and writes a full one out.
template <class T, EpilogueShape shape, Slot slot, class Writer>
class StagedStore : public StagingNode<T, shape, slot> {
  friend Writer;
  StagedStore() = default;

  using Base = StagingNode<T, shape, slot>;

 public:
  KUKRI_DEVICE void start(const Site& /*site*/) { first_buffer_ = 0; }
  KUKRI_DEVICE void end(const Site& /*site*/) { first_buffer_ ^= Base::pieces % 2; }

  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    KUKRI_UNROLL
    for (int patch = 0; patch < shape.span; patch += 16) {
      const int column = (at.column + patch) % Base::piece_columns;
      const int piece = Base::piece_at(at.row_block, at.column + patch);
      const auto buffer = Base::buffer(site, first_buffer_ ^ piece % 2);
      if (column == 0) Writer::acquire();
      store_patch(buffer, 0, column, &results[patch / 2]);
      if (column + 16 == Base::piece_columns) Writer::write(site, piece, buffer);
    }
  }

 private:
  int first_buffer_;
};

/// For rows that start and end on multiples of 16 bytes: TMA clips an overhang only in such units.
template <class T, EpilogueShape shape, Slot slot>
class TmaStore : public StagedStore<T, shape, slot, TmaStore<T, shape, slot>> {
  using Base = StagingNode<T, shape, slot>;

 public:
  /// Shared memory must outlast the stores that read it.
  KUKRI_DEVICE void stop(const Site& /*site*/) { arch::tma_store_wait_read<0>(); }

  /// Orders the last store but one's reading of the buffer before the warp's writes to it.
  KUKRI_DEVICE static void acquire() {
    arch::tma_store_wait_read<1>();
    arch::sync_warp();
  }

  KUKRI_DEVICE static void write(const Site& site, int piece, const typename Base::Piece& buffer) {
    // Orders every lane's writes before TMA's reads.
    arch::fence_async_proxy();
    arch::sync_warp();
    if (arch::elect_one()) {
      tma_store(Base::tensor_map(site), Base::coordinates(site, piece), buffer, Base::operand(site).eviction);
    }
  }
};

/// For contiguous rows at any alignment. A piece's row is written as the aligned chunks that it covers, and
/// the elements before and after those, which together are one chunk's worth.
template <class T, EpilogueShape shape, Slot slot>
class ShiftedStore : public StagedStore<T, shape, slot, ShiftedStore<T, shape, slot>> {
  using Base = StagingNode<T, shape, slot>;
  using Base::piece_columns;
  static constexpr int chunk_columns = sizeof(Chunk) / sizeof(T);
  static constexpr int row_chunks = piece_columns / chunk_columns;
  static constexpr int row_lanes = greater(row_chunks, 2);

 public:
  /// The barrier in `write` has already put the buffer's last reads behind.
  KUKRI_DEVICE static void acquire() {}

  KUKRI_DEVICE static void write(const Site& site, int piece, const typename Base::Piece& buffer) {
    arch::sync_warp();  // Orders the lanes' writes before each other's reads.
    const auto matrix = Base::template matrix<T>(site);
    const int rows = matrix.rows - Base::first_row(site, piece);
    const int columns = matrix.columns - Base::first_column(site, piece);
    T* corner =
        matrix.data + Base::first_row(site, piece) * matrix.row_stride + Base::first_column(site, piece);
    const uint32_t lane = arch::lane_index();
    if (columns >= piece_columns) {
      KUKRI_UNROLL
      for (int pass = 0; pass < 16; pass += 32 / row_lanes) {
        const int row = pass + lane / row_lanes;
        if (row < rows) write_row(corner + row * matrix.row_stride, buffer, row, lane % row_lanes);
      }
    } else if (columns > 0) {
      KUKRI_NO_UNROLL
      for (int row = lane / 8; row < lesser(rows, 16); row += 4) {
        KUKRI_NO_UNROLL
        for (int column = lane % 8; column < columns; column += 8)
          corner[row * matrix.row_stride + column] = buffer(row, column);
      }
    }
  }

 private:
  KUKRI_DEVICE static void write_row(T* to, const typename Base::Piece& buffer, int row, int nth_lane) {
    const int head_bytes = -misalignment(to) & 15;
    const int head = head_bytes / int{sizeof(T)};
    if (nth_lane < row_chunks - 1) {
      const int column = nth_lane * chunk_columns;
      *reinterpret_cast<Chunk*>(to + head + column) = shifted(
          Chunk(buffer.chunk(row, column)), Chunk(buffer.chunk(row, column + chunk_columns)), head_bytes);
    }
    KUKRI_UNROLL
    for (int first = 0; first < chunk_columns; first += row_lanes) {
      const int loose = first + nth_lane;
      const int column = loose < head ? loose : loose + piece_columns - chunk_columns;
      if (loose < chunk_columns) to[column] = buffer(row, column);
    }
  }
};

}  // namespace kukri
