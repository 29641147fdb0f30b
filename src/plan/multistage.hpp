// What planning needs to know of the kernels that do not use wgmma: their tiles, stages and times.
#pragma once

#include <utility>
#include <vector>

#include "plan/cost.hpp"

namespace kukri::plan {

/// The tiles of D to consider, with their consumers. With `only_one`, the same tile for every M.
std::vector<std::pair<Consumers, Tile>> multistage_tiles(const Problem& problem, const Config& config,
                                                         Instructions with, bool only_one);

/// The swizzle that leaves the atom's fetches from such a stage without bank conflicts.
Swizzling swizzling_for(Atom atom, const OperandFormat& format);

/// Why a multistage kernel cannot be built, or null.
const char* multistage_fault(const Problem& problem, const Kernel& kernel);

/// How many stages fit, with this many blocks on an SM.
int multistage_room(const device::Spec& device, const Kernel& kernel, int blocks_per_sm);

struct Residency {
  int stages;
  int blocks_per_sm;
};

Residency multistage_residency(const device::Spec& device, const Config& config, const Kernel& kernel);

/// Rates come from each GPU's data sheet, and overheads from Hopper's times.
Cost multistage_cost(const Problem& problem, const device::Spec& device, const Kernel& kernel,
                     const Launch& launch);

}  // namespace kukri::plan
