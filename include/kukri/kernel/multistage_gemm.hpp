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

/// Where K is shorter than a stage, the zeros past `needed_depth` are not multiplied.
template <class Atom, BlockShape shape, class Scales = BlockScales<shape>,
          int needed_depth = shape.a.format.depth>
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
    const auto request = [&](int step, int stage) {
      request_if(step < work.steps, a, stage_memory(stage), work.k_at(step, depth));
      request_if(step < work.steps, b, stage_memory(stage) + a_bytes, work.k_at(step, depth));
      arch::copy_async_commit();
    };
    const auto finish = [&](int step, int stage) {
      if (step >= work.steps) return;
      a.finish(stage_memory(stage), work.k_at(step, depth));
      b.finish(stage_memory(stage) + a_bytes, work.k_at(step, depth));
    };
    KUKRI_NO_UNROLL
    for (int step = 0; step < stages - 1; ++step) {
      request(step, step);
      finish(step, step);
    }
    await_stage(stages);
    Fragments fragments;
    KUKRI_UNROLL
    for (int patch = 0; patch < lead; ++patch) fetch(fragments, patch, stage_memory(0), 0, warp);

    // Loads run `stages - 1` steps ahead, into the stage that the previous step read.
    int previous = stages - 1, stage = 0, step = 0;
    KUKRI_NO_UNROLL
    do {
      request(step + stages - 1, previous);
      add_stage(sums, scales, fragments, stage_memory(stage), warp, [&] {
        finish(step + stages - 1, previous);
        await_stage(stages);
        previous = stage;
        // The last step fetches from its own stage again, which spares a branch.
        if (step + 1 < work.steps) stage = stage + 1 == stages ? 0 : stage + 1;
        return stage_memory(stage);
      });
    } while (++step < work.steps);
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

  using FetchA = PatchFetch<Atom, false>;
  using FetchB = PatchFetch<Atom, true>;
  /// A stage is taken as slices of K, and each slice as patches of columns.
  static constexpr int slice_depth = Atom::depth * Atom::planes;
  static constexpr int used_depth = round_up(needed_depth, slice_depth);
  static constexpr int patches = columns / 16;
  /// Fetches run this many patches ahead of the MMAs, on into the next slice and the next stage.
  static constexpr int lead = lesser(greater(64 / int{sizeof(typename FetchB::Fragment)}, 1), patches);
  /// More instructions in one loop would take seconds to compile.
  static constexpr int unrolled_depth = [] {
    int slices = used_depth / slice_depth;
    while (slices % 2 == 0 && slices * patches * Sums::count * Atom::instructions > 2048) slices /= 2;
    return slices * slice_depth;
  }();

  /// A slice's, and the next one's first.
  struct Fragments {
    Array<typename FetchA::Fragment, Sums::count> a[2];
    typename FetchB::Fragment b[patches + lead];
  };

  KUKRI_DEVICE static unsigned char* stage_memory(int stage) {
    return arch::dynamic_shared() + stage * stage_bytes;
  }

  /// A loader may have a `request_if` of its own, in place of `request`.
  template <class Loader>
  KUKRI_DEVICE static void request_if(bool wanted, Loader& loader, unsigned char* stage, int k) {
    if constexpr (requires { loader.request_if(wanted, stage, k); }) {
      loader.request_if(wanted, stage, k);
    } else if (wanted) {
      loader.request(stage, k, nullptr);
    }
  }

  /// Afterwards the oldest stage in flight is whole, and no warp will read the one before it again.
  KUKRI_DEVICE static void await_stage(int stages) {
    await_copies<most_pending>(stages - 2);
    arch::sync_block();
  }

  /// The instruction takes a constant, and the number of stages is an argument.
  template <int most>
  KUKRI_DEVICE static void await_copies(int pending) {
    arch::copy_async_wait<most>();
    if constexpr (most > 0) {
      if (pending < most) await_copies<most - 1>(pending);
    }
  }

  KUKRI_DEVICE static void put_in_order(AtomSums& sums) {
    KUKRI_UNROLL
    for (int i = 0; i < Sums::size; i += 8) Atom::finish(&sums[i]);
  }

  template <class Next>
  KUKRI_DEVICE static void add_stage(Sums& sums, Scales& scales, Fragments& fragments, unsigned char* stage,
                                     int warp, Next next) {
    if constexpr (Scales::present) {
      scales.advance();
      AtomSums partial;
      KUKRI_UNROLL
      for (int i = 0; i < Sums::count; ++i) partial.blocks[i].sums();
      multiply(partial, fragments, stage, warp, next);
      put_in_order(partial);
      constexpr int block_size = Sums::size / Sums::count;
      KUKRI_UNROLL
      for (int i = 0; i < Sums::size; ++i)
        sums[i] = arch::fma(static_cast<float>(partial[i]), scales(i / block_size, i % block_size), sums[i]);
    } else {
      multiply(sums, fragments, stage, warp, next);
    }
  }

  KUKRI_DEVICE static void fetch(Fragments& fragments, int patch, unsigned char* stage, int k, int warp) {
    if (patch % patches == 0) {
      KUKRI_UNROLL
      for (int block = 0; block < Sums::count; ++block) {
        fragments.a[patch / patches][block] =
            FetchA::template from_stage<shape.a.format>(stage, Base::first_row(warp), 64 * block, k);
      }
    }
    fragments.b[patch] =
        FetchB::template from_stage<shape.b.format>(stage + a_bytes, 0, patch % patches * 16, k);
  }

  /// This and add_slices recurse, since the compiler leaves so large a loop rolled, whatever it is told.
  template <int patch, int end>
  KUKRI_DEVICE static void add_patches(AtomSums& sums, Fragments& fragments, unsigned char* stage, int k,
                                       int warp) {
    if constexpr (patch < end) {
      fetch(fragments, patch + lead, stage, k, warp);
      KUKRI_UNROLL
      for (int block = 0; block < Sums::count; ++block)
        Atom::run(&sums.blocks[block].values[8 * patch], fragments.a[0][block], fragments.b[patch]);
      add_patches<patch + 1, end>(sums, fragments, stage, k, warp);
    }
  }

  template <int k, class Next>
  KUKRI_DEVICE static void add_slices(AtomSums& sums, Fragments& fragments, unsigned char* stage, int first,
                                      int warp, Next next) {
    constexpr bool last = k + slice_depth == unrolled_depth;
    add_patches<0, patches - lead>(sums, fragments, stage, first + k, warp);
    const bool ends = last && first + unrolled_depth == used_depth;
    add_patches<patches - lead, patches>(sums, fragments, ends ? next() : stage,
                                         ends ? 0 : first + k + slice_depth, warp);
    fragments.a[0] = fragments.a[1];
    KUKRI_UNROLL
    for (int patch = 0; patch < lead; ++patch) fragments.b[patch] = fragments.b[patches + patch];
    if constexpr (!last) add_slices<k + slice_depth>(sums, fragments, stage, first, warp, next);
  }

  /// `next` gives the following stage. It is called once this one has been read, with MMAs left to hide it.
  template <class Next>
  KUKRI_DEVICE static void multiply(AtomSums& sums, Fragments& fragments, unsigned char* stage, int warp,
                                    Next next) {
    KUKRI_NO_UNROLL
    for (int first = 0; first < used_depth; first += unrolled_depth)
      add_slices<0>(sums, fragments, stage, first, warp, next);
  }
};

/// A block has 128 threads, and the larger of its stages' and its graph's shared memory. It takes no cluster.
template <class Config>
KUKRI_DEVICE void run_multistage_gemm(const GemmLaunch& launch, const Arguments& arguments) {
  using Graph = typename Config::Graph;
  typename Config::Scheduler scheduler(launch.schedule, arch::block_index(), arguments);
  typename Config::LoaderA a(arguments, arguments.extents.m, Sharing{});
  typename Config::LoaderB b(arguments, arguments.extents.n, Sharing{});
  for (Work work; scheduler.next(work);) {
    const BatchIndex<Config::shape.batch_rank> batch(arguments.extents, work.batch);
    a.seek(work.first_row(Graph::shape.rows), batch);
    b.seek(work.first_column(Graph::shape.columns), batch);
    arch::wait_for_previous_kernel();
    arch::release_next_kernel();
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
