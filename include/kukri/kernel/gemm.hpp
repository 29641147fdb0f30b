// The persistent, warp-specialised skeleton. It joins the parts that a config names:
//
//   struct Config {
//     static constexpr BlockShape shape = ...;
//     using Scheduler = TileScheduler;
//     using LoaderA = TmaLoader<...>;
//     using LoaderB = TmaLoader<...>;
//     using Mainloop = WarpgroupMainloop<bfloat16, shape>;
//     using Graph = ...;  // the epilogue: see epilogue/node.hpp
//   };
//
// Shared memory holds the barriers, then the epilogue's buffers, then the stages.
#pragma once

#include "kukri/kernel/epilogue/epilogue.hpp"
#include "kukri/kernel/launch.hpp"
#include "kukri/kernel/loaders.hpp"
#include "kukri/kernel/mainloop.hpp"
#include "kukri/tile/pipeline.hpp"

namespace kukri {

template <class Config>
class GemmKernel {
 public:
  KUKRI_DEVICE GemmKernel(const GemmLaunch& launch, const Arguments& arguments)
      : launch_(launch),
        schedule_(launch.schedule),
        arguments_(arguments),
        scheduler_(launch.schedule, arch::block_index(), arguments),
        shared_(arch::held_dynamic_shared()),
        barriers_(*reinterpret_cast<Barriers*>(shared_)) {}

  KUKRI_DEVICE void run() {
    const int warp = arch::warp_index();
    if (warp < 4) init_barriers(warp);
    if (schedule_.cluster_size() > 1) arch::cluster_arrive_relaxed();
    // The first tile is found while the other warps set up the barriers.
    const bool requests = warp >= consumer_warps && warp < consumer_warps + (by_threads ? 4 : 1);
    Work work{};
    const bool has_work = requests && find_first(work, warp == consumer_warps);
    // Orders the initialising of barriers before their use, by this block and by its peers.
    arch::sync_block();
    if (schedule_.cluster_size() > 1) arch::cluster_wait();
    if (warp < consumer_warps) {
      if constexpr (moves_registers) arch::raise_registers<Config::shape.consumer_registers()>();
      consume({.index = warp / team_warps, .warps = team_warps, .warp = warp % team_warps});
    } else {
      if constexpr (moves_registers) arch::lower_registers<Config::shape.producer_registers()>();
      if (requests) {
        request_loads(work, has_work);
      } else if constexpr (by_threads) {
        finish_loads();
      }
    }
  }

 private:
  using Mainloop = typename Config::Mainloop;
  using Graph = typename Config::Graph;
  using Batch = BatchIndex<Config::shape.batch_rank>;
  static constexpr int teams = Config::shape.teams;
  static constexpr int team_warps = Config::shape.team_warps();
  static constexpr int consumer_warps = Config::shape.consumer_warps();
  static constexpr bool by_threads = Config::shape.loads_by_threads();
  static constexpr bool moves_registers = Config::shape.moves_registers();
  static constexpr int tile_m = Config::shape.a.format.extent;
  static constexpr int tile_n = Config::shape.b.format.extent;
  static constexpr int tile_k = Config::shape.a.format.depth;
  static constexpr int a_bytes = Config::shape.a.stage_bytes();
  static constexpr int stage_bytes = Config::shape.stage_bytes();
  static constexpr int tma_bytes = Config::shape.a.tma_bytes() + Config::shape.b.tma_bytes();

  struct Barriers {
    Pipeline<max_stages> pipeline;
    arch::Mbarrier landed[max_stages];  ///< Between the warpgroups that request and finish loads.
    arch::Mbarrier turn[2];             ///< A ping-pong team has issued its tile's last MMA.
    ClusterSumBarriers cluster_sum;
  };
  static_assert(sizeof(Barriers) <= barrier_bytes);

  /// The pipeline as a consumer warp sees it. Each of its first lanes tells one block that feeds this one.
  struct ConsumerStages {
    Pipeline<max_stages>& pipeline;
    const unsigned char* memory;
    const Divisor& count;
    int feeder;  ///< That block's rank, or -1.
    Stage stage;

    KUKRI_DEVICE Stage position() const { return stage; }
    KUKRI_DEVICE void advance() { stage.advance(count.value); }
    KUKRI_DEVICE StageData data() const { return {memory, stage.index * (stage_bytes / 16)}; }
    KUKRI_DEVICE void wait() const { pipeline.wait(stage); }
    KUKRI_DEVICE void release(Stage used) const {
      if (feeder >= 0) pipeline.release(used, feeder);
    }
    KUKRI_DEVICE void skip(int steps) {
      const auto [laps, index] = count.divide(stage.index + steps);
      stage = {index, (stage.lap + laps) % 2};
    }
  };

