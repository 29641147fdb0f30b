// Clusters: blocks that run at the same time and reach each other's shared memory. A block must not exit
// while another may still touch its shared memory, barrier arrivals included.
#pragma once

#include "kukri/arch/thread.hpp"

namespace kukri::arch {

/// This block's place in its cluster. Clusters lie along x; a launch without one has clusters of 1.
KUKRI_DEVICE int cluster_rank() {
  int rank;
  KUKRI_PTX(rank = emulator->cluster_rank(), "mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// Arrives at the cluster's barrier, and publishes this thread's earlier writes to those who wait for it.
KUKRI_DEVICE void cluster_arrive() {
  KUKRI_PTX(emulator->cluster_arrive(true), "barrier.cluster.arrive;" :: : "memory");
}

/// Arrives, publishing only what fence_mbarrier_init covered. It saves a GPU-wide memory barrier.
KUKRI_DEVICE void cluster_arrive_relaxed() {
  KUKRI_PTX(emulator->cluster_arrive(false), "barrier.cluster.arrive.relaxed;" :: : "memory");
}

/// Waits until every thread of the cluster has arrived or exited. A thread alternates arriving and waiting.
KUKRI_DEVICE void cluster_wait() {
  KUKRI_PTX(emulator->cluster_wait(), "barrier.cluster.wait;" :: : "memory");
}

#ifdef __CUDACC__
/// The address of the same place in block `rank`'s shared memory.
KUKRI_DEVICE uint32_t remote_address(const void* local, int rank) {
  uint32_t remote;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(remote) : "r"(shared_address(local)), "r"(rank));
  return remote;
}
#endif

/// Writes to block `rank`'s shared memory, and completes 16 bytes on that block's barrier. Both places are
/// named by their counterparts in this block.
KUKRI_DEVICE void store_remote_async(void* local_address, int rank, Chunk value, Mbarrier* local_barrier) {
  KUKRI_PTX(
      emulator->store_remote_async(local_address, rank, value, local_barrier),
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
          remote_address(local_address, rank)),
      "r"(remote_address(local_barrier, rank)), "r"(value.words[0]), "r"(value.words[1]), "r"(value.words[2]),
      "r"(value.words[3]) : "memory");
}

}  // namespace kukri::arch
