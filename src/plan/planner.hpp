// Chooses a kernel and a launch. These are pure functions of problem, device and Config.
#pragma once

#include <vector>

#include "plan/schedule.hpp"

namespace kukri::plan {

struct Plan {
  Kernel kernel;
  Launch launch;
  /// For a kernel that splits floats: what runs in its place if the values turn out not to allow that.
  std::shared_ptr<const Plan> fallback;
};

/// The plan with the least estimated time. Throws std::invalid_argument if `config` does not fit.
Plan choose(const Problem& problem, const device::Spec& device, const Config& config);

/// Every plan that `config` allows, in or out of the portfolio, fastest first.
std::vector<Plan> rank(const Problem& problem, const device::Spec& device, const Config& config);

/// The Config that gives exactly this plan. `asked` supplies what a plan does not record.
Config config_of(const Plan& plan, const Config& asked);

}  // namespace kukri::plan