  KUKRI_DEVICE unsigned char* stage_memory(Stage stage) const {
    return shared_ + barrier_bytes + Graph::shared_bytes + stage.index * stage_bytes;
  }

  /// This block, and the others in its row and column of the cluster.
  KUKRI_DEVICE int feeders() const { return schedule_.cluster_m.value + schedule_.cluster_n.value - 1; }

  /// A warp initialises one barrier at a time, however many lanes ask, so four warps share the work.
  KUKRI_DEVICE void init_barriers(int warp) {
    if (arch::elect_one()) {
      KUKRI_NO_UNROLL
      for (int stage = warp; stage < launch_.stages.value; stage += 4) {
        barriers_.pipeline.init(stage, by_threads ? 4 : 1, team_warps * feeders());
        if constexpr (by_threads) arch::mbarrier_init(&barriers_.landed[stage], 128 + 1);
      }
      if (teams > 1 && warp < teams) arch::mbarrier_init(&barriers_.turn[warp], team_warps);
      if (const int blocks = schedule_.cluster_k.value; blocks > 1) {
        if (warp == 3) arch::mbarrier_init(&barriers_.cluster_sum.stages_free, team_warps * blocks);
        KUKRI_UNROLL
        for (int first = 0; first < team_warps; first += 4)
          arch::mbarrier_init(&barriers_.cluster_sum.landed[first + warp], 1);
      }
      arch::fence_mbarrier_init();
    }
  }

  struct Loaders {
    typename Config::LoaderA a;
    typename Config::LoaderB b;

    KUKRI_DEVICE void seek(const Extents& extents, const Work& work) {
      const Batch batch(extents, work.batch);
      a.seek(work.first_row(tile_m), batch);
      b.seek(work.first_column(tile_n), batch);
    }
  };

  /// A's tile is the same along the cluster's N, and B's along its M.
  KUKRI_DEVICE Loaders make_loaders() const {
    const ClusterPlace place = scheduler_.place();
    const Divisor& m = schedule_.cluster_m;
    const Divisor& n = schedule_.cluster_n;
    const int a_ranks =
        n.value > 1 ? schedule_.first_row_ranks << schedule_.rank_of({place.m, 0, place.k}) : 0;
    const int b_ranks = m.value > 1 ? ((1 << m.value) - 1) << schedule_.rank_of({0, place.n, place.k}) : 0;
    return {{arguments_, arguments_.extents.m, {n, place.n, static_cast<uint16_t>(a_ranks)}},
            {arguments_, arguments_.extents.n, {m, place.m, static_cast<uint16_t>(b_ranks)}}};
  }

  /// Whole warps call it.
  KUKRI_DEVICE bool find_first(Work& work, bool first_warp) {
    if (first_warp && arch::elect_one()) {
      KUKRI_NO_UNROLL
      for (int map = 0; map < launch_.maps; ++map) arch::prefetch_tensor_map(&arguments_.maps[map]);
    }
    const bool more = scheduler_.next(work);
    if (more && first_warp && arch::elect_one()) {
      // L2 is coherent, so it may fetch lines that the previous kernel has yet to write.
      Loaders loaders = make_loaders();
      loaders.seek(arguments_.extents, work);
      KUKRI_NO_UNROLL
      for (int step = 0; step < lesser(launch_.prefetch_steps, work.steps); ++step) {
        loaders.a.prefetch(work.k_at(step, tile_k));
        loaders.b.prefetch(work.k_at(step, tile_k));
      }
    }
    return more;
  }

