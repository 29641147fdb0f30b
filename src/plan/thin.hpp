// The kernel for products with at most eight rows or columns: see kernel/thin_gemm.hpp.
#pragma once

#include <vector>

#include "plan/cost.hpp"

namespace kukri::plan {

/// Whether a Config's tile names this kernel.
bool is_thin(const Tile& tile);

/// Those that suit the problem and that `config` allows. Refuses a thin tile that does not fit.
std::vector<Kernel> thin_kernels(const Problem& problem, const Config& config, const Instructions& best);

Cost thin_cost(const Problem& problem, const device::Spec& device, const Kernel& kernel,
               const Launch& launch);

}  // namespace kukri::plan
