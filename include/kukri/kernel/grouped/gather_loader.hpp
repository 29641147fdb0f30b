// A loader, for either skeleton, that takes each row of A from where an index says.
#pragma once

#include "kukri/kernel/grouped/launch.hpp"
#include "kukri/kernel/loaders.hpp"

namespace kukri {

/// `by_chunks` needs cp.async, and rows that are contiguous and aligned.
template <class T, OperandFormat format, int batch_rank, Slot slot, bool by_chunks>
class GatheredRowLoader : public ThreadLoader<T, format, batch_rank, slot> {
  using Base = ThreadLoader<T, format, batch_rank, slot>;
  using Base::chunk_columns, Base::pass_rows;

 public:
  KUKRI_DEVICE GatheredRowLoader(const Arguments& arguments, const int& extent, const Sharing& sharing)
      : Base(arguments, extent, sharing), launch_(arguments.group->launch), end_(extent) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<batch_rank>& batch) {
    Base::seek(first, batch);
    KUKRI_UNROLL
    for (int pass = 0; pass < passes; ++pass) {
      const int row = first + first_row() + pass * pass_rows;
      sources_[pass] = row < end_ ? launch_.sources[row] : -1;
    }
  }

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* /*barrier*/) const {
    if constexpr (by_chunks) {
      each_chunk(stage, k, [](Chunk& to, const T* from, int64_t /*stride*/, int inside) {
        arch::copy_async(&to, from, inside * int{sizeof(T)});
      });
    }
  }

  KUKRI_DEVICE void finish(void* stage, int k) const {
    if constexpr (!by_chunks) {
      each_chunk(stage, k, [](Chunk& to, const T* from, int64_t stride, int inside) {
        Array<T, chunk_columns> elements;
        KUKRI_UNROLL
        for (int i = 0; i < chunk_columns; ++i) elements[i] = i < inside ? from[i * stride] : T{};
        to = bit_cast<Chunk>(elements);
      });
    }
  }

 private:
  static constexpr int passes = ceil_div(format.extent, pass_rows);

  KUKRI_DEVICE static int first_row() { return arch::thread_index() % 128U / Base::row_chunks; }

  template <class Visit>
  KUKRI_DEVICE void each_chunk(void* stage, int k, Visit visit) const {
    const int own = Base::chunk_in_row() * chunk_columns;
    this->each_slab(k, [&](const typename Base::Slab& slab) {
      GlobalMatrix<T> rest = slab.matrix;
      if (by_chunks) rest.column_stride = 1;
      rest = rest.from(0, slab.column + own);
      const int inside = lesser(greater(rest.columns, 0), int{chunk_columns});
      Chunk* to = &typename Base::Tile(stage).chunk(slab.tile_row, slab.tile_column + own);
      KUKRI_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        if ((pass + 1) * pass_rows > format.extent && first_row() + pass * pass_rows >= format.extent)
          continue;
        visit(to[pass * 128], &rest(greater(sources_[pass], 0), 0), rest.column_stride,
              sources_[pass] < 0 ? 0 : inside);
      }
    });
  }

  const GroupLaunch& launch_;
  const int& end_;
  Array<int, passes> sources_;
};

}  // namespace kukri
