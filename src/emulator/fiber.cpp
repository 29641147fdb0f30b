#include "emulator/fiber.hpp"

#include <sys/mman.h>

#include <memory>

#include "base/descriptor.hpp"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

namespace kukri::emulator {
namespace {

struct Unmap {
  size_t bytes = 0;
  void operator()(char* start) const { munmap(start, bytes); }
};

// One mapping for all: a guard page each would soon reach the system's limit on mappings.
thread_local std::unique_ptr<char, Unmap> stacks{nullptr, Unmap{}};

struct LentStack {
  char* top;

  boost::context::stack_context allocate() const {
    boost::context::stack_context stack;
    stack.size = stack_bytes;
    stack.sp = top;
    return stack;
  }
  void deallocate(boost::context::stack_context& /*stack*/) const {}
};

}  // namespace

void reserve_stacks(int count) {
  const size_t bytes = count * stack_bytes;
  if (bytes <= stacks.get_deleter().bytes) return;
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) base::throw_system_error("cannot allocate the emulator's stacks");
  // Only the top few pages of each stack are ever touched.
  madvise(start, bytes, MADV_NOHUGEPAGE);
  stacks = {static_cast<char*>(start), Unmap{bytes}};
}

Fiber::~Fiber() {
#ifdef __SANITIZE_ADDRESS__
  // Frames that never returned leave ASan's red zones behind, in the way of the stack's next user.
  if (top_ != 0) __asan_unpoison_memory_region(reinterpret_cast<char*>(top_ - stack_bytes), stack_bytes);
#endif
}

void Fiber::prepare(int stack, std::function<void()> body) {
  body_ = std::move(body);
  char* top = stacks.get() + (stack + 1) * stack_bytes;
  top_ = reinterpret_cast<uintptr_t>(top);
  inside_ = {std::allocator_arg, LentStack{top}, [this](boost::context::fiber&& outside) {
               outside_ = std::move(outside);
               body_();
               return std::move(outside_);
             }};
}

}  // namespace kukri::emulator
