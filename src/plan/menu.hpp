// The kernels that are worth considering for a problem.
#pragma once

#include <vector>

#include "device/spec.hpp"
#include "plan/kernel.hpp"

namespace kukri::plan {

/// Refuses values that fit no problem.
void check_config(const Config& config);

/// Those that `config` allows. Throws std::invalid_argument if there are none.
std::vector<Kernel> menu(const Problem& problem, const device::Spec& device, const Config& config);

}  // namespace kukri::plan
