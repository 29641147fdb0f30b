// What planning does differently for a grouped product, whose groups' sizes it cannot see.
#pragma once

#include <string>

#include "plan/schedule.hpp"

namespace kukri::plan {

/// The most tiles that the groups' rows can need, however they are divided.
int64_t row_slots(const Problem& problem, const Kernel& kernel);

/// A side's extent with room for every such tile, which is what reductions lay their states out by.
int64_t frame_extent(const Problem& problem, const Kernel& kernel, const Side& side);

/// Whether TMA loads groups along K: see TmaLoader.
bool has_overlapping_maps(const Problem& problem, const Kernel& kernel);

/// An ordinary batch that takes about as long as uneven groups do.
struct Typical {
  Problem problem;
  Kernel kernel;
  Launch launch;
  double share = 1;  ///< Of its time, that the groups take. A batch cannot have just any number of tiles.
};
Typical typical_of(const Problem& problem, const Kernel& kernel, const Launch& launch);

/// The scheduler's type in device code.
std::string group_scheduler(const Problem& problem, const Kernel& kernel);

/// For messages: "8 groups of rows".
std::string grouping_text(const Grouping& grouping);

}  // namespace kukri::plan
