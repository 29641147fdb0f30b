// Global memory is the host's own. Only what the device allocated has bounds to check.
#pragma once

#include <cstring>

#include "emulator/machine.hpp"

namespace kukri::emulator {

/// Fails if these bytes touch the guards around one of the launch's allocations.
void check_global_access(Thread& thread, const char* what, const void* address, int64_t bytes);

/// Fails unless `address` is a multiple of `alignment`, a power of two.
void require_aligned(Thread& thread, const char* what, const void* address, int alignment);

/// Copies `source_bytes`, and makes them up to `bytes` with zeros.
inline void copy_and_fill(unsigned char* to, int bytes, const void* from, int source_bytes) {
  if (source_bytes == bytes) {
    std::memcpy(to, from, bytes);
  } else {
    std::memset(to, 0, bytes);
    if (source_bytes > 0) std::memcpy(to, from, source_bytes);
  }
}

}  // namespace kukri::emulator
