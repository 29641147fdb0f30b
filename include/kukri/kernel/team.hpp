// The warps that work on one tile.
#pragma once

#include "kukri/arch/thread.hpp"

namespace kukri {

struct Team {
  int index;  ///< Among the block's teams.
  int warps;
  int warp;  ///< This thread's, within the team.

  KUKRI_DEVICE int warp_in_block() const { return index * warps + warp; }
  KUKRI_DEVICE int thread() const { return warp * 32 + arch::lane_index(); }

  /// A barrier for the team. Barrier 0 is the whole block's.
  KUKRI_DEVICE void sync() const { warps == 1 ? arch::sync_warp() : arch::sync_named(1 + index, 32 * warps); }
  KUKRI_DEVICE bool any(bool vote) const { return arch::any_named(1 + index, 32 * warps, vote); }
};

}  // namespace kukri
