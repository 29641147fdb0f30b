// How long a launch takes, from waves, bandwidths and overheads.
#pragma once

#include "plan/schedule.hpp"

namespace kukri::plan {

/// For the kernels that have no fitted model.
inline constexpr double launch_seconds = 2e-6;

/// In seconds. The middle three run side by side, so the largest of them counts most.
struct Cost {
  double repack = 0;
  double busiest_sm = 0;

  double l2 = 0;
  double memory = 0;
  double overhead = 0;  ///< Launching, filling the pipeline, adding up pieces, the last epilogue.
  double total = 0;
};

/// What no kernel can beat: the tensor cores at their peak, and every array crossing the bus once.
struct Limit {
  double arithmetic = 0;
  double memory = 0;
};

Limit limit_of(const Problem& problem, const device::Spec& device);

/// Times the launches of one problem. It holds what they all have in common.
struct Estimator {
  Estimator(const Problem& problem, const device::Spec& device);

  Cost operator()(const Kernel& kernel, const Launch& launch) const;

  const Problem& problem;
  const device::Spec& device;
  double operand_bytes;
  double epilogue_bytes;
  double clock;  ///< In nanoseconds.
};

}  // namespace kukri::plan
