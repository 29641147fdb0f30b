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
template <class T, EpilogueShape shape, Slot slot, bool transposed = false>
class TmaStore : public StagingNode<T, shape, slot, transposed> {
  using Base = StagingNode<T, shape, slot, transposed>;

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
        if constexpr (transposed) {
          store_patch_transposed(buffer, column, &results[value]);
        } else {
          store_patch(buffer, 0, column, &results[value]);
        }
        if (column + 16 < Base::columns_of(piece)) return;
        // Orders every lane's writes before TMA's reads.
        arch::fence_async_proxy();
        arch::sync_warp();
        if constexpr (shape.grouped) {
          if (wrote_group_end(site, piece, buffer)) return;
        }
        if (arch::elect_one())
          tma_store(Base::tensor_map(site, piece), Base::coordinates(site, piece), buffer);
      });
    });
  }

 private:
  /// TMA would write on into the next group, so the lanes write a piece that passes the end of its own.
  template <TileFormat format>
  KUKRI_DEVICE static bool wrote_group_end(const Site& site, int piece, const SharedTile<T, format>& buffer) {
    constexpr int chunk_columns = sizeof(Chunk) / sizeof(T), row_chunks = format.columns / chunk_columns;
    GlobalMatrix<T> rest =
        Base::template matrix<T>(site).from(Base::first_row(site, piece), Base::first_column(site, piece));
    if (transposed) rest = rest.transposed();
    if (rest.rows >= format.rows) return false;
    KUKRI_NO_UNROLL
    for (int i = arch::lane_index(); i < rest.rows * row_chunks; i += 32) {
      const int row = uint32_t(i) / row_chunks, column = uint32_t(i) % row_chunks * chunk_columns;
      if (column < rest.columns)
        *reinterpret_cast<Chunk*>(rest.data + row * rest.row_stride + column) = buffer.chunk(row, column);
    }
    if (arch::elect_one()) arch::tma_store_commit();  // An empty group keeps the buffers' turns.
    return true;
  }

  int first_buffer_;
};

/// For a kernel that computes the transpose of a row-major matrix.
template <class T, EpilogueShape shape, Slot slot>
using TransposedStore = TmaStore<T, shape, slot, true>;

/// Keeps one value of each run of `shape.span` columns: the first.
template <class T, EpilogueShape shape, Slot slot>
struct SpanStore : Node<shape, slot> {
  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    const auto matrix = this->template matrix<T>(site);
    const int column = site.column + at.column;
    KUKRI_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int value = Patch<shape.span>::value_at(half, 0), row = this->row_of(site, at.row_block, value);
      if (arch::lane_index() % Patch<>::lanes_in_row == 0 && matrix.contains(row, column))
        matrix(row, column / shape.span) = convert<T>(results[value]);
    }
  }
};

/// Where a ChunkStore's rows lie: at equal distances.
struct StridedRows {
  int64_t stride;
  int first, count;

  KUKRI_DEVICE StridedRows(const Site& site, const Operand& operand, int first)
      : stride(operand.row_stride), first(first), count(site.rows() - first) {}

  /// Whether the result has that row, of sixteen, and if so its offset. Whole warps call it.
  KUKRI_DEVICE bool find(int row, int64_t& offset) const {
    offset = (int64_t{first} + row) * stride;
    return row < count;
  }
};

/// Without TMA, for rows that start and end on multiples of a `Unit`.
template <class T, EpilogueShape shape, Slot slot, class Rows = StridedRows, class Unit = Chunk>
class ChunkStore : public StagingNode<T, shape, slot> {
  using Base = StagingNode<T, shape, slot>;
  using Piece = SharedTile<T, shape.piece(sizeof(T))>;
  static constexpr int unit_columns = sizeof(Unit) / sizeof(T);
  static constexpr int row_lanes = greater(Base::piece_columns / unit_columns, 2);

 public:
  template <class Results>
  KUKRI_DEVICE void store(const Site& site, Position at, const Results& results) const {
    Base::template fill_pieces<false>(site, at, results, [&](int piece) { write(site, piece); });
  }

