// The multistage kernel's loaders, with the interface of kernel/loaders.hpp. Each of a block's 128 threads
// moves chunks of 16 bytes, and fills what lies outside the matrix with zeros.
#pragma once

#include "kukri/kernel/loaders.hpp"

namespace kukri {

/// With `asynchronous`, it uses cp.async where the chunks are aligned or the elements have 4 bytes or more.
/// Otherwise `request` loads registers and `finish` stores them, with a stage's MMAs between the two.
template <class T, OperandShape shape, int batch_rank, Slot slot, bool asynchronous>
class ChunkLoader : public ThreadLoader<T, shape.format, batch_rank, slot> {
  using Base = ThreadLoader<T, shape.format, batch_rank, slot>;
  using Base::chunk_columns, Base::pass_rows;
  using typename Base::Slab;

 public:
  using Base::Base;

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* /*barrier*/) {
    each_chunk(stage, k, [&](Chunk& to, Chunk& held, const T* from, int64_t stride, int inside) {
      if constexpr (by_registers) {
        held = load(from, stride, inside);
      } else if constexpr (aligned) {
        arch::copy_async(&to, from, inside * int{sizeof(T)});
      } else {
        KUKRI_UNROLL
        for (int i = 0; i < chunk_columns; ++i)
          arch::copy_async<sizeof(T)>(reinterpret_cast<T*>(&to) + i, from + i * stride,
                                      i < inside ? sizeof(T) : 0);
      }
    });
  }

  KUKRI_DEVICE void finish(void* stage, int k) {
    if constexpr (by_registers)
      each_chunk(stage, k, [](Chunk& to, Chunk& held, const T*, int64_t, int) { to = held; });
  }

 private:
  static constexpr bool aligned = shape.loading == Loading::tma;
  static constexpr bool by_registers = !asynchronous || (!aligned && sizeof(T) < 4);
  static constexpr int rows = shape.format.part().rows;
  static constexpr int passes = ceil_div(rows, pass_rows);
  static constexpr int slabs = shape.format.parts * shape.format.part().columns / Base::slab_columns;

  KUKRI_DEVICE static Chunk load(const T* from, int64_t stride, int inside) {
    Array<T, chunk_columns> elements{};
    // An aligned chunk that holds one element of the matrix lies in that element's page.
    if (aligned && inside > 0)
      elements = bit_cast<decltype(elements)>(Chunk(*reinterpret_cast<const Chunk*>(from)));
    KUKRI_UNROLL
    for (int i = 0; i < chunk_columns; ++i)
      elements[i] = i >= inside ? T{} : aligned ? elements[i] : from[i * stride];
    return bit_cast<Chunk>(elements);
  }

  /// Gives each of this thread's chunks: its place in the stage, its registers, its first element, the stride
  /// to the next, and how many of them lie inside the matrix.
  template <class Visit>
  KUKRI_DEVICE void each_chunk(void* stage, int k, Visit visit) {
    const int column = Base::chunk_in_row() * chunk_columns;
    const int first_row = arch::thread_index() % 128U / Base::row_chunks;
    Chunk* held = held_.values;
    this->each_slab(k, [&](const Slab& slab) {
      GlobalMatrix<T> rest = slab.matrix;
      if (aligned) rest.column_stride = 1;
      rest = rest.from(slab.row, slab.column + column);
      // The swizzle repeats within a pass, so later passes lie at constant distances.
      Chunk* to = &typename Base::Tile(stage).chunk(slab.tile_row, slab.tile_column + column);
      const auto each_pass = [&](int rows_inside, int inside) {
        KUKRI_UNROLL
        for (int pass = 0; pass < passes; ++pass) {
          const int row = pass * pass_rows;
          if (row + pass_rows > rows && row + first_row >= rows) continue;
          visit(to[pass * 128], held[pass], rest.data + row * rest.row_stride, rest.column_stride,
                row < rows_inside ? inside : 0);
        }
      };
      // Away from the matrix's edges the sizes are constants, which saves most of the instructions.
      if (aligned && rest.rows > (passes - 1) * pass_rows && rest.columns >= chunk_columns) {
        each_pass(rows, chunk_columns);
      } else {
        each_pass(rest.rows, lesser(greater(rest.columns, 0), int{chunk_columns}));
      }
      held += passes;
    });
  }

  Array<Chunk, slabs * passes> held_;
};

/// For cp.async, on a matrix whose rows start and end on multiples of 16 bytes. Its loads take no branch, so
/// ptxas spreads them among the MMAs.
template <class T, OperandFormat format, int batch_rank, Slot slot>
class WholeChunkLoader : public ThreadLoader<T, format, batch_rank, slot> {
  using Base = ThreadLoader<T, format, batch_rank, slot>;
  using Base::pass_rows;

 public:
  using Base::Base;

  KUKRI_DEVICE void request_if(bool wanted, void* stage, int k) const {
    constexpr int rows = format.part().rows;
    const int column = Base::chunk_in_row() * Base::chunk_columns;
    const int first_row = arch::thread_index() % 128U / Base::row_chunks;
    this->each_slab(k, [&](const typename Base::Slab& slab) {
      GlobalMatrix<T> rest = slab.matrix;
      rest.column_stride = 1;
      rest = rest.from(slab.row, slab.column + column);
      const int rows_inside = rest.columns > 0 ? rest.rows : 0;
      Chunk* to = &typename Base::Tile(stage).chunk(slab.tile_row, slab.tile_column + column);
      KUKRI_UNROLL
      for (int row = 0; row < rows; row += pass_rows) {
        arch::copy_async_whole(to + row / pass_rows * 128, rest.data + row * rest.row_stride,
                               row < rows_inside,
                               wanted && (row + pass_rows <= rows || row + first_row < rows));
      }
    });
  }

  KUKRI_DEVICE void finish(void* /*stage*/, int /*k*/) const {}
};

}  // namespace kukri
