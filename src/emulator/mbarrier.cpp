#include "emulator/mbarrier.hpp"

#include <cstring>

#include "emulator/faults.hpp"
#include "emulator/instructions.hpp"
#include "emulator/shared_memory.hpp"

namespace kukri::emulator {
namespace {

constexpr int max_count = (1 << 20) - 1;
constexpr uint64_t first_handle = 0x6D62'6172'0000'0000;

constexpr const char* init_remedy =
    "After mbarrier_init, call fence_mbarrier_init, then a barrier that includes everyone who uses it.";
constexpr AccessKind initialisation{"mbarrier_init", true, false, init_remedy};
constexpr AccessKind remote_arrival{"a remote arrival", false, false,
                                    "Wait for that phase of the mbarrier, or end with a cluster barrier."};

std::string describe(const MbarrierState& barrier) {
  return fmt::format("the mbarrier at offset {} (phase {}, lacking {} of {} arrivals and {} bytes)",
                     barrier.offset, barrier.phase, barrier.missing_arrivals, barrier.count,
                     barrier.missing_bytes);
}

void arrive(Thread& thread, MbarrierState& barrier, int expected_bytes) {
  thread.release(barrier.arriving);
  barrier.land(thread, {.bytes = -expected_bytes, .arrivals = 1});
}

}  // namespace

void MbarrierState::send(Thread& thread, Landing landing) {
  if (!block->cluster.late()) return land(thread, landing);
  in_flight.push_back(std::move(landing));
  block->cluster.wake(waiters);
}

void MbarrierState::land(Thread& thread, const Landing& landing) {
  if (landing.work) landing.work();
  if (landing.arrivals > missing_arrivals) fail(thread, "one arrival too many at {}", describe(*this));
  missing_arrivals -= landing.arrivals;
  missing_bytes -= landing.bytes;
  if (std::abs(missing_bytes) > max_count)
    fail(thread, "the byte count of {} is past 2^20 - 1", describe(*this));
  if (missing_arrivals != 0 || missing_bytes != 0) return;

  if (block->cluster.checked()) {
    arriving.ordered.add(stamp());
    released = arriving;
  }
  ++phase;
  missing_arrivals = count;
  block->cluster.wake(waiters);
}

MbarrierState& find_mbarrier(Thread& thread, Block& block, const arch::Mbarrier* local) {
  const int offset = shared_offset(thread, "an mbarrier", local, 8, 8);
  uint64_t handle = 0;
  std::memcpy(&handle, block.shared + offset, 8);
  if (handle - first_handle >= block.mbarriers.size()) {
    fail(thread, "the mbarrier at offset {} of {} is not initialised, or has been overwritten. {}", offset,
         describe(block), init_remedy);
  }
  MbarrierState& barrier = *block.mbarriers[handle - first_handle];
  if (!thread.history.ordered.covers(barrier.init.stamp)) {
    fail(thread, "race: the mbarrier at offset {} of {} may be used before {}\n  {}", offset, describe(block),
         describe(block.cluster, barrier.init), init_remedy);
  }
  return barrier;
}

void Instructions::mbarrier_init(arch::Mbarrier* barrier, int count) {
  Thread& thread = caller();
  Block& block = *thread.block;
  Cluster& cluster = block.cluster;
  const int offset = shared_offset(thread, "an mbarrier", barrier, 8, 8);
  if (count < 1 || count > max_count)
    fail(thread, "an mbarrier's count is {}, not from 1 to 2^20 - 1", count);

  const uint64_t handle = first_handle + block.mbarriers.size();
  std::memcpy(block.shared + offset, &handle, 8);
  MbarrierState& state = *block.mbarriers.emplace_back(std::make_unique<MbarrierState>(
      MbarrierState{.block = &block, .offset = offset, .count = count, .missing_arrivals = count}));
  if (!cluster.checked()) return;
  cluster.enrol(state.actor);
  if (thread.init_actor < 0) cluster.init_actors.push_back(cluster.enrol(thread.init_actor));
  state.init = thread.access(initialisation, thread.advance(thread.init_actor));
  check_access(thread, block, offset, 8, state.init, thread.history);
}

void Instructions::fence_mbarrier_init() {
  Thread& thread = caller();
  for (const int actor : thread.cluster().init_actors)
    thread.relaxed.add(thread.history.ordered.latest(actor));
}

void Instructions::mbarrier_arrive(arch::Mbarrier* barrier, int expected_bytes) {
  Thread& thread = caller();
  arrive(thread, find_mbarrier(thread, *thread.block, barrier), expected_bytes);
}

void Instructions::mbarrier_arrive_remote(arch::Mbarrier* barrier, int rank) {
  Thread& thread = caller();
  Block& block = peer(thread, remote_arrival.name, rank);
  if (block.cluster.checked()) {
    const Stamp stamp = thread.advance(block.cluster.enrol(thread.remote_arrival_actor));
    thread.relaxed.add(stamp);
    add_visitor(block, thread.access(remote_arrival, stamp));
  }
  arrive(thread, find_mbarrier(thread, block, barrier), 0);
}

void Instructions::mbarrier_wait(arch::Mbarrier* barrier, int parity) {
  Thread& thread = caller();
  if (parity != 0 && parity != 1) fail(thread, "mbarrier_wait's parity is {}, not 0 or 1", parity);
  MbarrierState& state = find_mbarrier(thread, *thread.block, barrier);
  const uint32_t phase = state.phase;
  while (state.phase == phase && int(phase % 2) == parity) {
    thread.wait_until(
        state.waiters, [&] { return state.phase != phase || !state.in_flight.empty(); },
        [&state] { return describe(state); });
    if (state.phase == phase) thread.let_others_run();
    if (state.phase == phase && !state.in_flight.empty()) {
      const Landing landing = std::move(state.in_flight.front());
      state.in_flight.pop_front();
      state.land(thread, landing);
    }
  }
  thread.history.join(state.released);
}

}  // namespace kukri::emulator
