#include "base/interrupt.hpp"

#include <atomic>
#include <chrono>

namespace kukri::base {
namespace {

std::atomic<void (*)()> interrupt_check;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void poll_interrupt() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point next;
  const auto check = interrupt_check.load();
  if (check == nullptr || Clock::now() < next) return;
  next = Clock::now() + std::chrono::milliseconds(100);
  check();
}

}  // namespace kukri::base
