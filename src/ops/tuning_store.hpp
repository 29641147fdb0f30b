// The winners that `tune` stored: one JSON file for each GPU model and problem. docs/planning.md has the
// format.
#pragma once

#include <optional>

#include "device/spec.hpp"
#include "kukri/config.hpp"
#include "plan/problem.hpp"

namespace kukri::ops {

/// Nothing if there is none, or its file is damaged or of a later version.
std::optional<Config> read_tuning(const plan::Problem& problem, const device::Spec& device);

void write_tuning(const plan::Problem& problem, const device::Spec& device, const Config& winner);

}  // namespace kukri::ops
