#include "emulator/global_memory.hpp"

#include <atomic>

#include "emulator/faults.hpp"
#include "emulator/instructions.hpp"

namespace kukri::emulator {
namespace {

// A thread that reads one address this often is waiting for something that will not happen.
constexpr int max_polls = 1 << 16;

std::atomic_ref<uint32_t> atomic_word(Thread& thread, const uint32_t* address) {
  require_aligned(thread, "an atomic access", address, 4);
  check_global_access(thread, "an atomic access", address, 4);
  return std::atomic_ref(*const_cast<uint32_t*>(address));
}

}  // namespace

void check_global_access(Thread& thread, const char* what, const void* address, int64_t bytes) {
  const auto& allocations = thread.cluster().launch.allocations;
  const auto next = allocations.upper_bound(reinterpret_cast<uintptr_t>(address) + guard_bytes);
  if (next == allocations.begin() || bytes == 0) return;
  const auto [start, size] = *std::prev(next);
  const auto offset = int64_t(reinterpret_cast<uintptr_t>(address) - start);
  if (offset < 0 || (offset + bytes > size && offset < size + guard_bytes)) {
    fail(thread, "out of bounds: {} of {} bytes at offset {} of an allocation of {} bytes at {:#x}", what,
         bytes, offset, size, start);
  }
}

void require_aligned(Thread& thread, const char* what, const void* address, int alignment) {
  if ((reinterpret_cast<uintptr_t>(address) & (alignment - 1)) == 0) return;
  fail(thread, "misaligned: {} at {}, which must be a multiple of {}", what, address, alignment);
}

uint32_t Instructions::atomic_add(uint32_t* address, uint32_t value) {
  return atomic_word(caller(), address).fetch_add(value);
}

uint32_t Instructions::load_acquire(const uint32_t* address) {
  Thread& thread = caller();
  thread.polls = address == thread.polled ? thread.polls + 1 : 0;
  thread.polled = address;
  if (thread.polls > max_polls) {
    fail(thread,
         "deadlock: spinning on global memory at {}. No block may wait for one outside its cluster, "
         "which may not have started.",
         fmt::ptr(address));
  }
  thread.let_others_run();
  return atomic_word(thread, address).load();
}

void Instructions::store_relaxed(uint32_t* address, uint32_t value) {
  atomic_word(caller(), address).store(value);
}

}  // namespace kukri::emulator
