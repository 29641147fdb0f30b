// For at most eight columns, where an MMA would multiply mostly zeros. A block reads its rows straight from
// memory, with any strides, and its threads divide K among them. The scheduler and the epilogue are the
// skeleton's, with a warp for each 16 rows.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/kernel/epilogue/epilogue.hpp"
#include "kukri/kernel/launch.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/kernel/thin_shape.hpp"

namespace kukri {

/// Elements of type T are summed as `Wide`, and the block's total is rounded to `Sum`.
template <class T, class Wide, class Sum, ThinShape shape, bool conjugates_a, bool conjugates_b>
struct ThinMainloop {
  /// The left half of a warp's patch.
  using Half = ThreadSums<Sum, 1, Patch<ThinShape::most_columns>::values>;
  using Sums = ThreadSums<Sum, 1, Patch<>::values>;

  KUKRI_DEVICE static int first_row(int warp) { return 16 * warp; }
  KUKRI_DEVICE static const Sum* patch(const Sums& sums, int /*part*/, int /*row_block*/, int /*column*/) {
    return &sums.blocks[0].values[0];
  }

  /// Leaves each warp's sums over the work's range of K in `shared`. The whole block calls it.
  KUKRI_DEVICE static void run(const Arguments& arguments, const Work& work, void* shared) {
    const Extents& extents = arguments.extents;
    const BatchIndex<shape.batch_rank> batch(extents, work.batch);
    const uint32_t thread = arch::thread_index();
    const int row = shape.k_major ? thread / shape.k_lanes() : thread % shape.row_lanes();
    const int k_lane = shape.k_major ? thread % shape.k_lanes() : thread / shape.row_lanes();
    const int k = work.k_at(0, shape.depth()) + k_lane;
    auto a = batch.template matrix<T>(arguments.operands[shape.swapped ? 1 : 0], extents.m, extents.k);
    const auto b = batch.template matrix<T>(arguments.operands[shape.swapped ? 0 : 1], extents.n, extents.k);
    if (shape.k_major) a.column_stride = 1;
    Lines<shape.thread_rows()> rows(a, work.first_row(shape.rows) + row, shape.row_lanes(), k);
    Lines<shape.columns> columns(b, 0, 1, k);

    arch::wait_for_previous_kernel();
    arch::release_next_kernel();
    Array<Wide, shape.thread_rows() * shape.columns> sums{};
    KUKRI_NO_UNROLL
    for (int step = 0; step < work.steps; ++step)
      add_step(sums, rows, columns, extents.k - k - step * shape.depth());
    arch::sync_block();  // Orders the last tile's reads of `shared` before these writes.
    Wide* const own =
        static_cast<Wide*>(shared) + (k_lane / shape.warp_k_lanes() * shape.rows + row) * shape.columns;
    add_across_warp<shape.warp_k_lanes() / 2>(sums, 0, k_lane, own);
    arch::sync_block();  // Orders them before `total`'s reads.
  }

  /// Of the sixteen rows that `warp` finishes.
  KUKRI_DEVICE static Half total(const void* shared, int warp) {
    Half half;
    KUKRI_UNROLL
    for (int i = 0; i < Half::size; ++i) {
      const int row = first_row(warp) + Patch<>::row(arch::lane_index(), i);
      const int column = lesser(Patch<>::column(arch::lane_index(), i), shape.columns - 1);
      const Wide* parts = static_cast<const Wide*>(shared) + row * shape.columns + column;
      Wide sum = parts[0];
      KUKRI_UNROLL
      for (int part = 1; part < shape.k_warps(); ++part) sum += parts[part * shape.rows * shape.columns];
      half[i] = convert<Sum>(sum);
    }
    return half;
  }

 private:
  /// A thread's way along K, through `count` lines that are `spacing` apart. Those past the matrix repeat its
  /// last, which spares their loads a predicate.
  template <int count>
  class Lines {
   public:
    KUKRI_DEVICE Lines(const GlobalMatrix<T>& matrix, int first, int spacing, int k)
        : stride_(shape.k_lanes() * matrix.column_stride) {
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) at_[i] = matrix.from(nearest(first + i * spacing, matrix.rows), k).data;
    }

