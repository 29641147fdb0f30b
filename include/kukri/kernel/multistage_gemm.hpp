// The skeleton for every GPU from Volta on, and for the types that wgmma lacks. Four warps both load and
// multiply, and two blocks share an SM, so that one's epilogue overlaps the other's MMAs. It takes a config
// like kernel/gemm.hpp's, with one team of one warpgroup:
//
//   using LoaderA = ChunkLoader<...>;
//   using Mainloop = MultistageMainloop<AmperePatch<bfloat16>, shape>;
//
// The stages and the epilogue's buffers are the same shared memory, so the nodes start and stop for each
// tile.
#pragma once

#include "kukri/kernel/block_scales.hpp"
#include "kukri/kernel/chunk_loader.hpp"
#include "kukri/kernel/epilogue/epilogue.hpp"
#include "kukri/kernel/launch.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/tile/patch_atoms.hpp"
#include "kukri/tile/patch_fetch.hpp"

namespace kukri {

template <class Atom, BlockShape shape, class Scales = BlockScales<shape>>
struct MultistageMainloop : TeamSums<Either<Scales::present, float, typename Atom::Sum>, shape> {
  static_assert(shape.consumer_warps() == 4, "a multistage block is one team of one warpgroup");
  using Base = TeamSums<Either<Scales::present, float, typename Atom::Sum>, shape>;
  using typename Base::Sums;

  /// Sets `sums` to the product over the work's range of K. The whole block calls it.
  template <class LoaderA, class LoaderB>
  KUKRI_DEVICE static void run(Sums& sums, LoaderA& a, LoaderB& b, const Arguments& arguments,
                               const Work& work, int stages, int warp) {
    Scales scales(arguments, work, Base::first_row(warp));
    KUKRI_UNROLL
    for (int i = 0; i < Sums::count; ++i) sums.blocks[i].sums();
    arch::sync_block();  // Orders the last epilogue's use of shared memory before the loads.
    // Loads run `stages - 1` steps ahead, into the stage that the previous step read.
    int filled = 0;
    KUKRI_NO_UNROLL
    for (int step = 1 - stages; step < work.steps; ++step) {
      const int ahead = step + stages - 1;
      const int k = work.k_at(ahead, depth);
      unsigned char* to = stage_memory(filled);
      filled = filled + 1 == stages ? 0 : filled + 1;
      if (step >= 0) {
        await_copies<most_pending>(stages - 2);
        arch::sync_block();  // This step's stage is whole, and the previous one's has been read.
      }
      if (ahead < work.steps) {
        a.request(to, k, nullptr);
        b.request(to + a_bytes, k, nullptr);
      }
      arch::copy_async_commit();
      if (step >= 0) add_stage(sums, scales, stage_memory(filled), warp);
      if (ahead < work.steps) {
        a.finish(to, k);
        b.finish(to + a_bytes, k);
      }
    }
    arch::copy_async_wait<0>();
    arch::sync_block();  // Orders the last reads of the stages before the epilogue's writes.
    if constexpr (!Scales::present) put_in_order(sums);
  }

 private:
  using AtomSums = typename TeamSums<typename Atom::Sum, shape>::Sums;
  static constexpr int depth = shape.a.format.depth;
  static constexpr int a_bytes = shape.a.stage_bytes();
  static constexpr int stage_bytes = shape.stage_bytes();
  static constexpr int columns = shape.b.format.extent * shape.b.format.parts;
  static constexpr int most_pending = 4;

  KUKRI_DEVICE static unsigned char* stage_memory(int stage) {
    return arch::dynamic_shared() + stage * stage_bytes;
  }

  /// The instruction takes a constant, and the number of stages is an argument.
  template <int most>
  KUKRI_DEVICE static void await_copies(int pending) {
    if constexpr (most > 0) {
      if (pending < most) return await_copies<most - 1>(pending);
    }
    arch::copy_async_wait<most>();
  }

  KUKRI_DEVICE static void put_in_order(AtomSums& sums) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; i += 8) Atom::finish(&sums[i]);
  }

  KUKRI_DEVICE static void add_stage(Sums& sums, Scales& scales, unsigned char* stage, int warp) {
    if constexpr (Scales::present) {
      scales.advance();
      AtomSums partial;
      KUKRI_UNROLL
      for (int i = 0; i < Sums::count; ++i) partial.blocks[i].sums();
      multiply(partial, stage, warp);
      put_in_order(partial);
      constexpr int block_size = Sums::size / Sums::count;
      KUKRI_UNROLL
      for (int i = 0; i < Sums::size; ++i)
        sums[i] = arch::fma(static_cast<float>(partial[i]), scales(i / block_size, i % block_size), sums[i]);
    } else {
      multiply(sums, stage, warp);
    }
  }

  KUKRI_DEVICE static void multiply(AtomSums& sums, unsigned char* stage, int warp) {
    using FetchA = PatchFetch<Atom, false>;
    using FetchB = PatchFetch<Atom, true>;
    const int first_row = Base::first_row(warp);
    KUKRI_UNROLL
    for (int k = 0; k < depth; k += Atom::depth * Atom::planes) {
      typename FetchA::Fragment a[Sums::count];
      KUKRI_UNROLL
      for (int block = 0; block < Sums::count; ++block)
        a[block] = FetchA::template from_stage<shape.a.format>(stage, first_row, 64 * block, k);
      KUKRI_UNROLL
      for (int column = 0; column < columns; column += 16) {
        const auto b = FetchB::template from_stage<shape.b.format>(stage + a_bytes, 0, column, k);
        KUKRI_UNROLL
        for (int block = 0; block < Sums::count; ++block)
          Atom::run(&sums.blocks[block].values[column / 2], a[block], b);
      }
    }
  }
};

/// A block has 128 threads, and the larger of its stages' and its graph's shared memory. It takes no cluster.
template <class Config>
KUKRI_DEVICE void run_multistage_gemm(const GemmLaunch& launch, const Arguments& arguments) {
  using Graph = typename Config::Graph;
  typename Config::Scheduler scheduler(launch.schedule, arch::block_index(), arguments);
  typename Config::LoaderA a(arguments, arguments.extents.m, Sharing{});
  typename Config::LoaderB b(arguments, arguments.extents.n, Sharing{});
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  for (Work work; scheduler.next(work);) {
    const BatchIndex<Config::shape.batch_rank> batch(arguments.extents, work.batch);
    a.seek(work.first_row(Graph::shape.rows), batch);
    b.seek(work.first_column(Graph::shape.columns), batch);
    typename Config::Mainloop::Sums sums;
    Config::Mainloop::run(sums, a, b, arguments, work, launch.stages.value, arch::warp_index());
    // Made afresh, or the addresses that follow from it would be hoisted, and fill registers during the MMAs.
    const Team team{.index = 0, .warps = 4, .warp = arch::warp_index()};
    if (work.pieces > 1 &&
        !sum_across_grid<Graph::needs_whole_team>(sums, launch.schedule, {}, team, work, launch.split)) {
      continue;
    }
    Epilogue<Graph, typename Config::Mainloop> epilogue(arguments, team, arch::dynamic_shared());
    epilogue.begin(work);
    epilogue.finish(sums);
    epilogue.stop();
  }
}

}  // namespace kukri
