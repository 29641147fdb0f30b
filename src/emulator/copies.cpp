// Models of ordinary accesses, cp.async, st.async, ldmatrix and stmatrix.
#include <cstring>

#include "emulator/barriers.hpp"
#include "emulator/faults.hpp"
#include "emulator/global_memory.hpp"
#include "emulator/instructions.hpp"
#include "emulator/mbarrier.hpp"
#include "emulator/shared_memory.hpp"
#include "emulator/wgmma.hpp"

namespace kukri::emulator {
namespace {

constexpr AccessKind async_copy{"a cp.async", true, false,
                                "The copying thread must call copy_async_commit and copy_async_wait; other "
                                "threads need a barrier after that."};
constexpr AccessKind remote_store{"a remote store", true, false,
                                  "Wait on the store's mbarrier, with the right parity."};
constexpr AccessKind matrix_load{"an ldmatrix", false, false, barrier_remedy};
constexpr AccessKind matrix_store{"an stmatrix", true, false, barrier_remedy};

struct MatrixOperands {
  unsigned char* row;
  unsigned char* registers;
};

/// Moves `count` matrices in the direction that `kind` says.
void copy_matrices(Thread& thread, const AccessKind& kind, const void* row, const uint32_t* registers,
                   int count, bool transpose) {
  MatrixOperands own{nullptr, reinterpret_cast<unsigned char*>(const_cast<uint32_t*>(registers))};
  if (thread.lane() < 8 * count) {
    const int offset = shared_offset(thread, kind.name, row, 16, 16);
    check_banked_access(thread, offset, 16, thread.access(kind));
    own.row = thread.block->shared + offset;
  }
  converge_and_order(thread, kind.name, &own, [&] {
    require_whole_warp(thread);
    const auto lane = [&](int index) { return static_cast<MatrixOperands*>(thread.warp->operands[index]); };
    for (int matrix = 0; matrix < count; ++matrix) {
      for (int element = 0; element < 64; ++element) {
        const int major = element / 8;
        const int minor = element % 8;
        unsigned char* held = lane(element / 2)->registers + ptrdiff_t{4 * matrix + 2 * (element % 2)};
        unsigned char* stored =
            lane(8 * matrix + (transpose ? minor : major))->row + ptrdiff_t{2} * (transpose ? major : minor);
        std::memcpy(kind.writes ? stored : held, kind.writes ? held : stored, 2);
      }
    }
  });
}

}  // namespace

void Instructions::access(const void* address, uint64_t size, int alignment, bool write, const void* site) {
  Thread& thread = caller(site);
  const AccessKind& kind = write ? ordinary_write : ordinary_read;
  const auto bytes = int64_t(size);
  if (bytes == 0) return;
  if (near_shared(thread.cluster(), address)) {
    const int offset = shared_offset(thread, kind.name, address, bytes, alignment);
    check_banked_access(thread, offset, int(bytes), thread.access(kind));
  } else if (thread.fiber.owns(address)) {
    check_register_access(thread, address, bytes, write);
  } else {
    require_aligned(thread, kind.name, address, alignment);
    check_global_access(thread, kind.name, address, bytes);
  }
}

void Instructions::copy_async(void* shared, const void* global, int bytes, int source_bytes) {
  Thread& thread = caller();
  Cluster& cluster = thread.cluster();
  const int offset = shared_offset(thread, async_copy.name, shared, bytes, bytes);
  if (source_bytes < 0 || source_bytes > bytes) {
    fail(thread, "a cp.async of {} bytes has source_bytes = {}", bytes, source_bytes);
  }
  if (source_bytes > 0) require_aligned(thread, async_copy.name, global, bytes);
  check_global_access(thread, async_copy.name, global, source_bytes);
  check_banked_access(thread, offset, bytes, thread.access(async_copy, thread.async_copies.next(cluster)));
  std::memset(shared, poison, bytes);
  thread.async_copies.issue(
      cluster, [=] { copy_and_fill(static_cast<unsigned char*>(shared), bytes, global, source_bytes); });
}

void Instructions::copy_async_commit() { running->async_copies.groups.commit(); }

void Instructions::copy_async_wait(int pending) {
  Thread& thread = caller();
  thread.async_copies.wait(thread, pending);
}

void Instructions::copy_async_arrive(arch::Mbarrier* barrier) {
  Thread& thread = caller();
  MbarrierState& state = find_mbarrier(thread, *thread.block, barrier);
  CopyQueue& copies = thread.async_copies;
  const uint32_t count = copies.groups.issued;
  if (count > 0 && thread.cluster().checked()) state.arriving.ordered.add({copies.actor, count});
  state.send(thread, {.work = [&copies, count] { copies.finish(count); }, .arrivals = 1});
}

void Instructions::store_remote_async(void* local_address, int rank, Chunk value,
                                      arch::Mbarrier* local_barrier) {
  Thread& thread = caller();
  Block& block = peer(thread, remote_store.name, rank);
  const int offset = shared_offset(thread, remote_store.name, local_address, 16, 16);
  MbarrierState& barrier = find_mbarrier(thread, block, local_barrier);
  const Access access = thread.access(remote_store, barrier.stamp());
  check_access(thread, block, offset, 16, access, thread.history);
  add_visitor(block, access);
  thread.release(barrier.arriving);
  unsigned char* destination = block.shared + offset;
  std::memset(destination, poison, 16);
  barrier.send(thread, {.work = [=] { std::memcpy(destination, &value, 16); }, .bytes = 16});
}

void Instructions::load_matrices(const void* row, uint32_t* registers, int count, bool transpose) {
  copy_matrices(caller(), matrix_load, row, registers, count, transpose);
}

void Instructions::store_matrices(void* row, const uint32_t* registers, int count, bool transpose) {
  copy_matrices(caller(), matrix_store, row, registers, count, transpose);
}

}  // namespace kukri::emulator
