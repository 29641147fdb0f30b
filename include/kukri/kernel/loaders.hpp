// Operand loaders: they bring one stage of A or B into shared memory, in the format that wgmma reads.
//
// A loader is made from the arguments and its sharing, and has
//   seek(first, batch)            the tile's first row of A or column of B
//   prefetch(k)                   a hint, given before the previous kernel has ended
//   request(stage, k, barrier)    starts the copies
//   finish(stage, k)              runs in a second warpgroup, once they have landed
#pragma once

#include "kukri/arch/async_copy.hpp"
#include "kukri/kernel/arguments.hpp"
#include "kukri/kernel/block_shape.hpp"
#include "kukri/kernel/grouped/launch.hpp"
#include "kukri/tile/chunk.hpp"
#include "kukri/tile/shared_tile.hpp"

namespace kukri {

/// The blocks of a cluster that need the same tile of an operand.
struct Sharing {
  Divisor blocks;
  int index = 0;
  uint16_t ranks = 0;  ///< A bit for each, or none if this block is alone.
};

/// One thread issues it. Each sharing block loads its share of the rows, for them all.
///
/// For groups along K, the map's second axis is a stage's depth and its third is K, both with one stride. A
/// box that starts before the second then has zeros in place of the previous group's rows.
template <class T, OperandFormat format, int batch_rank, Slot slot, bool grouped_depth = false>
class TmaLoader {
 public:
  static constexpr bool one_thread = true;

  KUKRI_DEVICE TmaLoader(const Arguments& arguments, int /*extent*/, const Sharing& sharing)
      : arguments_(arguments),
        first_row_(sharing.index * sharing.blocks.divide(part_rows).quotient),
        ranks_(sharing.ranks) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<batch_rank>& batch) {
    first_ = first;
    batch_ = batch;
  }

  KUKRI_DEVICE void prefetch(int k) const {
    KUKRI_UNROLL
    for (int part = 0; part < format.parts; ++part) {
      auto from = coordinates(part, k);
      KUKRI_UNROLL
      for (int column = 0; column < part_columns; column += slab_columns) {
        arch::tma_prefetch(&arguments_.maps[slot.map + part], from);
        from[0] += slab_columns;
      }
    }
  }

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* barrier) const {
    const SharedTile<T, format.whole()> tile(stage);
    KUKRI_UNROLL
    for (int part = 0; part < format.parts; ++part) {
      const TmaSource source{&arguments_.maps[slot.map + part], operand(part).eviction, ranks_};
      const int start = part * format.extent;
      tma_load<part_columns>(tile, first_row_ + (format.k_major ? start : 0), format.k_major ? 0 : start,
                             source, coordinates(part, k), barrier);
    }
  }

  KUKRI_DEVICE void finish(void* /*stage*/, int /*k*/) const {}

 private:
  static constexpr int part_rows = format.part().rows;
  static constexpr int part_columns = format.part().columns;
  static constexpr int slab_columns = format.part().slab_columns();

  KUKRI_DEVICE const Operand& operand(int part) const { return arguments_.operands[slot.operand + part]; }

  KUKRI_DEVICE Array<int, batch_rank + 2> coordinates(int part, int k) const {
    if constexpr (grouped_depth) {
      const int start = greater(k, arguments_.group->first_k);
      return {{first_, k - start + first_row_, start}};
    }
    return format.k_major ? batch_.coordinates(operand(part), first_ + first_row_, k)
                          : batch_.coordinates(operand(part), k + first_row_, first_);
  }

  const Arguments& arguments_;
  int first_row_;
  uint16_t ranks_;
  int first_ = 0;
  BatchIndex<batch_rank> batch_;
};

/// What the loaders that use a whole warpgroup share: which chunks of the tile are a thread's.
template <class T, OperandFormat format, int batch_rank, Slot slot>
class ThreadLoader {
 public:
  static constexpr bool one_thread = false;

  KUKRI_DEVICE ThreadLoader(const Arguments& arguments, const int& extent, const Sharing& /*sharing*/)
      : arguments_(arguments), extent_(extent) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<batch_rank>& batch) {
    first_ = first;
    batch_ = batch;
  }

  KUKRI_DEVICE void prefetch(int /*k*/) const {}

 protected:
  using Tile = SharedTile<T, format.whole()>;
  static constexpr int chunk_columns = sizeof(Chunk) / sizeof(T);
  static constexpr int slab_columns = format.part().slab_columns();
  static constexpr int row_chunks = slab_columns / chunk_columns;
  /// The warpgroup covers this many rows of a slab at once, and no row is parted between warps.
  static constexpr int pass_rows = 128 / row_chunks;
  static constexpr int passes = format.part().rows / pass_rows;

  /// A thread's first row of one slab: in the tile, and in the matrix, whose columns are contiguous.
  struct Slab {
    int tile_row, tile_column;
    GlobalMatrix<T> matrix;
    int row, column;
  };

  KUKRI_DEVICE static int chunk_in_row() { return arch::thread_index() % 128U % row_chunks; }

  template <class Visit>
  KUKRI_DEVICE void each_slab(int k, Visit visit) const {
    const int row = arch::thread_index() % 128U / row_chunks;
    KUKRI_UNROLL
    for (int part = 0; part < format.parts; ++part) {
      const auto matrix =
          batch_.template matrix<T>(arguments_.operands[slot.operand + part], extent_, arguments_.extents.k);
      const int start = part * format.extent;
      KUKRI_UNROLL
      for (int column = 0; column < part_columns; column += slab_columns) {
        visit(format.k_major ? Slab{start + row, column, matrix, first_ + row, k + column}
                             : Slab{row, start + column, matrix.transposed(), k + row, first_ + column});
      }
    }
  }

 private:
  static constexpr int part_columns = format.part().columns;

  const Arguments& arguments_;
  const int& extent_;  ///< A grouped product's changes from tile to tile.
  int first_ = 0;
  BatchIndex<batch_rank> batch_;
};

