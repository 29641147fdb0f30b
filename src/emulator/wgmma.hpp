// A warpgroup's wgmmas. Each thread joins one as it gets there, and goes on; it can run once all have.
#pragma once

#include <array>
#include <deque>

#include "emulator/machine.hpp"

namespace kukri::emulator {

struct Wgmma {
  arch::WgmmaOperands operands{};  ///< The first thread's.
  bool a_in_registers = false;
  int joined = 0;
  std::array<void*, 128> d{};
  std::array<std::array<uint32_t, 4>, 128> a{};
  std::array<uint32_t, 128> metadata{};
  std::array<History, 4> warp_histories;
};

struct Warpgroup {
  std::deque<Wgmma> unfinished;
  uint32_t finished = 0;
  uint32_t fully_issued = 0;
  WaitList waiters;
  int actor = -1;
};

/// For a thread that exits.
void require_wgmmas_awaited(Thread& thread);

/// Fails if these bytes of the thread's stack are the accumulators of a wgmma that it has not waited for.
void check_register_access(Thread& thread, const void* address, int64_t bytes, bool write);

}  // namespace kukri::emulator
