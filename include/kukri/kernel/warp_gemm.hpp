// For tiny matrices, where a pipeline would never fill: each warp takes whole tiles, and reads its MMA
// fragments straight from memory, with any strides. The scheduler and the epilogue are the skeleton's.
#pragma once

#include "kukri/arch/mma.hpp"
#include "kukri/kernel/epilogue/epilogue.hpp"
#include "kukri/kernel/launch.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/kernel/warp_shape.hpp"

namespace kukri {

template <class T, WarpShape shape>
struct WarpMainloop {
  static constexpr int row_blocks = shape.m / 16;
  static constexpr int column_blocks = shape.n / 16;
  using Sums = ThreadSums<row_blocks * shape.b_parts, shape.n / 2>;

  KUKRI_DEVICE static int first_row(int /*warp*/) { return 0; }

  KUKRI_DEVICE static const float* patch(const Sums& sums, int part, int row_block, int column) {
    return &sums.blocks[part * row_blocks + row_block].values[column / 2];
  }

  /// The operands are A, then each B.
  KUKRI_DEVICE static void run(Sums& sums, const Arguments& arguments, const Work& work) {
    const Extents& extents = arguments.extents;
    const BatchIndex<shape.batch_rank> batch(extents, work.batch);
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) sums.blocks[i].sums();
    KUKRI_NO_UNROLL
    for (int k = 0; k < extents.k; k += shape.k) {
      const auto a = load<row_blocks, shape.a_pairs>(
          batch.template matrix<T>(arguments.operands[0], extents.m, extents.k), work.tile_m * shape.m, k);
      KUKRI_UNROLL
      for (int part = 0; part < shape.b_parts; ++part) {
        const auto b = load<column_blocks, shape.b_pairs>(
            batch.template matrix<T>(arguments.operands[1 + part], extents.n, extents.k),
            work.tile_n * shape.n, k);
        KUKRI_UNROLL
        for (int row = 0; row < row_blocks; ++row)
          multiply(sums.blocks[part * row_blocks + row].values, a[row], b);
      }
    }
  }

 private:
  /// Sixteen rows by the tile's depth: four registers for each 16 of K.
  using Fragment = Array<uint32_t, shape.k / 4>;

  /// From the lane's own corner, every value lies at an offset that all lanes and tiles share.
  template <int blocks, bool by_pairs>
  KUKRI_DEVICE static Array<Fragment, blocks> load(const GlobalMatrix<T>& matrix, int first, int k) {
    using Places = Patch<shape.k>;
    using Unit = Either<by_pairs, uint32_t, T>;
    constexpr int step = sizeof(Unit) / sizeof(T);
    const int row = first + Places::row(arch::lane_index(), 0);
    const int column = k + Places::column(arch::lane_index(), 0);
    const int64_t column_stride = by_pairs ? 1 : matrix.column_stride;
    const GlobalMatrix<T> own{matrix.data + row * matrix.row_stride + column * column_stride,
                              matrix.rows - row, matrix.columns - column, matrix.row_stride, column_stride};
    Array<Unit, blocks * Places::values / step> units;
    KUKRI_UNROLL
    for (int i = 0; i < units.size; ++i) {
      const int value = i * step % Places::values;
      const int down = i * step / Places::values * 16 + Places::row(0, value);
      const int along = Places::column(0, value);
      units[i] = own.contains(down, along) ? reinterpret_cast<const Unit&>(own(down, along)) : Unit{};
    }
    return bit_cast<Array<Fragment, blocks>>(units);
  }

  /// B's fragments have A's layout, so each serves two instructions of 8 columns.
  KUKRI_DEVICE static void multiply(Array<float, shape.n / 2>& sums, const Fragment& a,
                                    const Array<Fragment, column_blocks>& b) {
    KUKRI_UNROLL
    for (int eighth = 0; eighth < shape.n / 8; ++eighth) {
      float* d = &sums[4 * eighth];
      Array<float, 4> part{{d[0], d[1], d[2], d[3]}};
      KUKRI_UNROLL
      for (int r = 0; r < a.size; r += 4) {
        const uint32_t* pair = &b[eighth / 2][r + eighth % 2];
        arch::mma_16x8x16<T>(part, {{a[r], a[r + 1], a[r + 2], a[r + 3]}}, {{pair[0], pair[2]}});
      }
      KUKRI_UNROLL
      for (int i = 0; i < 4; ++i) d[i] = part[i];
    }
  }
};

/// `Config` names a Scheduler, whose workers are warps, a Mainloop and a Graph.
template <class Config>
KUKRI_DEVICE void run_warp_gemm(const GemmLaunch& launch, const Arguments& arguments) {
  const Team team{.index = arch::warp_index(), .warps = 1, .warp = 0};
  typename Config::Scheduler scheduler(launch.schedule,
                                       arch::block_index() * WarpShape::block_warps + team.index);
  Epilogue<typename Config::Graph, typename Config::Mainloop> epilogue(arguments, team,
                                                                       arch::dynamic_shared());
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  for (Work work; scheduler.next(work);) {
    epilogue.begin(work);
    typename Config::Mainloop::Sums sums;
    Config::Mainloop::run(sums, arguments, work);
    epilogue.finish(sums);
  }
  epilogue.stop();
}

}  // namespace kukri
