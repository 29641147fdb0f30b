#include "emulator/barriers.hpp"

#include <string_view>

#include "emulator/faults.hpp"
#include "emulator/instructions.hpp"

namespace kukri::emulator {
namespace {

constexpr int all_threads = 0;

int expected_threads(const Block& block, const NamedBarrier& barrier) {
  return barrier.expected == all_threads ? 32 * block.live_warps : barrier.expected;
}

void release_if_complete(Block& block, NamedBarrier& barrier) {
  if (barrier.arrived == 0 || barrier.arrived < expected_threads(block, barrier)) return;
  if (barrier.expected == all_threads) barrier.history.join(block.exited);
  for (Warp* warp : barrier.waiting) {
    warp->at_barrier = false;
    warp->vote = barrier.vote;
    warp->released.join(barrier.history);
    block.cluster.wake(warp->waiters);
  }
  barrier = {};
}

/// The hardware counts whole warps, however many of their lanes have exited.
void arrive_as_warp(Thread& thread, int id, int threads, bool vote, bool waits) {
  Warp& warp = *thread.warp;
  thread.release(warp.arriving);
  converge(thread, waits ? "a barrier" : "arrive_named", &vote, [&] {
    NamedBarrier& barrier = thread.block->named_barriers[id];
    if (barrier.arrived > 0 && barrier.expected != threads) {
      fail(thread, "barrier {} is given {} threads here, and {} by warps already at it (0 is sync_block)", id,
           threads, barrier.expected);
    }
    barrier.expected = threads;
    barrier.arrived += 32;
    barrier.history.join(warp.arriving);
    for (const void* lane_vote : warp.operands) {
      barrier.vote |= lane_vote != nullptr && *static_cast<const bool*>(lane_vote);
    }
    warp.at_barrier = waits;
    if (waits) barrier.waiting.push_back(&warp);
    release_if_complete(*thread.block, barrier);
  });
}

bool sync_as_warp(Thread& thread, int id, int threads, bool vote) {
  arrive_as_warp(thread, id, threads, vote, true);
  Warp& warp = *thread.warp;
  thread.wait_until(
      warp.waiters, [&] { return !warp.at_barrier; },
      [block = thread.block, id] {
        const NamedBarrier& barrier = block->named_barriers[id];
        return fmt::format("barrier {}, which has {} of its {} threads", id, barrier.arrived,
                           expected_threads(*block, barrier));
      });
  thread.history.join(warp.released);
  return warp.vote;
}

void require_named_barrier(Thread& thread, int id, int threads) {
  if (id < 0 || id > 15) fail(thread, "there is no barrier {}: a block has barriers 0 to 15", id);
  if (threads <= 0 || threads % 32 != 0) {
    fail(thread, "barrier {} is given {} threads, which must be a positive multiple of 32", id, threads);
  }
}

void count_cluster_arrival(Cluster& cluster) {
  ClusterBarrier& barrier = cluster.barrier;
  if (--barrier.missing > 0) return;
  barrier.missing = cluster.live_threads;
  ++barrier.phase;
  barrier.released = barrier.arriving;
  for (const Block& block : cluster.blocks) barrier.released.join(block.exited);
  cluster.wake(barrier.waiters);
}

}  // namespace

void converge(Thread& thread, const char* instruction, void* operands, const std::function<void()>& action) {
  Warp& warp = *thread.warp;
  if (warp.arrived > 0 && warp.instruction != instruction &&
      std::string_view(warp.instruction) != instruction) {
    fail(thread, "the warp has diverged: this lane is at {}, and others are at {}", instruction,
         warp.instruction);
  }
  warp.instruction = instruction;
  warp.operands[thread.lane()] = operands;
  ++warp.arrived;
  const uint32_t convergence = warp.convergences;
  thread.wait_until(
      warp.waiters, [&] { return warp.convergences != convergence || warp.arrived == warp.live; },
      [instruction] { return fmt::format("the rest of the warp to reach {}", instruction); });
  if (warp.convergences != convergence) return;

  warp.banks.flush(thread.cluster().traffic);
  thread.cluster().wake(warp.waiters);
  action();
  warp.operands = {};
  warp.arrived = 0;
  ++warp.convergences;
}

void converge_and_order(Thread& thread, const char* instruction, void* operands,
                        const std::function<void()>& action) {
  Warp& warp = *thread.warp;
  thread.release(warp.arriving);
  converge(thread, instruction, operands, [&] {
    warp.released.join(warp.arriving);
    action();
  });
  thread.history.join(warp.released);
}

void require_whole_warp(Thread& thread) {
  const Warp& warp = *thread.warp;
  if (warp.live < 32) fail(thread, "{} needs 32 lanes, and this warp has {}", warp.instruction, warp.live);
}

void leave_barriers(Thread& thread) {
  Cluster& cluster = thread.cluster();
  Warp& warp = *thread.warp;
  if (--warp.live == 0) {
    warp.banks.flush(cluster.traffic);
    --thread.block->live_warps;
    release_if_complete(*thread.block, thread.block->named_barriers[0]);
  } else if (warp.arrived == warp.live) {
    cluster.wake(warp.waiters);
  }
  if (thread.cluster_arrival != cluster.barrier.phase) count_cluster_arrival(cluster);
}

void Instructions::sync_warp() {
  converge_and_order(caller(), "sync_warp", nullptr, [] {});
}

void Instructions::sync_block() { sync_as_warp(caller(), 0, all_threads, false); }

bool Instructions::sync_named(int id, int threads, bool vote) {
  Thread& thread = caller();
  require_named_barrier(thread, id, threads);
  return sync_as_warp(thread, id, threads, vote);
}

void Instructions::arrive_named(int id, int threads) {
  Thread& thread = caller();
  require_named_barrier(thread, id, threads);
  arrive_as_warp(thread, id, threads, false, false);
}

void Instructions::cluster_arrive(bool release) {
  Thread& thread = caller();
  ClusterBarrier& barrier = thread.cluster().barrier;
  if (thread.cluster_arrival) fail(thread, "a second cluster_arrive, with no cluster_wait after the first");
  thread.cluster_arrival = barrier.phase;
  if (release) {
    thread.release(barrier.arriving);
  } else {
    barrier.arriving.ordered.join(thread.relaxed);
  }
  count_cluster_arrival(thread.cluster());
}

void Instructions::cluster_wait() {
  Thread& thread = caller();
  ClusterBarrier& barrier = thread.cluster().barrier;
  if (!thread.cluster_arrival) fail(thread, "cluster_wait with no cluster_arrive before it");
  thread.wait_until(
      barrier.waiters, [&] { return thread.cluster_arrival != barrier.phase; },
      [&barrier] { return fmt::format("the cluster's barrier, which lacks {} threads", barrier.missing); });
  thread.cluster_arrival.reset();
  thread.history.join(barrier.released);
}

}  // namespace kukri::emulator
