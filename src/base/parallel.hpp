// A loop spread over the cores.
#pragma once

#include <cstddef>
#include <functional>

namespace kukri::base {

/// Calls `body` with each index below `count`. After an exception no more calls start, and the first
/// one is thrown again once those under way have ended.
void parallel_for(size_t count, const std::function<void(size_t)>& body);

}  // namespace kukri::base
