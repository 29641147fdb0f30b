// The phases of a strided input gradient have different numbers of taps, and so of steps.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"
#include "kukri/kernel/scheduler.hpp"

namespace kukri {

/// Deals out the steps of the longest phase, and drops those that a tile's own phase lacks. A piece with none
/// left takes one step of zeros.
template <ConvShape shape, int depth>
class PhaseScheduler : public TileScheduler {
 public:
  KUKRI_HOST_DEVICE PhaseScheduler(const TileSchedule& schedule, int block, const Arguments& arguments)
      : TileScheduler(schedule, block), arguments_(arguments) {}

  KUKRI_HOST_DEVICE bool next(Work& work) {
    if (!TileScheduler::next(work)) return false;
    const ConvGeometry& geometry = *arguments_.convolution;
    const auto phase = geometry.phase_of<shape>({arguments_.extents, work.batch});
    int k = geometry.factors[0].pitch.value;
    KUKRI_UNROLL
    for (int axis = 0; axis < phase.size; ++axis) k *= geometry.phases[axis].taps_of(phase[axis]).count;
    work.steps = greater(lesser(work.steps, ceil_div(k, depth) - work.first_step), 1);
    return true;
  }

 private:
  const Arguments& arguments_;
};

/// For the direct kernels, whose batch is the phases: those of one patch come together, while L2 holds its
/// dy.
class InterleavedPhases : public TileScheduler {
 public:
  KUKRI_HOST_DEVICE InterleavedPhases(const TileSchedule& schedule, int block, const Arguments& arguments)
      : TileScheduler(schedule, block), arguments_(arguments) {}

  KUKRI_HOST_DEVICE bool next(Work& work) {
    if (!TileScheduler::next(work)) return false;
    const Division split =
        arguments_.extents.batch[0].divide(work.batch * arguments_.convolution->patches + work.tile_m);
    work.tile_m = split.quotient;
    work.batch = split.remainder;
    return true;
  }

 private:
  const Arguments& arguments_;
};

}  // namespace kukri
