// The table that kernels call. Each model acts for the running thread, and is defined with its family.
#pragma once

#include <kukri/arch/emulator.hpp>

namespace kukri::emulator {

class Instructions final : public arch::Emulator {
 public:
  int thread_index() override;
  int block_threads() override;
  int block_index(int axis) override;
  int grid_blocks(int axis) override;
  unsigned char* dynamic_shared() override;
  uint32_t shared_address(const void* shared) override;
  void sync_block() override;
  void sync_warp() override;
  bool sync_named(int id, int threads, bool vote) override;
  void arrive_named(int id, int threads) override;
  uint32_t shuffle(uint32_t word, int lane) override;
  bool elect_one() override;
  void set_registers(int count) override;
  void trap() override;

  int cluster_rank() override;
  void cluster_arrive(bool release) override;
  void cluster_wait() override;
  void store_remote_async(void* local_address, int rank, Chunk value, arch::Mbarrier* local_barrier) override;

  void mbarrier_init(arch::Mbarrier* barrier, int count) override;
  void fence_mbarrier_init() override;
  void mbarrier_arrive(arch::Mbarrier* barrier, int expected_bytes) override;
  void mbarrier_arrive_remote(arch::Mbarrier* barrier, int rank) override;
  void mbarrier_wait(arch::Mbarrier* barrier, int parity) override;

  void tma_load(void* shared, const arch::TensorMap* map, int rank, const int* coordinates,
                const int* offsets, arch::Mbarrier* barrier, uint16_t mask) override;
  void tma_prefetch(const arch::TensorMap* map, int rank, const int* coordinates,
                    const int* offsets) override;
  void bulk_load(void* shared, const void* global, int bytes, arch::Mbarrier* barrier,
                 uint16_t mask) override;
  void bulk_prefetch(const void* global, int bytes) override;
  void tma_store(const arch::TensorMap* map, int rank, const int* coordinates, const void* shared) override;
  void tma_store_commit() override;
  void tma_store_wait(int pending) override;
  void fence_async_proxy() override;

  void copy_async(void* shared, const void* global, int bytes, int source_bytes) override;
  void copy_async_commit() override;
  void copy_async_wait(int pending) override;
  void copy_async_arrive(arch::Mbarrier* barrier) override;

  void load_matrices(const void* row, uint32_t* registers, int count, bool transpose) override;
  void store_matrices(void* row, const uint32_t* registers, int count, bool transpose) override;

  uint32_t atomic_add(uint32_t* address, uint32_t value) override;
  uint32_t load_acquire(const uint32_t* address) override;
  void store_relaxed(uint32_t* address, uint32_t value) override;

  void wgmma_fence() override;
  void wgmma(const arch::WgmmaOperands& operands) override;
  void wgmma_commit() override;
  void wgmma_wait(int pending) override;
  void mma_16x8(arch::MmaTypes types, void* d, const uint32_t* a, const uint32_t* b) override;
  void mma_16x8_f64(int depth, double* d, const double* a, const double* b) override;
  void mma_8x8x4(bool a_k_major, bool b_k_major, float* d, const uint32_t* a, const uint32_t* b) override;

  void access(const void* address, uint64_t size, int alignment, bool write, const void* site) override;
};

}  // namespace kukri::emulator
