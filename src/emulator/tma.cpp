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
  PackedMap map;
  std::array<int, 5> start{};
  std::array<int, 5> tap{};  ///< The im2col offsets, by axis.
  int offset = 0;

  int row_bytes() const { return map.box[0] * map.element_bytes; }
  /// Rows that are narrower than the swizzle are padded to it.
  int pitch() const { return std::max<int>(row_bytes(), map.swizzle_bytes); }
  int64_t rows() const {
    int64_t rows = 1;
    for (int axis = 1; axis < map.rank; ++axis) rows *= map.box[axis];
    return rows;
  }

  int bytes() const { return int(rows()) * row_bytes(); }

  /// Rows run along an axis from first() to below end(), and then start again one step on along the next.
  int64_t first(int axis) const { return map.im2col ? map.lower_corner[axis - 1] : start[axis]; }
  int64_t end(int axis) const {
    return map.im2col ? map.extents[axis] + map.upper_corner[axis - 1]
                      : first(axis) + int64_t{map.box[axis]} * map.traversal_strides[axis];
  }

  void step(std::array<int64_t, 5>& position) const {
    for (int axis = 1; axis < map.rank; ++axis) {
      position[axis] += map.traversal_strides[axis];
      if (axis == map.rank - 1 || position[axis] < end(axis)) return;
      position[axis] = first(axis);
    }
  }

  /// Calls `visit(shared offset, global address, bytes inside the tensor)` for each 16 bytes of the box.
  template <class Visit>
  void for_each_chunk(Visit visit) const {
    const int64_t first_byte = int64_t{start[0]} * map.element_bytes;
    const int64_t end_byte = map.extents[0] * map.element_bytes;
    std::array<int64_t, 5> position{};
    std::ranges::copy(start, position.begin());
    for (int row = 0, count = int(rows()); row < count; ++row, step(position)) {
      bool inside = true;
      int64_t row_offset = 0;
      for (int axis = 1; axis < map.rank; ++axis) {
        const int64_t coordinate = position[axis] + tap[axis];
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

/// The bytes of a copy that has no map.
struct Run {
  const unsigned char* global;
  int length;
  int offset;

  int bytes() const { return length; }

  template <class Visit>
  void for_each_chunk(Visit visit) const {
    for (int byte = 0; byte < length; byte += 16) visit(offset + byte, global + byte, 16);
  }
};

void set_tap(Thread& thread, Box& box, const int* offsets) {
  const int spatial = box.map.rank - 2;
  const int limit = 1 << 16 / spatial;
  for (int axis = 1; axis <= spatial; ++axis) {
    box.tap[axis] = offsets[axis - 1];
    if (box.tap[axis] < 0 || box.tap[axis] >= limit) {
      fail(thread, "im2col's offsets[{}] is {}, and at rank {} must be from 0 to {}", axis - 1, box.tap[axis],
           box.map.rank, limit - 1);
    }
    if (box.start[axis] < box.first(axis) || box.start[axis] >= box.end(axis)) {
      fail(thread, "im2col's coordinates[{}] is {}, and the map's corners allow {} to {}", axis,
           box.start[axis], box.first(axis), box.end(axis) - 1);
    }
  }
}

Box global_box(Thread& thread, const arch::TensorMap* encoded, int rank, const int* coordinates,
               const int* offsets) {
  const std::optional<PackedMap> map = decode(*encoded);
  if (!map) fail(thread, "the tensor map at {} was not encoded by the emulator", fmt::ptr(encoded));
  if (map->rank != rank) fail(thread, "TMA is given {} coordinates for a map of rank {}", rank, map->rank);
  if (map->im2col != (offsets != nullptr)) {
    fail(thread, "{} instruction is given {} map", map->im2col ? "a tiled" : "an im2col",
         map->im2col ? "an im2col" : "a tiled");
  }
  if (int64_t{coordinates[0]} * map->element_bytes % 16 != 0) {
    fail(thread,
         "TMA's innermost coordinate is {}, which with {}-byte elements is not a multiple of 16 bytes",
         coordinates[0], map->element_bytes);
  }
  Box box{*map};
  std::copy_n(coordinates, rank, box.start.begin());
  if (offsets != nullptr) set_tap(thread, box, offsets);
  return box;
}

void place(Thread& thread, const AccessKind& kind, Box& box, const void* shared) {
  box.offset = shared_offset(thread, kind.name, shared, box.rows() * box.pitch(),
                             std::max(128, 8 * box.map.swizzle_bytes));
}

void require_whole_chunks(Thread& thread, const char* what, const void* global, int bytes) {
  if (bytes < 0 || bytes % 16 != 0)
    fail(thread, "{} of {} bytes, which must be a multiple of 16", what, bytes);
  require_aligned(thread, what, global, 16);
}

void round_to_tf32(unsigned char* chunk) {
  std::array<uint32_t, 4> words{};
  std::memcpy(words.data(), chunk, 16);
  for (uint32_t& bits : words) {
    if ((bits >> 23 & 0xFF) != 0xFF) bits = (bits + 0xFFF + (bits >> 13 & 1)) & ~0x1FFFU;
  }
  std::memcpy(chunk, words.data(), 16);
}

/// `source` is a Box or a Run.
void load_into(Thread& thread, Block& block, const auto& source, bool rounds,
               const arch::Mbarrier* local_barrier) {
  MbarrierState& barrier = find_mbarrier(thread, block, local_barrier);
  const Access access = thread.access(tma_write, barrier.stamp());
  source.for_each_chunk([&](int offset, const unsigned char* global, int valid) {
    if (block.shadow) {
      check_access(thread, block, offset, 16, access, thread.history);
      check_global_access(thread, tma_write.name, global, valid);
    }
    std::memset(block.shared + offset, poison, 16);
  });
  add_visitor(block, access);
  const auto copy = [source, rounds, shared = block.shared] {
    source.for_each_chunk([&](int offset, const unsigned char* global, int valid) {
      copy_and_fill(shared + offset, 16, global, valid);
      if (rounds) round_to_tf32(shared + offset);
    });
  };
  barrier.send(thread, {.work = copy, .bytes = source.bytes()});
}

void load(Thread& thread, const auto& source, bool rounds, const arch::Mbarrier* barrier, uint16_t mask) {
  if (mask == 0) return load_into(thread, *thread.block, source, rounds, barrier);
  for (int receiver = 0; receiver < 16; ++receiver) {
    if ((mask >> receiver & 1) != 0)
      load_into(thread, peer(thread, "a multicast", receiver), source, rounds, barrier);
  }
}

}  // namespace

void Instructions::tma_load(void* shared, const arch::TensorMap* map, int rank, const int* coordinates,
                            const int* offsets, arch::Mbarrier* barrier, uint16_t mask) {
  Thread& thread = caller();
  Box box = global_box(thread, map, rank, coordinates, offsets);
  place(thread, tma_write, box, shared);
  load(thread, box, box.map.rounds_to_tf32, barrier, mask);
}

void Instructions::tma_prefetch(const arch::TensorMap* map, int rank, const int* coordinates,
                                const int* offsets) {
  global_box(caller(), map, rank, coordinates, offsets);
}

void Instructions::bulk_load(void* shared, const void* global, int bytes, arch::Mbarrier* barrier,
                             uint16_t mask) {
  Thread& thread = caller();
  require_whole_chunks(thread, "a bulk load", global, bytes);
  const int offset = shared_offset(thread, "a bulk load", shared, bytes, 16);
  load(thread, Run{static_cast<const unsigned char*>(global), bytes, offset}, false, barrier, mask);
}

void Instructions::bulk_prefetch(const void* global, int bytes) {
  Thread& thread = caller();
  require_whole_chunks(thread, "a bulk prefetch", global, bytes);
  check_global_access(thread, "a bulk prefetch", global, bytes);
}

void Instructions::tma_store(const arch::TensorMap* map, int rank, const int* coordinates,
                             const void* shared) {
  Thread& thread = caller();
  Block& block = *thread.block;
  Box box = global_box(thread, map, rank, coordinates, nullptr);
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
