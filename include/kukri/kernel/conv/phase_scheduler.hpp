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
    if (!TileScheduler::next(work, [&](Division tile) { return in_turns(tile); })) return false;
    const ConvGeometry& geometry = *arguments_.convolution;
    const auto phase = geometry.phase_of<shape>({arguments_.extents, work.batch});
    int k = geometry.factors[0].pitch.value;
    KUKRI_UNROLL
    for (int axis = 0; axis < phase.size; ++axis) k *= geometry.phases[axis].taps_of(phase[axis]).count;
    work.steps = greater(lesser(work.steps, ceil_div(k, depth) - work.first_step), 1);
    return true;
  }

 private:
  /// The phases take turns, a wave each. They then meet in L2, where they share dy and the sectors of dx.
  KUKRI_HOST_DEVICE Division in_turns(Division tile) const {
    const Divisor& phases = arguments_.extents.batch[0];
    const int tiles = schedule_.matrix_tiles.value, in_waves = tiles - schedule_.wave.divide(tiles).remainder;
    const int first_matrix = tile.quotient - phases.divide(tile.quotient).remainder;
    const int nth = (tile.quotient - first_matrix) * tiles + tile.remainder;
    const auto [turn, further] = schedule_.wave.divide(nth);
    const auto [wave, phase] = phases.divide(turn);
    const int past = nth - in_waves * phases.value;
    const Division last = schedule_.last_wave.divide(greater(past, 0));
    return {first_matrix + (past < 0 ? phase : last.quotient),
            past < 0 ? wave * schedule_.wave.value + further : in_waves + last.remainder};
  }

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
