// The Hopper mainloop: a warpgroup multiplies its rows of each stage as it arrives. Cooperative and ping-pong
// consumers both run it.
#pragma once

#include "kukri/kernel/block_shape.hpp"
#include "kukri/tile/warpgroup_mma.hpp"

namespace kukri {

/// A thread's sums: `Blocks` accumulators of `N`, one for each instruction's rows.
template <class T, int Blocks, int N>
struct ThreadSums {
  using Element = T;
  static constexpr int count = Blocks;
  static constexpr int size = Blocks * N;
  Accumulator<T, N> blocks[Blocks];

  /// All of them in one row, for the steps that treat every sum alike.
  KUKRI_HOST_DEVICE T& operator[](int i) { return blocks[i / N].values[i % N]; }
};

/// Where the sums of a tile lie in its team's registers.
template <class Sum, BlockShape shape>
struct TeamSums {
  static constexpr int row_blocks = shape.warpgroup_rows() / 64;
  static constexpr int columns = shape.b.format.extent;
  using Sums = ThreadSums<Sum, row_blocks * shape.a.format.parts, columns * shape.b.format.parts / 2>;

  /// The tile's row at which a warp of the team starts. Its next row block lies 64 further.
  KUKRI_DEVICE static int first_row(int warp) {
    return offset<make_layout({4, shape.team_warpgroups}, {16, shape.warpgroup_rows()})>(warp);
  }

  /// The values of the patch at `column`, for one of the products.
  KUKRI_DEVICE static const Sum* patch(const Sums& sums, int part, int row_block, int column) {
    const bool in_a = shape.a.format.parts > 1;
    return &sums.blocks[row_block + (in_a ? part * row_blocks : 0)]
                .values[(column + (in_a ? 0 : part * columns)) / 2];
  }
};

template <class T, BlockShape shape>
struct WarpgroupMainloop : TeamSums<float, shape> {
  using Base = TeamSums<float, shape>;
  using Base::first_row, Base::row_blocks;
  using typename Base::Sums;

  /// Adds `steps` stages, at least one, to `sums`. `issued` is called once the last MMA is on its way.
  template <class Stages, class Issued>
  KUKRI_DEVICE static void run(Sums& sums, Stages& stages, int steps, int warp, Issued issued) {
    const int warpgroup_row = first_row(warp & ~3);
    auto previous = stages.position();
    int step = 0;
    KUKRI_NO_UNROLL
    do {
      const unsigned char* stage = stages.wait();
      const WgmmaOperand<T, shape.a.format> a(stage, warpgroup_row);
      const WgmmaOperand<T, shape.b.format> b(stage + shape.a.stage_bytes());
      pin(sums);
      arch::wgmma_fence();
      KUKRI_UNROLL
      for (int part = 0; part < shape.a.format.parts; ++part) {
        KUKRI_UNROLL
        for (int block = 0; block < row_blocks; ++block) {
          warpgroup_mma(sums.blocks[part * row_blocks + block], a, b,
                        part * shape.a.format.extent + 64 * block);
        }
      }
      arch::wgmma_commit();
      // One group stays in flight, so the tensor cores never wait for this loop.
      arch::wgmma_wait<1>();
      pin(sums);
      if (step > 0) stages.release(previous);
      previous = stages.position();
      stages.advance();
    } while (++step < steps);
    issued();
    arch::wgmma_wait<0>();
    pin(sums);
    stages.release(previous);
  }

 private:
  KUKRI_DEVICE static void pin(Sums& sums) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) arch::pin(sums.blocks[i].values);
  }
};

}  // namespace kukri
