// The plan that a call gets, and the programs that this process keeps ready.
#pragma once

#include <memory>

#include "ops/program.hpp"

namespace kukri::ops {

/// Whether `config` leaves the whole plan open, so that tuning applies. Precision is part of the problem.
inline bool is_open(const Config& config) { return config == Config{.precision = config.precision}; }

struct ChosenPlan : plan::Plan {
  bool tuned = false;
};

/// The winner that `tune` stored, if there is one and `config` is empty. Otherwise the planner's choice.
ChosenPlan plan_for(const plan::Problem& problem, const device::Spec& device, const Config& config);

std::shared_ptr<const Program> program_for(device::Device& device, const plan::Problem& problem,
                                           const Config& config);

/// After the stored tuning has changed.
void forget_programs();

/// How often that has happened.
uint64_t tuning_epoch();

}  // namespace kukri::ops
