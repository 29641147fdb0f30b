// An mbarrier's state. Its eight bytes of shared memory only say where that state is.
#pragma once

#include <deque>
#include <functional>

#include "emulator/machine.hpp"

namespace kukri::emulator {

/// Asynchronous work that reports to an mbarrier when it is done.
struct Landing {
  std::function<void()> work;
  int bytes = 0;
  int arrivals = 0;
};

struct MbarrierState {
  Block* block = nullptr;
  int offset = 0;
  int count = 0;
  int missing_arrivals = 0;
  int missing_bytes = 0;
  uint32_t phase = 0;
  std::deque<Landing> in_flight;
  WaitList waiters;

  Access init;
  int actor = -1;
  History arriving;
  History released;

  /// The stamp of what lands in the current phase.
  Stamp stamp() const { return {actor, phase + 1}; }

  /// Lands now or, with late timing, when someone waits for it.
  void send(Thread& thread, Landing landing);
  void land(Thread& thread, const Landing& landing);
};

/// The counterpart in `block` of a barrier in the thread's own. Fails unless it has been initialised.
MbarrierState& find_mbarrier(Thread& thread, Block& block, const arch::Mbarrier* local);

}  // namespace kukri::emulator
