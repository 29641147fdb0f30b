// Bounding the kernels that one weight needs, so that a server does not compile for each new M.
#pragma once

#include <vector>

#include "device/spec.hpp"
#include "plan/kernel.hpp"

namespace kukri::plan {

/// Products that differ only in an M up to this share a portfolio of ten kernels.
inline constexpr int64_t portfolio_rows = 8192;

/// The same problem with `m` rows. An array that lies by columns without gaps changes its pitch with them.
Problem with_rows(Problem problem, int64_t m);

/// Drops the kernels that are not in the problem's portfolio, if it has one.
void keep_to_portfolio(std::vector<Kernel>& kernels, const Problem& problem, const device::Spec& device,
                       const Config& config);

}  // namespace kukri::plan
