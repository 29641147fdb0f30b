// Barriers in shared memory. A phase ends when its arrivals have come and its expected bytes have landed.
#pragma once

#include "kukri/arch/cluster.hpp"

namespace kukri::arch {

struct alignas(8) Mbarrier {
  uint64_t opaque;
};

/// Each phase will take `count` arrivals.
KUKRI_DEVICE void mbarrier_init(Mbarrier* barrier, int count) {
  KUKRI_PTX(emulator->mbarrier_init(barrier, count),
            "mbarrier.init.shared.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(count) : "memory");
}

/// Goes between mbarrier_init and the block or cluster barrier that announces it.
KUKRI_DEVICE void fence_mbarrier_init() {
  KUKRI_PTX(emulator->fence_mbarrier_init(), "fence.mbarrier_init.release.cluster;" :: : "memory");
}

KUKRI_DEVICE void mbarrier_arrive(Mbarrier* barrier) {
  KUKRI_PTX(emulator->mbarrier_arrive(barrier, 0),
            "mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(barrier)) : "memory");
}

/// Arrives at block `rank`'s counterpart of `barrier`. This frees a buffer but does not publish ordinary
/// writes to that block: a release of cluster scope would cost a GPU-wide memory barrier.
KUKRI_DEVICE void mbarrier_arrive_remote(Mbarrier* barrier, int rank) {
  KUKRI_PTX(emulator->mbarrier_arrive_remote(barrier, rank),
            "mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(remote_address(barrier, rank)) : "memory");
}

/// Adds `bytes` to what the current phase waits for, then arrives.
KUKRI_DEVICE void mbarrier_arrive_expect(Mbarrier* barrier, int bytes) {
  KUKRI_PTX(emulator->mbarrier_arrive(barrier, bytes),
            "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)),
            "r"(bytes) : "memory");
}

/// Waits until the phase of this parity has ended. On a fresh barrier, parity 1 passes at once.
KUKRI_DEVICE void mbarrier_wait(Mbarrier* barrier, int parity) {
  KUKRI_PTX(
      emulator->mbarrier_wait(barrier, parity),
      "{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }" ::"r"(
          shared_address(barrier)),
      "r"(parity) : "memory");
}

}  // namespace kukri::arch
