// Checks a result against the problem's definition, worked out on the host in double precision. It shares
// no code with the planner or the kernels.
#pragma once

#include <string>
#include <vector>

#include "problem.hpp"

namespace kukri::cli {

std::vector<std::string> activation_names();

/// Returns how many of the result's elements were compared: all of them, or a sample if that would take
/// more than seconds. Throws std::runtime_error, naming an element, if the result is wrong. The error
/// bounds are for random inputs of mean zero.
int64_t verify(const Problem& problem, const Operands& operands);

}  // namespace kukri::cli