/// For any pointer and pitch. cp.async brings the aligned chunks that hold each row, with zeros past its end,
/// so as many bytes are in flight as with TMA. Then they are shifted into place.
template <class T, OperandFormat format, int batch_rank, Slot slot>
class ShiftedLoader : public ThreadLoader<T, format, batch_rank, slot> {
  using Base = ThreadLoader<T, format, batch_rank, slot>;
  using Base::chunk_columns, Base::chunk_in_row, Base::pass_rows, Base::passes, Base::row_chunks;
  using typename Base::Slab, typename Base::Tile;

 public:
  using Base::Base;

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* /*barrier*/) const {
    const int chunk = chunk_in_row();
    this->each_slab(k, [&](const Slab& slab) {
      const char* from = start_of(slab);
      const int shift = misalignment(from);
      const int columns = lesser(slab.matrix.columns - slab.column, int{Base::slab_columns});
      const int bytes = columns > 0 ? columns * int{sizeof(T)} + shift - 16 * chunk : 0;
      from += 16 * chunk - shift;
      KUKRI_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        const int here = slab.row + pass * pass_rows < slab.matrix.rows ? bytes : 0;
        arch::copy_async(&chunk_at(stage, slab, pass, chunk), from, lesser(greater(here, 0), 16));
        if (chunk == row_chunks - 1)
          arch::copy_async(&spill_at(stage, slab, pass), from + 16, greater(here - 16, 0));
        from += pass_rows * int{sizeof(T)} * slab.matrix.row_stride;
      }
    });
  }

  KUKRI_DEVICE void finish(void* stage, int k) const {
    constexpr int together = passes % 4 == 0 ? 4 : passes % 2 == 0 ? 2 : 1;
    const int chunk = chunk_in_row();
    this->each_slab(k, [&](const Slab& slab) {
      // A thread's rows are a multiple of 8 apart, so they are all misaligned alike.
      const int shift = misalignment(start_of(slab));
      KUKRI_UNROLL
      for (int first = 0; first < passes; first += together) {
        Chunk placed[together];
        KUKRI_UNROLL
        for (int i = 0; i < together; ++i) {
          const Chunk* next = chunk == row_chunks - 1 ? &spill_at(stage, slab, first + i)
                                                      : &chunk_at(stage, slab, first + i, chunk + 1);
          placed[i] = shifted(Chunk(chunk_at(stage, slab, first + i, chunk)), Chunk(*next), shift);
        }
        arch::sync_warp();  // A neighbour's read of a chunk comes before its overwriting.
        KUKRI_UNROLL
        for (int i = 0; i < together; ++i) chunk_at(stage, slab, first + i, chunk) = placed[i];
      }
    });
  }

 private:
  KUKRI_DEVICE static const char* start_of(const Slab& slab) {
    return reinterpret_cast<const char*>(slab.matrix.data + slab.row * slab.matrix.row_stride + slab.column);
  }

  /// The swizzle repeats within a pass, so later passes lie at constant distances.
  KUKRI_DEVICE static Chunk& chunk_at(void* stage, const Slab& slab, int pass, int chunk) {
    return (&Tile(stage).chunk(slab.tile_row, slab.tile_column + chunk * chunk_columns))[pass * 128];
  }

  KUKRI_DEVICE static Chunk& spill_at(void* stage, const Slab& slab, int pass) {
    constexpr int rows = format.whole().rows;
    constexpr int tile_chunks = format.bytes() / sizeof(Chunk);
    const int line = slab.tile_column / Base::slab_columns * rows + slab.tile_row + pass * pass_rows;
    return static_cast<Chunk*>(stage)[tile_chunks + line];
  }
};

/// For any strides, an element at a time.
template <class T, OperandFormat format, int batch_rank, Slot slot>
class ElementLoader : public ThreadLoader<T, format, batch_rank, slot> {
  using Base = ThreadLoader<T, format, batch_rank, slot>;

 public:
  using Base::Base;

  KUKRI_DEVICE void request(void* /*stage*/, int /*k*/, arch::Mbarrier* /*barrier*/) const {}

  KUKRI_DEVICE void finish(void* stage, int k) const {
    const int column = Base::chunk_in_row() * Base::chunk_columns;
    this->each_slab(k, [&](const typename Base::Slab& slab) {
      KUKRI_NO_UNROLL
      for (int row = 0; row < Base::passes * Base::pass_rows; row += Base::pass_rows) {
        Array<T, Base::chunk_columns> elements;
        KUKRI_UNROLL
        for (int i = 0; i < elements.size; ++i)
          elements[i] = slab.matrix.read(slab.row + row, slab.column + column + i);
        typename Base::Tile(stage).chunk(slab.tile_row + row, slab.tile_column + column) =
            bit_cast<Chunk>(elements);
      }
    });
  }
};

}  // namespace kukri
