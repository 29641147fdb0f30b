// For tiny matrices, where a pipeline would never fill: each warp takes whole tiles, and reads its MMA
// fragments straight from memory, with any strides. The scheduler and the epilogue are the skeleton's.
#pragma once

#include "kukri/kernel/epilogue/epilogue.hpp"
#include "kukri/kernel/launch.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/kernel/warp_shape.hpp"
#include "kukri/tile/patch_atoms.hpp"
#include "kukri/tile/patch_fetch.hpp"

namespace kukri {

template <class Atom, WarpShape shape>
struct WarpMainloop {
  static constexpr int row_blocks = shape.m / 16;
  static constexpr int column_blocks = shape.n / 16;
  using Sums = ThreadSums<typename Atom::Sum, row_blocks * shape.b_parts, shape.n / 2>;

  KUKRI_DEVICE static int first_row(int /*warp*/) { return 0; }

  template <class AnySums>
  KUKRI_DEVICE static const auto* patch(const AnySums& sums, int part, int row_block, int column) {
    return &sums.blocks[part * row_blocks + row_block].values[column / 2];
  }

  /// The operands are A, then each B.
  KUKRI_DEVICE static void run(Sums& sums, const Arguments& arguments, const Work& work) {
    const Extents& extents = arguments.extents;
    const BatchIndex<shape.batch_rank> batch(extents, work.batch);
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) sums.blocks[i].sums();
    KUKRI_NO_UNROLL
    for (int k = work.depth_shift; k < extents.k; k += runs * Atom::depth) {
      const auto a = load<false, row_blocks, shape.a_pairs>(
          batch.template matrix<typename Atom::Input>(arguments.operands[0], extents.m, extents.k),
          work.first_row(shape.m), k);
      KUKRI_UNROLL
      for (int part = 0; part < shape.b_parts; ++part) {
        const auto b = load<true, column_blocks, shape.b_pairs>(
            batch.template matrix<typename Atom::InputB>(arguments.operands[1 + part], extents.n, extents.k),
            work.first_column(shape.n), k);
        KUKRI_UNROLL
        for (int i = 0; i < row_blocks * column_blocks; ++i) {
          const int row = i / column_blocks, column = i % column_blocks;
          KUKRI_UNROLL
          for (int run = 0; run < runs; ++run)
            Atom::run(&sums.blocks[part * row_blocks + row].values[8 * column], a[row][run], b[column][run]);
        }
      }
    }
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; i += 8) Atom::finish(&sums[i]);
  }

 private:
  static constexpr int runs = ceil_div(shape.k, Atom::depth);

  /// A fragment for each block of sixteen lines, and for each run of the atom.
  template <bool of_b, int blocks, bool by_pairs, class T>
  KUKRI_DEVICE static auto load(const GlobalMatrix<T>& matrix, int first, int k) {
    using Fetch = PatchFetch<Atom, of_b>;
    Array<Array<typename Fetch::Fragment, runs>, blocks> fragments;
    KUKRI_UNROLL
    for (int i = 0; i < blocks * runs; ++i)
      fragments[i / runs][i % runs] =
          Fetch::template from<by_pairs>(matrix, first, k, i / runs * 16, i % runs * Atom::depth);
    return fragments;
  }
};

/// `Config` names a Scheduler, whose workers are warps, a Mainloop and a Graph.
template <class Config>
KUKRI_DEVICE void run_warp_gemm(const GemmLaunch& launch, const Arguments& arguments) {
  const Team team{.index = arch::warp_index(), .warps = 1, .warp = 0};
  typename Config::Scheduler scheduler(launch.schedule,
                                       arch::block_index() * WarpShape::block_warps + team.index, arguments);
  Epilogue<typename Config::Graph, typename Config::Mainloop> epilogue(arguments, team,
                                                                       arch::dynamic_shared());
  for (Work work; scheduler.next(work);) {
    arch::wait_for_previous_kernel();
    arch::release_next_kernel();
    epilogue.begin(work);
    typename Config::Mainloop::Sums sums;
    Config::Mainloop::run(sums, arguments, work);
    epilogue.finish(sums);
  }
  epilogue.stop();
}

}  // namespace kukri
