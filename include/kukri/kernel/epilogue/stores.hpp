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
      Base::with_buffer(site, piece, first_buffer_ ^ piece % 2, [&](const auto& buffer) {
        if (column == 0) Writer::acquire();
        store_patch(buffer, 0, column, &results[patch / 2]);
        if (column + 16 == Base::columns_of(piece)) Writer::write(site, piece, buffer);
      });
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

  template <TileFormat format>
  KUKRI_DEVICE static void write(const Site& site, int piece, const SharedTile<T, format>& buffer) {
    // Orders every lane's writes before TMA's reads.
    arch::fence_async_proxy();
    arch::sync_warp();
    if (arch::elect_one()) {
      tma_store(Base::tensor_map(site, piece), Base::coordinates(site, piece), buffer,
                Base::operand(site).eviction);
    }
  }
};

/// For contiguous rows at any alignment. A piece's row is written as the aligned chunks that it covers, and
/// single elements before and after those.
template <class T, EpilogueShape shape, Slot slot>
class ShiftedStore : public StagedStore<T, shape, slot, ShiftedStore<T, shape, slot>> {
  using Base = StagingNode<T, shape, slot>;
  static constexpr int chunk_columns = sizeof(Chunk) / sizeof(T);

 public:
  /// The barrier in `write` has already put the buffer's last reads behind.
  KUKRI_DEVICE static void acquire() {}

  template <TileFormat format>
  KUKRI_DEVICE static void write(const Site& site, int piece, const SharedTile<T, format>& buffer) {
    constexpr int width = format.columns;
    constexpr int row_lanes = width > 4 * chunk_columns ? 8 : width > 2 * chunk_columns ? 4 : 2;
    arch::sync_warp();  // Orders the lanes' writes before each other's reads.
    const auto matrix = Base::template matrix<T>(site);
    const int rows = matrix.rows - Base::first_row(site, piece);
    const int columns = lesser(matrix.columns - Base::first_column(site, piece), width);
    if (rows <= 0 || columns <= 0) return;
    T* corner = &matrix(Base::first_row(site, piece), Base::first_column(site, piece));
    const uint32_t lane = arch::lane_index();
    const int nth = lane % row_lanes;
    KUKRI_UNROLL
    for (int pass = 0; pass < 16; pass += 32 / row_lanes) {
      const int row = pass + lane / row_lanes;
      T* to = corner + row * matrix.row_stride;
      const int length = row < rows ? columns : 0;
      const int head_bytes = -misalignment(to) & 15;
      const int head = lesser(head_bytes / int{sizeof(T)}, length);
      const int tail = length - uint32_t(length - head) % chunk_columns;
      // Every lane reads, within the buffer, so that no branch keeps the passes from overlapping.
      const auto chunk = [&](int index) {
        return Chunk(buffer.chunk(row, lesser(index * chunk_columns, width - chunk_columns)));
      };
      const Chunk body = shifted(chunk(nth), chunk(nth + 1), head_bytes);
      if (const int column = head + nth * chunk_columns; column < tail)
        *reinterpret_cast<Chunk*>(to + column) = body;
      if (row_lanes < chunk_columns && head == 0 && tail == length) continue;
      KUKRI_UNROLL
      for (int first = 0; first < chunk_columns; first += row_lanes) {
        const int loose = first + nth;
        if (loose < head) to[loose] = buffer(row, loose);
        if (tail + loose < length) to[tail + loose] = buffer(row, tail + loose);
      }
    }
  }
};

}  // namespace kukri
