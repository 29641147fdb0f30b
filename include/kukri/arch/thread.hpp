// Declaring a kernel; a thread's place in the grid; barriers and shuffles inside a block.
#pragma once

#include "kukri/arch/access_hooks.hpp"
#include "kukri/arch/emulator.hpp"

#ifdef __CUDACC__
#define KUKRI_KERNEL(max_threads, min_blocks) __global__ void __launch_bounds__(max_threads, min_blocks)
#define KUKRI_GRID_CONSTANT __grid_constant__
#define KUKRI_EMULATED_ENTRY(kernel)
#else
#ifdef KUKRI_CHECKED
// With everything inlined, as on the GPU, one return address gives a report the whole chain of source lines.
#define KUKRI_KERNEL(max_threads, min_blocks) __attribute__((flatten, noinline)) void
#else
#define KUKRI_KERNEL(max_threads, min_blocks) void
#endif
#define KUKRI_GRID_CONSTANT
/// Exports a kernel to the emulator. The run-time compiler appends it to the source.
#define KUKRI_EMULATED_ENTRY(kernel)                                                                      \
  extern "C" [[gnu::visibility("default")]] const ::kukri::arch::EmulatedKernel kukri_emulated_kernel = { \
      &::kukri::arch::emulator,                                                                           \
      [](void** arguments) { ::kukri::arch::detail::call_kernel(kernel, arguments); }};
#endif

namespace kukri::arch {

#ifdef __CUDACC__

KUKRI_DEVICE int thread_index() { return threadIdx.x; }
KUKRI_DEVICE int block_threads() { return blockDim.x; }
KUKRI_DEVICE int block_index(int axis = 0) {
  return axis == 0 ? blockIdx.x : axis == 1 ? blockIdx.y : blockIdx.z;
}
KUKRI_DEVICE int grid_blocks(int axis = 0) {
  return axis == 0 ? gridDim.x : axis == 1 ? gridDim.y : gridDim.z;
}

/// The shared memory that the launch asked for, aligned for the widest swizzle.
KUKRI_DEVICE unsigned char* dynamic_shared() {
  extern __shared__ __align__(1024) unsigned char kukri_dynamic_shared[];
  return kukri_dynamic_shared;
}

/// A pointer into shared memory, as the 32-bit address that instructions take.
KUKRI_DEVICE uint32_t shared_address(const void* shared) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(shared));
}

#else

inline int thread_index() { return emulator->thread_index(); }
inline int block_threads() { return emulator->block_threads(); }
inline int block_index(int axis = 0) { return emulator->block_index(axis); }
inline int grid_blocks(int axis = 0) { return emulator->grid_blocks(axis); }
inline unsigned char* dynamic_shared() { return emulator->dynamic_shared(); }
inline uint32_t shared_address(const void* shared) { return emulator->shared_address(shared); }

#endif

KUKRI_DEVICE int lane_index() { return thread_index() & 31; }

KUKRI_DEVICE void sync_block() { KUKRI_PTX(emulator->sync_block(), "bar.sync 0;" :: : "memory"); }

KUKRI_DEVICE void sync_warp() { KUKRI_PTX(emulator->sync_warp(), "bar.warp.sync 0xffffffff;" :: : "memory"); }

