#include "emulator/machine.hpp"

#include <cstdlib>
#include <cstring>

#include "base/interrupt.hpp"
#include "emulator/barriers.hpp"
#include "emulator/faults.hpp"
#include "emulator/mbarrier.hpp"
#include "emulator/shared_memory.hpp"
#include "emulator/wgmma.hpp"

namespace kukri::emulator {
namespace {

unsigned char* shared_windows() {
  struct alignas(1024) Windows {
    unsigned char bytes[8 * Cluster::window_bytes];
  };
  thread_local const auto windows = std::make_unique_for_overwrite<Windows>();
  return windows->bytes;
}

}  // namespace

thread_local constinit Thread* running = nullptr;

Stamp CopyQueue::next(Cluster& cluster) { return {cluster.enrol(actor), groups.issued + 1}; }

void CopyQueue::issue(const Cluster& cluster, std::function<void()> copy) {
  ++groups.issued;
  unfinished.push_back(std::move(copy));
  if (!cluster.late()) finish(groups.issued);
}

void CopyQueue::finish(uint32_t count) {
  if (count <= finished) return;
  const auto end = unfinished.begin() + (count - finished);
  std::for_each(unfinished.begin(), end, [](const auto& copy) { copy(); });
  unfinished.erase(unfinished.begin(), end);
  finished = count;
}

void CopyQueue::wait(Thread& thread, int pending) {
  const uint32_t count = groups.finished_leaving(pending);
  if (count > finished) thread.let_others_run();
  finish(count);
  if (count > 0 && thread.cluster().checked()) thread.history.ordered.add({actor, count});
}

Stamp Thread::advance(int actor) {
  const Stamp next{actor, history.ordered.latest(actor).epoch + 1};
  history.ordered.add(next);
  return next;
}

void Thread::release(History& into) {
  if (!cluster().checked()) return;
  into.join(history);
  advance(id);
}

void Thread::let_others_run() {
  cluster().patient_.push_back(this);
  fiber.suspend();
}

Block::Block(Cluster& cluster, int rank, std::array<int, 3> index)
    : cluster(cluster),
      rank(rank),
      index(index),
      shared(cluster.windows + ptrdiff_t{rank} * Cluster::window_bytes + Cluster::window_bytes / 2),
      live_warps(ceil_div(cluster.launch.threads, 32)),
      warps(live_warps),
      warpgroups(cluster.launch.threads / 128) {
  std::memset(shared, poison, cluster.launch.shared_bytes);
  if (cluster.checked()) shadow.emplace(cluster.launch.shared_bytes);
}

Block::~Block() = default;

Cluster::Cluster(const Launch& launch, std::array<int, 3> first_block, BankTrafficBySite& traffic)
    : launch(launch),
      traffic(traffic),
      windows(shared_windows()),
      threads(size_t(launch.cluster) * launch.threads),
      live_threads(int(threads.size())),
      barrier{.missing = live_threads},
      actors_(live_threads) {
  reserve_stacks(live_threads);
  for (int rank = 0; rank < launch.cluster; ++rank) {
    blocks.emplace_back(*this, rank, std::array{first_block[0] + rank, first_block[1], first_block[2]});
  }
  for (int id = 0; id < live_threads; ++id) {
    Thread& thread = threads[id];
    thread.id = id;
    thread.index = id % launch.threads;
    thread.block = &blocks[id / launch.threads];
    thread.warp = &thread.block->warps[thread.index / 32];
    ++thread.warp->live;
    // The most that the compiler could have given it.
    thread.registers = std::min(65536 / launch.threads / 8 * 8, 256);
    if (checked()) thread.advance(id);
    thread.fiber.prepare(id, [this, &thread] { live(thread); });
  }
}

void Cluster::run(std::span<const int64_t> warp_order) {
  const int warps_per_block = ceil_div(launch.threads, 32);
  for (const int64_t warp : warp_order) {
    const int first = int(warp % warps_per_block) * 32;
    for (int index = first; index < std::min(first + 32, launch.threads); ++index) {
      ready_.push_back(&threads[warp / warps_per_block * launch.threads + index]);
    }
  }
  for (uint32_t turn = 0; !fault && live_threads > 0; ++turn) {
    if (turn % 1024 == 0) base::poll_interrupt();
    std::deque<Thread*>& queue = ready_.empty() ? patient_ : ready_;
    if (queue.empty()) {
      fault = describe_deadlock(*this);
    } else {
      running = queue.front();
      queue.pop_front();
      running->fiber.resume();
    }
  }
  if (fault) throw KernelFault(launch.name + ": " + *fault);
}

void Cluster::wake(WaitList& list) {
  ready_.insert(ready_.end(), list.begin(), list.end());
  list.clear();
}

void Cluster::live(Thread& thread) {
  try {
    launch.kernel->run(launch.arguments);
    thread.site = nullptr;
    require_wgmmas_awaited(thread);
    thread.async_copies.finish(thread.async_copies.groups.issued);
    thread.tma_stores.finish(thread.tma_stores.groups.issued);
    thread.exited = true;
    --live_threads;
    thread.release(thread.block->exited);
    leave_barriers(thread);
    if (thread.block->live_warps == 0) require_no_visitors(thread);
  } catch (const std::exception& error) {
    fault = error.what();
  }
}

}  // namespace kukri::emulator
