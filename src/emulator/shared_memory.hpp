// Addresses in shared memory, and the checks on each access to it.
#pragma once

#include <cstdint>

#include "emulator/machine.hpp"

namespace kukri::emulator {

/// The address of dynamic shared memory. As on the GPU, the first KiB is the system's.
inline constexpr int shared_base = 1024;

inline constexpr const char* barrier_remedy =
    "Put a barrier between them: sync_block, sync_named, sync_warp within a warp, or an mbarrier.";
inline constexpr AccessKind ordinary_read{"a read", false, false, barrier_remedy};
inline constexpr AccessKind ordinary_write{"a write", true, false, barrier_remedy};

/// Where a swizzle of this width, or of 0, puts the byte at `offset`.
inline int swizzled(int offset, int width) {
  return width == 0 ? offset : offset ^ (offset >> 3 & (width - 16));
}

/// Whether `pointer` is in the cluster's shared memory, or a stray from it.
inline bool near_shared(const Cluster& cluster, const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(cluster.windows) <
         uintptr_t(cluster.launch.cluster) * Cluster::window_bytes;
}

/// Fails unless these bytes lie in a block's shared memory.
void require_inside(Thread& thread, const char* what, int64_t offset, int64_t bytes);

/// The offset of `pointer` in the thread's shared memory. Fails if it is out of bounds or misaligned.
int shared_offset(Thread& thread, const char* what, const void* pointer, int64_t bytes, int alignment);

/// The block of this rank. Fails if there is none, or if it has exited.
Block& peer(Thread& thread, const char* what, int rank);

/// In a checked launch, fails if the access races, lacks a proxy fence or reads what nobody wrote.
void check_access(Thread& thread, Block& block, int offset, int bytes, const Access& access,
                  const History& history);

/// check_access to the thread's own block, by an instruction whose bank conflicts count.
void check_banked_access(Thread& thread, int offset, int bytes, const Access& access);

/// Notes an access that `block` must outlive.
void add_visitor(Block& block, const Access& access);

/// For the last thread of a block to exit: fails if the block has not waited for its visitors.
void require_no_visitors(Thread& thread);

}  // namespace kukri::emulator