    KUKRI_DEVICE Array<T, count> next(bool inside) {
      Array<T, count> values;
      KUKRI_UNROLL
      for (int i = 0; i < count; ++i) {
        values[i] = inside ? *at_[i] : T{};
        at_[i] += stride_;
      }
      return values;
    }

   private:
    Array<const T*, count> at_;
    int64_t stride_;
  };

  template <bool conjugates>
  KUKRI_DEVICE static Wide widened(T value) {
    if constexpr (conjugates) value.im = -value.im;
    return convert<Wide>(value);
  }

  KUKRI_DEVICE static Wide multiply_add(Wide x, Wide y, Wide sum) {
    if constexpr (is_complex<Wide>) {
      return {arch::fma(-x.im, y.im, arch::fma(x.re, y.re, sum.re)),
              arch::fma(x.im, y.re, arch::fma(x.re, y.im, sum.im))};
    } else {
      return arch::fma(x, y, sum);
    }
  }

  /// `left` is how much of K there is from the thread's first element on.
  template <int N, int rows>
  KUKRI_DEVICE static void add_step(Array<Wide, N>& sums, Lines<rows>& a, Lines<shape.columns>& b, int left) {
    Array<Array<T, rows>, shape.passes()> flight;
    KUKRI_UNROLL
    for (int pass = 0; pass < shape.passes(); ++pass) flight[pass] = a.next(pass * shape.k_lanes() < left);
    KUKRI_UNROLL
    for (int pass = 0; pass < shape.passes(); ++pass) {
      const auto y = b.next(pass * shape.k_lanes() < left);
      KUKRI_UNROLL
      for (int i = 0; i < N; ++i) {
        sums[i] = multiply_add(widened<conjugates_a>(flight[pass][i / shape.columns]),
                               widened<conjugates_b>(y[i % shape.columns]), sums[i]);
      }
    }
  }

  /// Lanes that are `distance` apart along K each keep half of their sums, which start at `first` of a
  /// thread's, and add the other's. Down to one sum, only the lower lane keeps it.
  template <int distance, int N>
  KUKRI_DEVICE static void add_across_warp(const Array<Wide, N>& sums, int first, int k_lane, Wide* own) {
    if constexpr (distance == 0) {
      KUKRI_UNROLL
      for (int i = 0; i < N; ++i) {
        const uint32_t index = first + i;
        if (first >= 0)
          own[index / shape.columns * shape.row_lanes() * shape.columns + index % shape.columns] = sums[i];
      }
    } else {
      const bool upper = (k_lane & distance) != 0;
      Array<Wide, greater(N / 2, 1)> kept;
      KUKRI_UNROLL
      for (int i = 0; i < kept.size; ++i) {
        const Wide low = sums[i], high = sums[i + N / 2];
        kept[i] = (upper ? high : low) +
                  arch::shuffle_xor(upper ? low : high, distance * (shape.k_major ? 1 : shape.row_lanes()));
      }
      add_across_warp<distance / 2>(kept, !upper ? first : N > 1 ? first + N / 2 : -1, k_lane, own);
    }
  }
};

/// `Config` names a Scheduler, a Mainloop and a Graph. The mainloop's shared memory follows the graph's.
template <class Config>
KUKRI_DEVICE void run_thin_gemm(const GemmLaunch& launch, const Arguments& arguments) {
  using Graph = typename Config::Graph;
  using Mainloop = typename Config::Mainloop;
  typename Config::Scheduler scheduler(launch.schedule, arch::block_index(), arguments);
  void* const shared = arch::dynamic_shared() + Graph::shared_bytes;
  for (Work work; scheduler.next(work);) {
    Mainloop::run(arguments, work, shared);
    const Team team{.index = 0, .warps = Graph::shape.team_warps, .warp = arch::warp_index()};
    if (team.warp >= team.warps) continue;
    auto half = Mainloop::total(shared, team.warp);
    if (work.pieces > 1 &&
        !sum_across_grid<Graph::needs_whole_team>(half, launch.schedule, {}, team, work, launch.split)) {
      continue;
    }
    typename Mainloop::Sums sums;
    KUKRI_UNROLL
    for (int i = 0; i < sums.size; ++i) sums[i] = half[i % half.size];
    Epilogue<Graph, Mainloop> epilogue(arguments, team, arch::dynamic_shared());
    epilogue.begin(work);
    epilogue.finish(sums);
    epilogue.stop();
  }
}

}  // namespace kukri
