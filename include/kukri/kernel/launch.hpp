// The first parameter of every product's kernel.
#pragma once

#include "kukri/kernel/arguments.hpp"
#include "kukri/kernel/split_sums.hpp"

namespace kukri {

struct GemmLaunch {
  Divisor stages;
  int maps = 0;            ///< How many tensor maps follow.
  int prefetch_steps = 0;  ///< Stages to fetch into L2 while the previous kernel still runs.
  TileSchedule schedule;
  SplitMemory split;
  Extents extents;
  Gate gate;
};

}  // namespace kukri
