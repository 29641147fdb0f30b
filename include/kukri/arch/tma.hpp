// The Tensor Memory Accelerator: one thread moves a whole box between global and shared memory.
// Coordinates are in elements, innermost first, and the innermost must fall on a multiple of 16 bytes.
// The box in shared memory is aligned to 128 bytes, or to 8 times the swizzle's width.
#pragma once

#include "kukri/arch/mbarrier.hpp"
#include "kukri/arch/tensor_map.hpp"

namespace kukri::arch {

/// When L2 should evict the lines that a copy touches. The values are createpolicy's results.
enum class Eviction : uint64_t {
  normal = 0x1000000000000000,
  first = 0x12F0000000000000,
  last = 0x14F0000000000000,
};

// The instruction `head.<Rank>d middle [map, {coordinates}] tail`. Operand 0 is the map, 1 to 5 are the
// coordinates, and the caller's start at 6.
#define KUKRI_TMA_RANK(rank, list, model, head, middle, tail, ...)                                        \
  if constexpr (Rank == rank)                                                                             \
  KUKRI_PTX(model, head "." #rank "d" middle "[%0, {" list "}]" tail ";" ::"l"(map), "r"(coordinates[0]), \
            "r"(coordinates[1 % Rank]), "r"(coordinates[2 % Rank]), "r"(coordinates[3 % Rank]),           \
            "r"(coordinates[4 % Rank]), __VA_ARGS__ : "memory")
#define KUKRI_TMA(...)                                                   \
  static_assert(Rank >= 1 && Rank <= 5, "a tensor map has 1 to 5 axes"); \
  KUKRI_TMA_RANK(1, "%1", __VA_ARGS__);                                  \
  KUKRI_TMA_RANK(2, "%1, %2", __VA_ARGS__);                              \
  KUKRI_TMA_RANK(3, "%1, %2, %3", __VA_ARGS__);                          \
  KUKRI_TMA_RANK(4, "%1, %2, %3, %4", __VA_ARGS__);                      \
  KUKRI_TMA_RANK(5, "%1, %2, %3, %4, %5", __VA_ARGS__)

/// Loads a box, with zeros for what lies outside the tensor, and completes the whole box's bytes on
/// `barrier`.
template <int Rank>
KUKRI_DEVICE void tma_load(void* shared, const TensorMap* map, const Array<int, Rank>& coordinates,
                           Mbarrier* barrier, [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_load(shared, map, Rank, coordinates.values, barrier, 0), "cp.async.bulk.tensor",
            ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%6], ", ", [%7], %8",
            "r"(shared_address(shared)), "r"(shared_address(barrier)), "l"(uint64_t(eviction)));
}

/// tma_load into every block whose rank is a bit of `mask`, at the same offsets of box and barrier.
template <int Rank>
KUKRI_DEVICE void tma_load_multicast(void* shared, const TensorMap* map, const Array<int, Rank>& coordinates,
                                     Mbarrier* barrier, uint16_t mask,
                                     [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_load(shared, map, Rank, coordinates.values, barrier, mask), "cp.async.bulk.tensor",
            ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%6], ",
            ", [%7], %8, %9", "r"(shared_address(shared)), "r"(shared_address(barrier)), "h"(mask),
            "l"(uint64_t(eviction)));
}

/// Brings a box into L2.
template <int Rank>
KUKRI_DEVICE void tma_prefetch(const TensorMap* map, const Array<int, Rank>& coordinates,
                               [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_prefetch(map, Rank, coordinates.values), "cp.async.bulk.prefetch.tensor",
            ".L2.global.L2::cache_hint ", ", %6", "l"(uint64_t(eviction)));
}

/// Stores a box at non-negative coordinates. What overhangs is dropped, but only in units of 16 bytes: a row
/// that ends inside a unit has the rest of that unit overwritten.
template <int Rank>
KUKRI_DEVICE void tma_store(const TensorMap* map, const Array<int, Rank>& coordinates, const void* shared,
                            [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_store(map, Rank, coordinates.values, shared), "cp.async.bulk.tensor",
            ".global.shared::cta.bulk_group.L2::cache_hint ", ", [%6], %7", "r"(shared_address(shared)),
            "l"(uint64_t(eviction)));
}

#undef KUKRI_TMA
#undef KUKRI_TMA_RANK

/// Makes a group of this thread's stores since its last commit.
KUKRI_DEVICE void tma_store_commit() {
  KUKRI_PTX(emulator->tma_store_commit(), "cp.async.bulk.commit_group;" :: : "memory");
}

/// Waits until all but this thread's newest N groups have read their shared memory.
template <int N>
KUKRI_DEVICE void tma_store_wait_read() {
  KUKRI_PTX(emulator->tma_store_wait(N), "cp.async.bulk.wait_group.read %0;" ::"n"(N) : "memory");
}

/// Waits until all but this thread's newest N groups have been written.
template <int N>
KUKRI_DEVICE void tma_store_wait() {
  KUKRI_PTX(emulator->tma_store_wait(N), "cp.async.bulk.wait_group %0;" ::"n"(N) : "memory");
}

/// Fetches the map itself, which the first copy would otherwise wait for.
KUKRI_DEVICE void prefetch_tensor_map([[maybe_unused]] const TensorMap* map) {
#ifdef __CUDACC__
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
#endif
}

/// Makes ordinary writes to shared memory visible to TMA stores and wgmma. Each writer calls it, and then
/// a barrier tells the thread that issues those.
KUKRI_DEVICE void fence_async_proxy() {
  KUKRI_PTX(emulator->fence_async_proxy(), "fence.proxy.async.shared::cta;" :: : "memory");
}

}  // namespace kukri::arch
