// The loader that serves any convolution, in both skeletons. 128 threads each move runs of elements.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"
#include "kukri/kernel/loaders.hpp"

namespace kukri {

struct Gathering {
  int run = 1;  ///< Elements along the stage's rows that are contiguous and aligned together.
  bool rows_are_windows = true;  ///< Otherwise the stage's columns are, and its rows are taps.
  bool asynchronous = true;      ///< Whether there is cp.async.
};

/// A warp's lanes decode one row and one column each, and shuffle them out, so a thread keeps few registers.
template <class T, OperandFormat format, ConvShape shape, int factor, Gathering how>
class GatherLoader {
 public:
  static constexpr bool one_thread = false;

  KUKRI_DEVICE GatherLoader(const Arguments& arguments, int /*extent*/, const Sharing& /*sharing*/)
      : arguments_(arguments), index_(*arguments.convolution) {}

  KUKRI_DEVICE void seek(int first, const BatchIndex<shape.batch_rank()>& batch) {
    index_.seek(batch);
    format.k_major ? decode_rows(first) : decode_columns(first);
  }

  KUKRI_DEVICE void prefetch(int /*k*/) const {}

  KUKRI_DEVICE void request(void* stage, int k, arch::Mbarrier* /*barrier*/) {
    if constexpr (copies) {
      each_run(stage, k, [](int, Run& to, const Run* from, bool inside) {
        arch::copy_async<sizeof(Run)>(&to, from, inside ? sizeof(Run) : 0);
      });
    } else if constexpr (holds) {
      each_run(stage, k,
               [&](int nth, Run&, const Run* from, bool inside) { held_[nth] = inside ? *from : Run{}; });
    }
  }

  KUKRI_DEVICE void finish(void* stage, int k) {
    if constexpr (holds) {
      KUKRI_UNROLL
      for (int nth = 0; nth < held_.size; ++nth) {
        if (has_row(nth % passes)) run_at(stage, nth / passes, nth % passes) = held_[nth];
      }
    } else if constexpr (!copies) {
      each_run(stage, k, [](int, Run& to, const Run* from, bool inside) { to = inside ? *from : Run{}; });
    }
  }

 private:
  static constexpr int rank = shape.rank;
  static constexpr int run_bytes = how.run * sizeof(T);
  using Run = Either<run_bytes == 16, Chunk,
                     Either<run_bytes == 8, uint64_t,
                            Either<run_bytes == 4, uint32_t, Either<run_bytes == 2, uint16_t, uint8_t>>>>;
  static constexpr bool copies = how.asynchronous && run_bytes >= 4;
  /// Without cp.async, chunks wait in registers during a stage's MMAs.
  static constexpr bool holds = !how.asynchronous && run_bytes == 16;

  static constexpr int rows = format.whole().rows;
  static constexpr int row_lanes = lesser(format.whole().slab_columns() / how.run, 32);
  static constexpr int strips = format.whole().columns / (row_lanes * how.run);
  static constexpr int warp_rows = 32 / row_lanes;  ///< In one pass.
  static constexpr int pass_rows = 4 * warp_rows;
  static constexpr int passes = ceil_div(rows, pass_rows);

  struct Half {
    int64_t offset;
    Array<int, rank> at;
  };

  KUKRI_DEVICE static int first_row() { return arch::thread_index() % 128U / row_lanes; }
  KUKRI_DEVICE static bool has_row(int pass) {
    return (pass + 1) * pass_rows <= rows || first_row() + pass * pass_rows < rows;
  }
  KUKRI_DEVICE static int column_in(int strip) {
    return (strip * row_lanes + uint32_t(arch::lane_index()) % row_lanes) * how.run;
  }

  /// The swizzle repeats every eight rows, so whole repeats become an instruction's immediate offset.
  KUKRI_DEVICE static Run& run_at(void* stage, int strip, int pass) {
    const int down = pass * pass_rows;
    T* const element = &SharedTile<T, format.whole()>(stage)(first_row() + down % 8, column_in(strip));
    return reinterpret_cast<Run&>(element[(down - down % 8) * format.whole().slab_columns()]);
  }

  template <bool of_window>
  KUKRI_DEVICE Half decode(int index) const {
    const Windows& windows = index_.windows();
    const auto place = of_window ? index_.window(index) : index_.tap(index);
    Half half{place.line * (of_window ? windows.image_stride : windows.channel_stride), place.at};
    KUKRI_UNROLL
    for (int axis = 0; axis < rank; ++axis) half.offset += place.at[axis] * windows.axes[axis].stride;
    if (!place.exists) half.at[0] = place.nowhere;
    return half;
  }

  KUKRI_DEVICE void decode_rows(int first) {
    const uint32_t lane = arch::lane_index();
    const int own =
        arch::thread_index() % 128U / 32 * warp_rows + lane / warp_rows * pass_rows + lane % warp_rows;
    KUKRI_UNROLL
    for (int i = 0; i < rows_.size; ++i) rows_[i] = decode<how.rows_are_windows>(first + own + 128 * i);
  }

  KUKRI_DEVICE void decode_columns(int first) {
    const int own = strips > 1 ? arch::lane_index() * how.run : column_in(0);
    KUKRI_UNROLL
    for (int i = 0; i < columns_.size; ++i)
      columns_[i] = decode<!how.rows_are_windows>(first + own + 32 * how.run * i);
  }

  KUKRI_DEVICE static Half shuffled(const Half& half, int holder) {
    return {arch::shuffle(half.offset, holder), arch::shuffle(half.at, holder)};
  }

  template <class Visit>
  KUKRI_DEVICE void each_run(void* stage, int k, Visit visit) {
    format.k_major ? decode_columns(k) : decode_rows(k);
    const Windows& windows = index_.windows();
    const T* data =
        static_cast<const T*>(arguments_.operands[factor].data) + index_.group() * windows.group_stride;
    KUKRI_UNROLL
    for (int strip = 0; strip < strips; ++strip) {
      Half column = columns_[strip / warp_rows];
      if (strips > 1 && warp_rows > 1) column = shuffled(column, column_in(strip % warp_rows) / how.run);
      KUKRI_UNROLL
      for (int pass = 0; pass < passes; ++pass) {
        const Half row = shuffled(rows_[pass / row_lanes],
                                  pass % row_lanes * warp_rows + uint32_t(arch::lane_index()) / row_lanes);
        bool inside = true;
        KUKRI_UNROLL
        for (int axis = 0; axis < rank; ++axis)
          inside &= uint32_t(row.at[axis] + column.at[axis]) < uint32_t(windows.axes[axis].extent);
        const T* from = data + column.offset + row.offset;
        if (has_row(pass))
          visit(strip * passes + pass, run_at(stage, strip, pass), reinterpret_cast<const Run*>(from),
                inside);
      }
    }
  }

  const Arguments& arguments_;
  WindowIndex<shape, factor> index_;
  Array<Half, ceil_div(rows, 128)> rows_;
  Array<Half, ceil_div(strips, warp_rows)> columns_;
  Array<Run, holds ? strips * passes : 0> held_;
};

}  // namespace kukri
