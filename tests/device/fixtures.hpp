// A small kernel that uses scratch and counters as a split product does.
#pragma once

#include <vector>

#include "device/device.hpp"

namespace kukri::device {

inline std::vector<int> download(Device& device, const void* words, int64_t count, void* stream = nullptr) {
  std::vector<int> host(count);
  device.copy(host.data(), words, count * 4, stream);
  device.synchronize(stream);
  return host;
}

inline constexpr int summed_blocks = 8;

/// Each block leaves `value` in scratch, and the last to arrive adds them all onto `*total`. A different
/// `variant` is a different kernel.
inline void add_through_scratch(Device& device, void* total, int value, void* stream,
                                int64_t scratch_bytes = 64, int variant = 0) {
  const Kernel& kernel = device.load({"add", "// " + std::to_string(variant) + R"(
#include <kukri/arch/global.hpp>
#include <kukri/arch/thread.hpp>
using namespace kukri::arch;
extern "C" KUKRI_KERNEL(32, 1) add(int* total, int value, volatile int* scratch, unsigned* counter) {
  release_next_kernel();
  wait_for_previous_kernel();
  if (thread_index() != 0) return;
  scratch[block_index()] = value;
  if (atomic_add_acq_rel(counter, 1) + 1 < unsigned(grid_blocks())) return;
  *counter = 0;
  for (int block = 0; block < grid_blocks(); ++block) *total += scratch[block];
})"});
  const Buffer scratch = device.scratch(scratch_bytes, stream);
  void* partials = scratch.data();
  uint32_t* counter = device.counters(stream) + counter_count - 1;
  std::array<void*, 4> arguments{&total, &value, &partials, &counter};
  device.launch(kernel, {.grid = {summed_blocks, 1, 1}, .threads = 32, .stream = stream}, arguments.data());
}

inline Buffer zeroed_word(Device& device) {
  Buffer word = device.allocate(4);
  const int zero = 0;
  device.copy(word.data(), &zero, 4, nullptr);
  device.synchronize(nullptr);
  return word;
}

}  // namespace kukri::device
