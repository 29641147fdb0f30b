// Models of the instructions in arch/thread.hpp that are not barriers.
#include <algorithm>

#include "emulator/barriers.hpp"
#include "emulator/faults.hpp"
#include "emulator/instructions.hpp"
#include "emulator/shared_memory.hpp"

namespace kukri::emulator {

int Instructions::thread_index() { return running->index; }
int Instructions::block_threads() { return running->cluster().launch.threads; }
int Instructions::block_index(int axis) { return running->block->index.at(axis); }
int Instructions::grid_blocks(int axis) { return int(running->cluster().launch.grid.at(axis)); }
int Instructions::cluster_rank() { return running->block->rank; }
unsigned char* Instructions::dynamic_shared() { return running->block->shared; }

uint32_t Instructions::shared_address(const void* shared) {
  return shared_base + shared_offset(caller(), "shared_address", shared, 0, 1);
}

uint32_t Instructions::shuffle(uint32_t word, int lane) {
  struct Operands {
    uint32_t offered;
    int source;
    uint32_t received;
  } own{word, lane & 31, 0};
  Thread& thread = caller();
  converge(thread, "a shuffle", &own, [&thread] {
    const auto& lanes = thread.warp->operands;
    for (void* receiver : lanes) {
      if (receiver == nullptr) continue;
      auto& operands = *static_cast<Operands*>(receiver);
      // What comes from a lane that has exited is undefined.
      const auto* source = static_cast<const Operands*>(lanes[operands.source]);
      operands.received = source != nullptr ? source->offered : 0x01010101U * poison;
    }
  });
  return own.received;
}

bool Instructions::elect_one() {
  Thread& thread = caller();
  bool elected = false;
  converge(thread, "elect_one", &elected, [&thread] {
    void* lowest = *std::ranges::find_if(thread.warp->operands, [](void* lane) { return lane != nullptr; });
    *static_cast<bool*>(lowest) = true;
  });
  return elected;
}

void Instructions::set_registers(int count) {
  Thread& thread = caller();
  Block& block = *thread.block;
  const int wanted = count - thread.registers;
  thread.wait_until(
      block.register_waiters, [&] { return wanted <= block.free_registers; },
      [count] { return fmt::format("other warps to free enough registers for raise_registers<{}>", count); });
  block.free_registers -= wanted;
  thread.registers = count;
  if (wanted < 0) block.cluster.wake(block.register_waiters);
}

void Instructions::trap() { fail(caller(), "the kernel called trap"); }

}  // namespace kukri::emulator