/// Waits until `threads` threads, in whole warps, have come to barrier `id`. A block has barriers 0 to 15,
/// and sync_block uses 0.
KUKRI_DEVICE void sync_named(int id, int threads) {
  KUKRI_PTX(emulator->sync_named(id, threads, false), "bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Counts towards barrier `id` without waiting for it.
KUKRI_DEVICE void arrive_named(int id, int threads) {
  KUKRI_PTX(emulator->arrive_named(id, threads), "bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// sync_named, which also tells whether any of the threads voted true.
KUKRI_DEVICE bool any_named(int id, int threads, bool vote) {
  uint32_t any;
  KUKRI_PTX(
      any = emulator->sync_named(id, threads, vote),
      "{ .reg .pred p; setp.ne.u32 p, %3, 0; bar.red.or.pred p, %1, %2, p; selp.u32 %0, 1, 0, p; }" : "=r"(
          any) : "r"(id),
      "r"(threads), "r"(uint32_t{vote}) : "memory");
  return any != 0;
}

namespace detail {

template <class T, class Move>
KUKRI_DEVICE T move_words(T value, Move move) {
  static_assert(sizeof(T) % 4 == 0, "a shuffle moves whole 32-bit words");
  auto words = bit_cast<Array<uint32_t, sizeof(T) / 4>>(value);
  KUKRI_UNROLL
  for (int i = 0; i < words.size; ++i) words[i] = move(words[i]);
  return bit_cast<T>(words);
}

}  // namespace detail

/// The value that `lane` passes, where all lanes name the same one. The whole warp calls it.
template <class T>
KUKRI_DEVICE T broadcast(T value, int lane) {
#ifdef __CUDACC__
  return detail::move_words(value, [&](uint32_t word) { return __shfl_sync(0xffffffff, word, lane); });
#else
  return detail::move_words(value, [&](uint32_t word) { return emulator->shuffle(word, lane); });
#endif
}

/// The value that lane `lane_index() ^ mask` passes. The whole warp calls it.
template <class T>
KUKRI_DEVICE T shuffle_xor(T value, int mask) {
#ifdef __CUDACC__
  return detail::move_words(value, [&](uint32_t word) { return __shfl_xor_sync(0xffffffff, word, mask); });
#else
  return broadcast(value, lane_index() ^ mask);
#endif
}

/// The value that `lane` passes. The whole warp calls it. One shfl.idx whose lanes differ would make ptxas
/// distrust all of the kernel's broadcasts, and so give up its uniform registers.
template <class T>
KUKRI_DEVICE T shuffle(T value, int lane) {
  return shuffle_xor(value, lane ^ lane_index());
}

/// The whole warp calls it: the broadcast tells the compiler that every lane has the same value, so that
/// what follows from it can live in uniform registers.
KUKRI_DEVICE int warp_index() { return broadcast(thread_index() >> 5, 0); }

/// dynamic_shared, for loops. Its address holds the block's rank, which ptxas would read again on every turn.
/// The whole warp calls it.
KUKRI_DEVICE unsigned char* held_dynamic_shared() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  return static_cast<unsigned char*>(
      __cvta_shared_to_generic(broadcast(shared_address(dynamic_shared()), 0)));
#else
  return dynamic_shared();
#endif
}

/// True in one lane, the same each time. The whole warp calls it.
KUKRI_DEVICE bool elect_one() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 900
  return lane_index() == 0;
#else
  uint32_t elected;
  KUKRI_PTX(elected = emulator->elect_one(),
            "{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
#endif
}

/// Gives each thread of this warpgroup N registers, waiting until other warpgroups have freed them.
template <int N>
KUKRI_DEVICE void raise_registers() {
  static_assert(N >= 24 && N <= 256 && N % 8 == 0, "a register count is a multiple of 8 from 24 to 256");
  KUKRI_PTX(emulator->set_registers(N), "setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(N));
}

/// Leaves each thread of this warpgroup N registers, and frees the rest for raise_registers.
template <int N>
KUKRI_DEVICE void lower_registers() {
  static_assert(N >= 24 && N <= 256 && N % 8 == 0, "a register count is a multiple of 8 from 24 to 256");
  KUKRI_PTX(emulator->set_registers(N), "setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(N));
}

/// Under dependent launch, waits until the stream's previous kernel has ended and its writes are visible.
/// Before Hopper, and on the emulator, kernels never overlap.
KUKRI_DEVICE void wait_for_previous_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the stream's next kernel start, once every block has called this or exited.
KUKRI_DEVICE void release_next_kernel() {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Ends the kernel with an error. Unlike assert, it does not make ptxas serialise wgmma.
KUKRI_DEVICE void trap() { KUKRI_PTX(emulator->trap(), "trap;"); }

}  // namespace kukri::arch
