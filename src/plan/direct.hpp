// Planning a convolution that a direct kernel serves. Its shape leaves nothing to choose.
#pragma once

#include "plan/convolution.hpp"
#include "plan/cost.hpp"

namespace kukri::plan {

/// What a direct kernel leaves for its epilogue.
inline constexpr int most_direct_staging_bytes = 16 << 10;

bool is_direct(const Problem& problem);

/// The shared memory of a block's halos, which comes before its epilogue's.
int halo_bytes(const Problem& problem);

/// Refuses a Config that names another tile.
Kernel direct_kernel(const Problem& problem, const Config& config, Instructions with);

/// From counts of instructions. No constant in it has been fitted to a GPU's times.
Cost direct_cost(const Problem& problem, const device::Spec& device);

/// The first kernel of a direct weight gradient has a block for each of these, in each piece.
struct PartialsGrid {
  int column_blocks;
  int halos;
  int blocks_per_sm;
  int64_t bytes;  ///< Of all the pieces' sums.
};

PartialsGrid partials_grid(const Convolution& convolution);
bool has_partials(const Convolution& convolution);

}  // namespace kukri::plan
