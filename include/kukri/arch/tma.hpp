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
  KUKRI_TMA(emulator->tma_load(shared, map, Rank, coordinates.values, nullptr, barrier, 0),
            "cp.async.bulk.tensor",
            ".shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%6], ", ", [%7], %8",
            "r"(shared_address(shared)), "r"(shared_address(barrier)), "l"(uint64_t(eviction)));
}

/// tma_load into every block whose rank is a bit of `mask`, at the same offsets of box and barrier.
template <int Rank>
KUKRI_DEVICE void tma_load_multicast(void* shared, const TensorMap* map, const Array<int, Rank>& coordinates,
                                     Mbarrier* barrier, uint16_t mask,
                                     [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_load(shared, map, Rank, coordinates.values, nullptr, barrier, mask),
            "cp.async.bulk.tensor",
            ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%6], ",
            ", [%7], %8, %9", "r"(shared_address(shared)), "r"(shared_address(barrier)), "h"(mask),
            "l"(uint64_t(eviction)));
}

/// Brings a box into L2.
template <int Rank>
KUKRI_DEVICE void tma_prefetch(const TensorMap* map, const Array<int, Rank>& coordinates,
                               [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_TMA(emulator->tma_prefetch(map, Rank, coordinates.values, nullptr), "cp.async.bulk.prefetch.tensor",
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

// The same in im2col mode, with `{offsets}` between `after_box` and `tail`. Operands 6 to 8 are the offsets,
// and the caller's start at 9.
#define KUKRI_IM2COL_RANK(rank, list, offset_list, model, head, middle, after_box, tail, ...) \
  KUKRI_TMA_RANK(rank, list, model, head, middle, after_box ", {" offset_list "}" tail,       \
                 "h"(uint16_t(offsets[0])), "h"(uint16_t(offsets[1 % (Rank - 2)])),           \
                 "h"(uint16_t(offsets[2 % (Rank - 2)])), __VA_ARGS__)
#define KUKRI_IM2COL(...)                                                 \
  static_assert(Rank >= 3 && Rank <= 5, "an im2col map has 3 to 5 axes"); \
  KUKRI_IM2COL_RANK(3, "%1, %2, %3", "%6", __VA_ARGS__);                  \
  KUKRI_IM2COL_RANK(4, "%1, %2, %3, %4", "%6, %7", __VA_ARGS__);          \
  KUKRI_IM2COL_RANK(5, "%1, %2, %3, %4, %5", "%6, %7, %8", __VA_ARGS__)

/// Loads one filter tap of an im2col map's pixels, a row of its channels for each. `coordinates` are
/// (channel, W, [H, [D,]] image), and place the filter's first tap for the first pixel; they must lie between
/// the map's corners. Each further pixel is a traversal stride on along W. Past the upper corner, W goes back
/// to the lower one and H steps, then D, then the image.
///
/// What is read lies `offsets` (W, H, D) beyond each position: tap · dilation, below 65536, 256 or 32 at rank
/// 3, 4 or 5. Zeros stand for what is outside the tensor, and all the bytes complete on `barrier`.
template <int Rank>
KUKRI_DEVICE void tma_load_im2col(void* shared, const TensorMap* map, const Array<int, Rank>& coordinates,
                                  const Array<int, Rank - 2>& offsets, Mbarrier* barrier,
                                  [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_IM2COL(emulator->tma_load(shared, map, Rank, coordinates.values, offsets.values, barrier, 0),
               "cp.async.bulk.tensor",
               ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes.L2::cache_hint [%9], ", ", [%10]",
               ", %11", "r"(shared_address(shared)), "r"(shared_address(barrier)), "l"(uint64_t(eviction)));
}

template <int Rank>
KUKRI_DEVICE void tma_load_im2col_multicast(void* shared, const TensorMap* map,
                                            const Array<int, Rank>& coordinates,
                                            const Array<int, Rank - 2>& offsets, Mbarrier* barrier,
                                            uint16_t mask,
                                            [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_IM2COL(
      emulator->tma_load(shared, map, Rank, coordinates.values, offsets.values, barrier, mask),
      "cp.async.bulk.tensor",
      ".shared::cluster.global.im2col.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [%9], ",
      ", [%10]", ", %11, %12", "r"(shared_address(shared)), "r"(shared_address(barrier)), "h"(mask),
      "l"(uint64_t(eviction)));
}

template <int Rank>
KUKRI_DEVICE void tma_prefetch_im2col(const TensorMap* map, const Array<int, Rank>& coordinates,
                                      const Array<int, Rank - 2>& offsets,
                                      [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_IM2COL(emulator->tma_prefetch(map, Rank, coordinates.values, offsets.values),
               "cp.async.bulk.prefetch.tensor", ".L2.global.im2col.L2::cache_hint ", "", ", %9",
               "l"(uint64_t(eviction)));
}

#undef KUKRI_IM2COL
#undef KUKRI_IM2COL_RANK
#undef KUKRI_TMA
#undef KUKRI_TMA_RANK

/// Copies a run of bytes, with no map, and completes them on `barrier`. Both addresses and `bytes` are
/// multiples of 16.
KUKRI_DEVICE void bulk_load(void* shared, const void* global, int bytes, Mbarrier* barrier,
                            [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_PTX(emulator->bulk_load(shared, global, bytes, barrier, 0),
            "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], "
            "%2, [%3], %4;" ::"r"(shared_address(shared)),
            "l"(global), "r"(bytes), "r"(shared_address(barrier)), "l"(uint64_t(eviction)) : "memory");
}

KUKRI_DEVICE void bulk_load_multicast(void* shared, const void* global, int bytes, Mbarrier* barrier,
                                      uint16_t mask, [[maybe_unused]] Eviction eviction = Eviction::normal) {
  KUKRI_PTX(
      emulator->bulk_load(shared, global, bytes, barrier, mask),
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint "
      "[%0], [%1], %2, [%3], %4, %5;" ::"r"(shared_address(shared)),
      "l"(global), "r"(bytes), "r"(shared_address(barrier)), "h"(mask), "l"(uint64_t(eviction)) : "memory");
}

/// Brings a run of bytes into L2. The address and `bytes` are multiples of 16.
KUKRI_DEVICE void bulk_prefetch(const void* global, int bytes) {
  KUKRI_PTX(emulator->bulk_prefetch(global, bytes),
            "cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(global), "r"(bytes) : "memory");
}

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
