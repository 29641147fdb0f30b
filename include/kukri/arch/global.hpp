// Global memory, for blocks that pass data to each other. Every scope here is the whole GPU.
#pragma once

#include "kukri/arch/emulator.hpp"

namespace kukri::arch {

/// Returns the old value. Publishes what this thread has written, or has seen through a barrier, and
/// acquires what earlier adders published.
KUKRI_DEVICE uint32_t atomic_add_acq_rel(uint32_t* address, uint32_t value) {
  uint32_t old;
  KUKRI_PTX(old = emulator->atomic_add(address, value),
            "atom.acq_rel.gpu.global.add.u32 %0, [%1], %2;" : "=r"(old) : "l"(address),
            "r"(value) : "memory");
  return old;
}

KUKRI_DEVICE uint32_t load_acquire(const uint32_t* address) {
  uint32_t value;
  KUKRI_PTX(value = emulator->load_acquire(address),
            "ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(value) : "l"(address) : "memory");
  return value;
}

KUKRI_DEVICE void store_relaxed(uint32_t* address, uint32_t value) {
  KUKRI_PTX(emulator->store_relaxed(address, value), "st.relaxed.gpu.global.u32 [%0], %1;" ::"l"(address),
            "r"(value) : "memory");
}

/// Reads past L1, which another SM's writes do not update.
KUKRI_DEVICE Chunk load_l2(const Chunk* address) {
  Chunk value;
  KUKRI_PTX(value = *address, "ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];" : "=r"(value.words[0]),
            "=r"(value.words[1]), "=r"(value.words[2]), "=r"(value.words[3]) : "l"(address) : "memory");
  return value;
}

/// Writes without taking a line of L1.
KUKRI_DEVICE void store_l2(Chunk* address, Chunk value) {
  KUKRI_PTX(*address = value, "st.global.cg.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address),
            "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]), "r"(value.words[3]) : "memory");
}

}  // namespace kukri::arch
