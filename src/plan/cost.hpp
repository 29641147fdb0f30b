// How long a launch takes, from waves, bandwidths and overheads.
#pragma once

#include "plan/schedule.hpp"

namespace kukri::plan {

/// In seconds. The middle three run side by side, so the largest of them counts most.
struct Cost {
  double repack = 0;
  double busiest_sm = 0;

  double l2 = 0;
  double memory = 0;
  double overhead = 0;  ///< Launching, filling the pipeline, adding up pieces, the last epilogue.
  double total = 0;
};

Cost estimate(const Problem& problem, const device::Spec& device, const Kernel& kernel, const Launch& launch);

/// What no kernel can beat: the tensor cores at their peak, and every array crossing the bus once.
struct Limit {
  double arithmetic = 0;
  double memory = 0;
};

Limit limit_of(const Problem& problem, const device::Spec& device);

}  // namespace kukri::plan
