// A function with a stack of its own, which runs until it suspends itself.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include <boost/context/fiber.hpp>

namespace kukri::emulator {

/// As much as a GPU thread may have. The odd part spreads the stacks' tops over the sets of the CPU's caches.
inline constexpr size_t stack_bytes = (size_t{512} << 10) + 4096 + 384;

/// Makes room for this host thread's fibers 0 to `count - 1`. Their stacks are kept for its next launch.
void reserve_stacks(int count);

/// An unfinished fiber is dropped without unwinding it: a kernel's frames need not allow exceptions.
class Fiber {
 public:
  Fiber() : inside_(), outside_() {}
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// `body` starts at the first resume, and must not throw.
  void prepare(int stack, std::function<void()> body);
  void resume() { inside_ = std::move(inside_).resume(); }
  void suspend() { outside_ = std::move(outside_).resume(); }

  /// Whether `address` is on this fiber's stack.
  bool owns(const void* address) const { return top_ - reinterpret_cast<uintptr_t>(address) <= stack_bytes; }

 private:
  uintptr_t top_ = 0;
  std::function<void()> body_;
  union {
    boost::context::fiber inside_;
  };
  union {
    boost::context::fiber outside_;
  };
};

}  // namespace kukri::emulator
