// The part of a kernel's source that names its loaders and its mainloop.
#pragma once

#include <string>

#include "plan/kernel.hpp"

namespace kukri::plan {

/// The headers that they need, beyond the skeleton's.
std::string mainloop_includes(const Problem& problem, const Kernel& kernel);

/// Members of the skeleton's config.
std::string mainloop_parts(const Problem& problem, const Kernel& kernel);

}  // namespace kukri::plan