 private:
  KUKRI_DEVICE static void write(const Site& site, int piece) {
    const uint32_t lane = arch::lane_index();
    const Rows rows(site, Base::operand(site), Base::first_row(site, piece));
    const int in_piece = lane % row_lanes * unit_columns;
    const int column = Base::first_column(site, piece) + in_piece;
    const bool inside = in_piece < Base::columns_of(piece) && column < site.columns();
    T* const to = Base::template matrix<T>(site).data + column;
    KUKRI_UNROLL
    for (int pass = 0; pass < 16; pass += 32 / row_lanes) {
      const int row = pass + lane / row_lanes;
      if (int64_t offset; rows.find(row, offset) && inside) {
        *reinterpret_cast<Unit*>(to + offset) =
            reinterpret_cast<const Unit&>(Piece(Base::buffer(site, piece % 2))(row, in_piece));
      }
    }
  }
};

/// For contiguous rows of 4-byte or 8-byte elements, at any alignment.
template <class T, EpilogueShape shape, Slot slot>
using ElementStore = ChunkStore<T, shape, slot, StridedRows, T>;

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
    Base::template fill_pieces<true>(site, at, results, [&](int piece) { write(site, piece); });
  }

 private:
  /// Columns count from the start of `piece`. Every read stays within the buffers, so that no branch is
  /// needed, and a lane's rows overlap.
  KUKRI_DEVICE static void write(const Site& site, int piece) {
    const auto matrix = Base::template matrix<T>(site);
    const int rows = matrix.rows - Base::first_row(site, piece);
    const int done = piece % Base::row_pieces * piece_columns;
    const int left = lesser(matrix.columns - site.column, int{shape.columns}) - done;
    if (rows <= 0 || left <= 0) return;
    const int first_row = uint32_t(arch::lane_index()) / row_lanes;
    const int nth = uint32_t(arch::lane_index()) % row_lanes;
    T* const corner =
        matrix.data + (Base::first_row(site, piece) + first_row) * matrix.row_stride + site.column;

    const auto each_row = [&](auto visit) {
      KUKRI_UNROLL
      for (int pass = 0; pass < 16; pass += 32 / row_lanes) {
        T* const start = corner + pass * matrix.row_stride;
        const int lag = reinterpret_cast<uint64_t>(start) / sizeof(T) % sector_columns;
        visit(first_row + pass, start + done, lag, first_row + pass < rows ? left : -piece_columns);
      }
    };
    const auto held = [&](int row, int column) -> T& {
      const bool before = done > 0 && column < 0;
      return Piece(Base::buffer(site, (piece + (before ? 1 : 0)) % 2))(row, column & (piece_columns - 1));
    };
    const auto write_elements = [&](int row, T* to, int first, int end, int most) {
      KUKRI_UNROLL
      for (int step = 0; step < most; step += row_lanes) {
        const int column = first + step + nth;
        const T value = held(row, column < end ? column : 0);
        if (column < end) to[column] = value;
      }
    };

    each_row([&](int row, T* to, int lag, int end) {
      const int column = nth % row_chunks * chunk_columns - lag;
      // A chunk that will not be written is read from the piece's start, which holds values for certain.
      const bool whole = column >= -done && column + chunk_columns <= end && nth < row_chunks;
      const auto chunk = [&](int any) {
        return Chunk(reinterpret_cast<Chunk&>(held(row, whole ? any & -chunk_columns : 0)));
      };
      const Chunk body = shifted(chunk(column), chunk(column + chunk_columns - 1),
                                 (column & (chunk_columns - 1)) * int{sizeof(T)});
      if (whole) *reinterpret_cast<Chunk*>(to + column) = body;
      if (done == 0 && (row_lanes >= chunk_columns || lag != 0))
        write_elements(row, to, 0, lesser(-lag & (chunk_columns - 1), end), chunk_columns);
    });
    if (left > piece_columns) return;
    each_row([&](int row, T* to, int lag, int end) {
      const int after_chunks = lesser(left - ((left + lag) & (chunk_columns - 1)), piece_columns - lag);
      if (row_lanes < chunk_columns && after_chunks == left) return;
      write_elements(row, to, greater(after_chunks, -done), end, sector_columns);
    });
  }
};

}  // namespace kukri