  KUKRI_DEVICE void request_loads(Work& work, bool more) {
    Loaders loaders = make_loaders();
    if (!by_threads && !arch::elect_one()) return;
    const bool leader = !by_threads || arch::thread_index() % 128 == 0;
    arch::wait_for_previous_kernel();
    arch::release_next_kernel();

    Stage stage;
    for (; more; more = scheduler_.next(work)) {
      loaders.seek(arguments_.extents, work);
      int k = work.k_at(0, tile_k);
      KUKRI_NO_UNROLL
      for (const int end = k + work.steps * tile_k; k < end; k += tile_k) {
        barriers_.pipeline.acquire(stage);
        arch::Mbarrier* barrier =
            by_threads ? &barriers_.landed[stage.index] : &barriers_.pipeline.full[stage.index];
        if (leader) arch::mbarrier_arrive_expect(barrier, tma_bytes);
        if (leader || !Config::LoaderA::one_thread) loaders.a.request(stage_memory(stage), k, barrier);
        if (leader || !Config::LoaderB::one_thread)
          loaders.b.request(stage_memory(stage) + a_bytes, k, barrier);
        if constexpr (by_threads) arch::copy_async_arrive(barrier);
        stage.advance(launch_.stages.value);
      }
    }
    if constexpr (by_threads) {
      arch::copy_async_commit();
      arch::copy_async_wait<0>();
    } else if (feeders() > 1) {
      // Keeps the block alive until its peers have made their last arrivals on its barriers.
      KUKRI_NO_UNROLL
      for (int i = 0; i < launch_.stages.value; ++i, stage.advance(launch_.stages.value)) {
        barriers_.pipeline.acquire(stage);
      }
    }
  }

  KUKRI_DEVICE void finish_loads() {
    Loaders loaders = make_loaders();
    arch::wait_for_previous_kernel();
    Stage stage;
    for (Work work; scheduler_.next(work);) {
      loaders.seek(arguments_.extents, work);
      KUKRI_NO_UNROLL
      for (int step = 0; step < work.steps; ++step) {
        arch::mbarrier_wait(&barriers_.landed[stage.index], stage.lap);
        loaders.a.finish(stage_memory(stage), work.k_at(step, tile_k));
        loaders.b.finish(stage_memory(stage) + a_bytes, work.k_at(step, tile_k));
        // Orders the warp's ordinary writes before wgmma's reads.
        arch::fence_async_proxy();
        arch::sync_warp();
        if (arch::lane_index() == 0) barriers_.pipeline.commit(stage);
        stage.advance(launch_.stages.value);
      }
    }
  }

  KUKRI_DEVICE int feeder_of_lane() const {
    const ClusterPlace place = scheduler_.place();
    const int lane = arch::lane_index();
    const int other = lane - schedule_.cluster_m.value;
    if (other < 0) return schedule_.rank_of({lane, place.n, place.k});
    return lane < feeders() ? schedule_.rank_of({place.m, other + (other >= place.n ? 1 : 0), place.k}) : -1;
  }

  KUKRI_DEVICE void consume(const Team& team) {
    ConsumerStages stages{barriers_.pipeline, stage_memory({}), launch_.stages, feeder_of_lane()};
    Epilogue<Graph, Mainloop> epilogue(arguments_, team, shared_ + barrier_bytes);
    Work work;
    for (int turn = 0; scheduler_.next(work); ++turn) {
      if (turn % teams != team.index) {
        stages.skip(work.steps);
        continue;
      }
      arch::wait_for_previous_kernel();
      // A split tile's epilogue begins only once it is known who will finish it.
      const bool split = work.pieces > 1 || schedule_.cluster_k.value > 1;
      if (!split) epilogue.begin(work);

      // Teams take the tensor cores in turn. That also keeps each within one lap of the barriers it waits on.
      if (teams > 1 && turn > 0) arch::mbarrier_wait(&barriers_.turn[1 - team.index], (turn - 1) / 2 % 2);
      typename Mainloop::Sums sums;
      Mainloop::run(sums, stages, arguments_, work, team.warp, [&] {
        if (teams > 1 && arch::lane_index() == 0) arch::mbarrier_arrive(&barriers_.turn[team.index]);
      });

      if (split) {
        if (!add_pieces(sums, work, team)) continue;
        epilogue.begin(work);
      }
      epilogue.finish(sums);
    }
    epilogue.stop();
  }

  /// Whether this warp is left holding the tile's finished sums.
  KUKRI_DEVICE bool add_pieces(typename Mainloop::Sums& sums, const Work& work, const Team& team) {
    constexpr bool whole_team = Graph::needs_whole_team;
    const ClusterPlace place = scheduler_.place();
    if (schedule_.cluster_k.value > 1 &&
        !sum_across_cluster<whole_team>(sums, schedule_, place, team, barriers_.cluster_sum,
                                        stage_memory({}))) {
      return false;
    }
    return work.pieces == 1 || sum_across_grid<whole_team>(sums, schedule_, place, team, work, launch_.split);
  }

  const GemmLaunch& launch_;
  const TileSchedule& schedule_;
  const Arguments& arguments_;
  typename Config::Scheduler scheduler_;
  unsigned char* shared_;
  Barriers& barriers_;
};

}  // namespace kukri
