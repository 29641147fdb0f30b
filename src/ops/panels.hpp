// Products of floats whose split copies would be too large are cut into panels, which are split in turn.
#pragma once

#include <vector>

#include "ops/call.hpp"

namespace kukri::ops {

/// The calls that together make this one, or none if it is best left whole.
std::vector<Call> panels_of(const Call& call, const device::Spec& device, const Config& config,
                            int64_t largest_copy = plan::largest_copy_bytes);

}  // namespace kukri::ops
