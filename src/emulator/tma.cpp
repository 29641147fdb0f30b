// Models of the instructions in arch/tma.hpp.
#include <algorithm>
#include <cstring>

#include <fmt/ranges.h>

#include "emulator/faults.hpp"
#include "emulator/global_memory.hpp"
#include "emulator/instructions.hpp"
#include "emulator/mbarrier.hpp"
#include "emulator/shared_memory.hpp"
#include "emulator/tensor_map.hpp"

namespace kukri::emulator {
namespace {

constexpr AccessKind tma_write{"a TMA load", true, true,
                               "Wait on the load's mbarrier, with the right parity."};
constexpr AccessKind tma_read{"a TMA store", false, true,
                              "The storing thread must call tma_store_commit and tma_store_wait_read; other "
                              "threads need a barrier after that."};

/// A box at some coordinates, and its place in shared memory.
struct Box {
  TiledMap map;
  std::array<int, 5> start{};
  int offset = 0;

  int row_bytes() const { return map.box[0] * map.element_bytes; }
  /// Rows that are narrower than the swizzle are padded to it.
  int pitch() const { return std::max(row_bytes(), map.swizzle_bytes); }
  int64_t rows() const {
    int64_t rows = 1;
    for (int axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];
    return rows;
  }

  /// Calls `visit(shared offset, global address, bytes inside the tensor)` for each 16 bytes of the box.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    const int64_t first_byte = int64_t{start[0]} * map.element_bytes;
    const int64_t end_byte = map.extents[0] * map.element_bytes;
    for (int row = 0, count = int(rows()); row < count; ++row) {
      bool inside = true;
      int64_t row_offset = 0;
      for (int axis = 1, rest = row; axis < map.rank; rest /= map.box[axis++]) {
        const int64_t coordinate = int64_t{start[axis]} + rest % map.box[axis];
        inside = inside && coordinate >= 0 && coordinate < map.extents[axis];
        if (inside) row_offset += coordinate * map.stride_bytes[axis];
      }
      for (int column = 0; column < row_bytes(); column += 16) {
        const int64_t byte = first_byte + column;
        const int valid = inside && byte >= 0 ? int(std::clamp<int64_t>(end_byte - byte, 0, 16)) : 0;
        visit(swizzled(offset + row * pitch() + column, map.swizzle_bytes),
              valid > 0 ? map.base + row_offset + byte : nullptr, valid);
      }
    }
  }
};

Box global_box(Thread& thread, const arch::TensorMap* encoded, int rank, const int* coordinates) {
  const std::optional<TiledMap> map = decode(*encoded);
  if (!map) fail(thread, "the tensor map at {} was not encoded by the emulator", fmt::ptr(encoded));
  if (map->rank != rank) fail(thread, "TMA is given {} coordinates for a map of rank {}", rank, map->rank);
  if (int64_t{coordinates[0]} * map->element_bytes % 16 != 0) {
    fail(thread,
         "TMA's innermost coordinate is {}, which with {}-byte elements is not a multiple of 16 bytes",
         coordinates[0], map->element_bytes);
  }
  Box box{*map};
  std::copy_n(coordinates, rank, box.start.begin());
  return box;
}

void place(Thread& thread, const AccessKind& kind, Box& box, const void* shared) {
  box.offset = shared_offset(thread, kind.name, shared, box.rows() * box.pitch(),
                             std::max(128, 8 * box.map.swizzle_bytes));
}

void load_into(Thread& thread, Block& block, const Box& box, const arch::Mbarrier* local_barrier) {
  MbarrierState& barrier = find_mbarrier(thread, block, local_barrier);
  const Access access = thread.access(tma_write, barrier.stamp());
  box.for_each_chunk([&](int offset, const unsigned char* global, int valid) {
    if (block.shadow) {
      check_access(thread, block, offset, 16, access, thread.history);
      check_global_access(thread, tma_write.name, global, valid);
    }
    std::memset(block.shared + offset, poison, 16);
  });
  add_visitor(block, access);
  const auto copy = [box, shared = block.shared] {
    box.for_each_chunk([&](int offset, const unsigned char* global, int valid) {
      copy_and_fill(shared + offset, 16, global, valid);
    });
  };
  barrier.send(thread, {.work = copy, .bytes = int(box.rows()) * box.row_bytes()});
}

}  // namespace

void Instructions::tma_load(void* shared, const arch::TensorMap* map, int rank, const int* coordinates,
                            arch::Mbarrier* barrier, uint16_t mask) {
  Thread& thread = caller();
  Box box = global_box(thread, map, rank, coordinates);
  place(thread, tma_write, box, shared);
  if (mask == 0) return load_into(thread, *thread.block, box, barrier);
  for (int receiver = 0; receiver < 16; ++receiver) {
    if ((mask >> receiver & 1) != 0) load_into(thread, peer(thread, "a multicast", receiver), box, barrier);
  }
}

void Instructions::tma_prefetch(const arch::TensorMap* map, int rank, const int* coordinates) {
  global_box(caller(), map, rank, coordinates);
}

void Instructions::tma_store(const arch::TensorMap* map, int rank, const int* coordinates,
                             const void* shared) {
  Thread& thread = caller();
  Block& block = *thread.block;
  Box box = global_box(thread, map, rank, coordinates);
  place(thread, tma_read, box, shared);
  if (std::ranges::min(box.start) < 0) {
    fail(thread, "a TMA store's coordinates are ({}), and none may be negative",
         fmt::join(coordinates, coordinates + rank, ", "));
  }
  // The hardware clips stores only in whole chunks, so both loops take all 16 bytes of a partly valid one.
  if (block.shadow) {
    const Access access = thread.access(tma_read, thread.tma_stores.next(block.cluster));
    box.for_each_chunk([&](int offset, const unsigned char* global, int valid) {
      if (valid == 0) return;
      check_access(thread, block, offset, 16, access, thread.history);
      check_global_access(thread, tma_read.name, global, 16);
    });
    add_visitor(block, access);
  }
  thread.tma_stores.issue(block.cluster, [box, source = block.shared] {
    box.for_each_chunk([&](int offset, unsigned char* global, int valid) {
      if (valid > 0) std::memcpy(global, source + offset, 16);
    });
  });
}

void Instructions::tma_store_commit() { running->tma_stores.groups.commit(); }

void Instructions::tma_store_wait(int pending) {
  Thread& thread = caller();
  thread.tma_stores.wait(thread, pending);
}

void Instructions::fence_async_proxy() {
  Thread& thread = caller();
  if (!thread.cluster().checked()) return;
  thread.history.fenced.join(thread.history.ordered);
  thread.advance(thread.id);
}

}  // namespace kukri::emulator
