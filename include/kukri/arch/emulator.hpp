// Where an instruction goes: to inline PTX under nvcc and NVRTC, to the emulator under a host compiler.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri::arch {

struct Mbarrier;
struct TensorMap;

/// The input types of tensor-core instructions.
enum class MmaType : int { f16, bf16, tf32, e4m3, e5m2, s8, u8 };

struct MmaTypes {
  MmaType a;
  MmaType b;
};

#ifdef __CUDACC__

/// One instruction: the call of its model, then what goes inside `asm volatile( )`.
#define KUKRI_PTX(model, ...) asm volatile(__VA_ARGS__)

#else

#define KUKRI_PTX(model, ...) (model)

/// One thread's operands of a wgmma instruction.
struct WgmmaOperands {
  MmaTypes types;
  int n;
  bool transpose_a;
  bool transpose_b;
  bool negate_a;
  bool accumulate;
  uint64_t a_descriptor;
  uint64_t b_descriptor;
  const uint32_t* a_registers;  // Null when A is in shared memory.
  void* d;
  bool sparse = false;
  int selector = 0;
  uint32_t metadata = 0;
};

/// The instructions that the emulator models. Kernels reach it only through this table, so their shared
/// objects link against nothing of Kukri's.
class Emulator {
 public:
  virtual int thread_index() = 0;
  virtual int block_threads() = 0;
  virtual int block_index(int axis) = 0;
  virtual int grid_blocks(int axis) = 0;
  virtual unsigned char* dynamic_shared() = 0;
  virtual uint32_t shared_address(const void* shared) = 0;
  virtual void sync_block() = 0;
  virtual void sync_warp() = 0;
  virtual bool sync_named(int id, int threads, bool vote) = 0;
  virtual void arrive_named(int id, int threads) = 0;
  virtual uint32_t shuffle(uint32_t word, int lane) = 0;
  virtual bool elect_one() = 0;
  virtual void set_registers(int count) = 0;
  virtual void trap() = 0;

  virtual int cluster_rank() = 0;
  virtual void cluster_arrive(bool release) = 0;
  virtual void cluster_wait() = 0;
  virtual void store_remote_async(void* local_address, int rank, Chunk value, Mbarrier* local_barrier) = 0;

  virtual void mbarrier_init(Mbarrier* barrier, int count) = 0;
  virtual void fence_mbarrier_init() = 0;
  virtual void mbarrier_arrive(Mbarrier* barrier, int expected_bytes) = 0;
  virtual void mbarrier_arrive_remote(Mbarrier* barrier, int rank) = 0;
  virtual void mbarrier_wait(Mbarrier* barrier, int parity) = 0;

  /// A mask of 0 stands for the form without multicast. Only im2col has `offsets`.
  virtual void tma_load(void* shared, const TensorMap* map, int rank, const int* coordinates,
                        const int* offsets, Mbarrier* barrier, uint16_t mask) = 0;
  virtual void tma_prefetch(const TensorMap* map, int rank, const int* coordinates, const int* offsets) = 0;
  virtual void bulk_load(void* shared, const void* global, int bytes, Mbarrier* barrier, uint16_t mask) = 0;
  virtual void bulk_prefetch(const void* global, int bytes) = 0;
  virtual void tma_store(const TensorMap* map, int rank, const int* coordinates, const void* shared) = 0;
  virtual void tma_store_commit() = 0;
  virtual void tma_store_wait(int pending) = 0;
  virtual void fence_async_proxy() = 0;

  virtual void copy_async(void* shared, const void* global, int bytes, int source_bytes) = 0;
  virtual void copy_async_commit() = 0;
  virtual void copy_async_wait(int pending) = 0;
  virtual void copy_async_arrive(Mbarrier* barrier) = 0;

  virtual void load_matrices(const void* row, uint32_t* registers, int count, bool transpose) = 0;
  virtual void store_matrices(void* row, const uint32_t* registers, int count, bool transpose) = 0;

  virtual uint32_t atomic_add(uint32_t* address, uint32_t value) = 0;
  virtual uint32_t load_acquire(const uint32_t* address) = 0;
  virtual void store_relaxed(uint32_t* address, uint32_t value) = 0;

  virtual void wgmma_fence() = 0;
  virtual void wgmma(const WgmmaOperands& operands) = 0;
  virtual void wgmma_commit() = 0;
  virtual void wgmma_wait(int pending) = 0;
  /// 32 bytes of k.
  virtual void mma_16x8(MmaTypes types, void* d, const uint32_t* a, const uint32_t* b) = 0;
  virtual void mma_16x8_f64(int depth, double* d, const double* a, const double* b) = 0;
  virtual void mma_8x8x4(bool a_k_major, bool b_k_major, float* d, const uint32_t* a, const uint32_t* b) = 0;

  /// An ordinary read or write, by the code at `site`. Only kernels compiled for the checks report these.
  virtual void access(const void* address, uint64_t size, int alignment, bool write, const void* site) = 0;

 protected:
  ~Emulator() = default;
};

/// What a kernel's shared object exports, under the name `kukri_emulated_kernel`.
struct EmulatedKernel {
  Emulator** emulator;            // Set by whoever loads the object.
  void (*run)(void** arguments);  // One thread's work. The arguments are as for cuLaunchKernel.
};

[[gnu::visibility("hidden")]] inline Emulator* emulator = nullptr;

namespace detail {

/// A launch's arguments need not be aligned, and tensor maps among them must be.
template <class T>
T aligned_argument(const void* argument) {
  alignas(T) unsigned char bytes[sizeof(T)];
  __builtin_memcpy(bytes, argument, sizeof(T));
  return __builtin_bit_cast(T, bytes);
}

template <class... Parameters, class... Unpacked>
void call_kernel(void (*kernel)(Parameters...), void** arguments, Unpacked... unpacked) {
  if constexpr (sizeof...(Unpacked) == sizeof...(Parameters)) {
    kernel(aligned_argument<Parameters>(unpacked)...);
  } else {
    call_kernel(kernel, arguments + 1, unpacked..., *arguments);
  }
}

}  // namespace detail

#endif

}  // namespace kukri::arch
