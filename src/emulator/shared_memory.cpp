#include "emulator/shared_memory.hpp"

#include "emulator/faults.hpp"

namespace kukri::emulator {
namespace {

std::string describe(const Block& block, const Access& access, const Hazard& hazard) {
  const std::string place = fmt::format("offset {} of {}'s shared memory", hazard.offset, describe(block));
  const std::string later = describe(block.cluster, access);
  if (hazard.kind == Hazard::Kind::uninitialised) {
    return fmt::format(
        "uninitialised read at {}\n  {}\n  Nothing has written there, or a barrier or wait is missing.",
        place, later);
  }
  const std::string both =
      fmt::format("{}\n  first {}\n  then {}", place, describe(block.cluster, hazard.earlier), later);
  if (hazard.kind == Hazard::Kind::unfenced) {
    return fmt::format(
        "missing proxy fence at {}\n  Call fence_async_proxy after the write, and before the barrier that "
        "announces it.",
        both);
  }
  // Nothing tells which of the two the author meant to come first.
  return fmt::format("race at {}\n  To keep this order: {}\n  For the other order: {}", both,
                     hazard.earlier.kind->remedy, access.kind->remedy);
}

}  // namespace

void require_inside(Thread& thread, const char* what, int64_t offset, int64_t bytes) {
  const int size = thread.cluster().launch.shared_bytes;
  if (offset >= 0 && offset + bytes <= size) return;
  fail(thread, "out of bounds: {} of {} bytes at offset {} of shared memory, which has {} bytes", what, bytes,
       offset, size);
}

int shared_offset(Thread& thread, const char* what, const void* pointer, int64_t bytes, int alignment) {
  if (!near_shared(thread.cluster(), pointer))
    fail(thread, "{} at {}, which is not in shared memory", what, pointer);
  const int64_t offset = static_cast<const unsigned char*>(pointer) - thread.block->shared;
  require_inside(thread, what, offset, bytes);
  if ((offset & (alignment - 1)) != 0) {
    fail(thread, "misaligned: {} at offset {} of shared memory, which must be a multiple of {}", what, offset,
         alignment);
  }
  return int(offset);
}

Block& peer(Thread& thread, const char* what, int rank) {
  Cluster& cluster = thread.cluster();
  if (rank < 0 || rank >= cluster.launch.cluster) {
    fail(thread, "{} to rank {}, in a cluster of {} blocks", what, rank, cluster.launch.cluster);
  }
  Block& block = cluster.blocks[rank];
  if (block.live_warps == 0) {
    fail(thread, "{} to {}, which has exited. End the kernel with a cluster barrier.", what, describe(block));
  }
  return block;
}

void check_access(Thread& thread, Block& block, int offset, int bytes, const Access& access,
                  const History& history) {
  if (!block.shadow) return;
  if (const auto hazard = block.shadow->record(offset, bytes, access, history)) {
    stop(thread, describe(block, access, *hazard));
  }
}

void check_banked_access(Thread& thread, int offset, int bytes, const Access& access) {
  if (!thread.block->shadow) return;
  check_access(thread, *thread.block, offset, bytes, access, thread.history);
  thread.warp->banks.record(thread.site, thread.lane(), offset, bytes);
}

void add_visitor(Block& block, const Access& access) {
  if (block.shadow) block.visitors[access.stamp.actor] = access;
}

void require_no_visitors(Thread& thread) {
  const Block& block = *thread.block;
  for (const auto& [actor, access] : block.visitors) {
    if (block.exited.ordered.covers(access.stamp)) continue;
    stop(thread, fmt::format("{} can exit while its shared memory is still in use\n  {}\n  {}",
                             describe(block), describe(block.cluster, access), access.kind->remedy));
  }
}

}  // namespace kukri::emulator
