// A ring of shared-memory stages that producers fill and consumers drain.
#pragma once

#include "kukri/arch/mbarrier.hpp"

namespace kukri {

/// A thread's place in the ring. Producers and consumers each keep their own, and start from the default.
struct Stage {
  int index = 0;
  int lap = 0;  ///< The parity of the number of times round.

  KUKRI_HOST_DEVICE void advance(int stages) {
    if (++index == stages) {
      index = 0;
      lap ^= 1;
    }
  }
};

/// The ring's barriers. It lives in shared memory.
template <int MaxStages>
struct Pipeline {
  arch::Mbarrier full[MaxStages];
  arch::Mbarrier empty[MaxStages];

  /// Called once for each stage, before a barrier that every user of the pipeline passes.
  KUKRI_DEVICE void init(int index, int producer_arrivals, int consumer_arrivals) {
    arch::mbarrier_init(&full[index], producer_arrivals);
    arch::mbarrier_init(&empty[index], consumer_arrivals);
  }

  /// Producer: orders the last lap's reads of the stage before this lap's writes. The first lap never waits.
  KUKRI_DEVICE void acquire(Stage stage) { arch::mbarrier_wait(&empty[stage.index], stage.lap ^ 1); }

  /// Producer: arrives, and announces `bytes` of TMA loads. Returns the barrier for them to complete on.
  KUKRI_DEVICE arch::Mbarrier* expect(Stage stage, int bytes) {
    arch::mbarrier_arrive_expect(&full[stage.index], bytes);
    return &full[stage.index];
  }

  /// Producer: arrives after ordinary writes.
  KUKRI_DEVICE void commit(Stage stage) { arch::mbarrier_arrive(&full[stage.index]); }

  /// Consumer: orders the producer's writes before its reads.
  KUKRI_DEVICE void wait(Stage stage) { arch::mbarrier_wait(&full[stage.index], stage.lap); }

  /// Consumer: its reads have finished.
  KUKRI_DEVICE void release(Stage stage) { arch::mbarrier_arrive(&empty[stage.index]); }

  /// The same, told to the producer of another block, which multicasts into this one.
  KUKRI_DEVICE void release(Stage stage, int rank) {
    arch::mbarrier_arrive_remote(&empty[stage.index], rank);
  }
};

}  // namespace kukri
