#include "plan/planner.hpp"

#include <algorithm>
#include <limits>

#include "base/refuse.hpp"
#include "plan/cost.hpp"
#include "plan/menu.hpp"
#include "plan/portfolio.hpp"

namespace kukri::plan {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// With nothing to multiply there is no pipeline to configure, and single warps run the epilogue.
Config effective(const Problem& problem, const Config& config) {
  return problem.k == 0 || problem.empty()
             ? Config{.consumers = Consumers::warp, .max_sms = config.max_sms, .arch = config.arch}
             : config;
}

/// Calls `take` with every launch of these kernels, timed. Returns why the likeliest kernel had none.
template <class Take>
std::string each_plan(const Problem& problem, const device::Spec& device, const Config& config,
                      const std::vector<Kernel>& kernels, Take take) {
  std::string reason;
  const Estimator estimate(problem, device);
  for (const Kernel& kernel : kernels) {
    const std::string fault = each_launch(problem, device, config, kernel, [&](Launch launch) {
      launch.seconds = estimate(kernel, launch).total;
      take(kernel, launch);
    });
    if (reason.empty()) reason = fault;
  }
  return reason;
}

/// One kernel serves every M, so that a server's few stay few.
std::shared_ptr<const Plan> fallback_for(const Problem& problem, const device::Spec& device,
                                         const Config& config) {
  // A first call waits for its compile, which grows with the sums.
  const int columns = is_complex_type(problem.a_type()) ? 64 / problem.b_count : 128;
  return std::make_shared<const Plan>(choose(
      problem, device,
      {.tile = Tile{64, columns, 16}, .repack = false, .max_sms = config.max_sms, .arch = config.arch}));
}

}  // namespace

Plan choose(const Problem& problem, const device::Spec& device, const Config& asked) {
  check_config(asked);
  const Config config = effective(problem, asked);
  std::vector<Kernel> kernels = menu(problem, device, config);
  if (problem.empty()) return {kernels.front(), {}};
  keep_to_portfolio(kernels, problem, device, config);
  const Kernel* kernel = nullptr;
  Launch launch{.seconds = never};
  const std::string reason =
      each_plan(problem, device, config, kernels, [&](const Kernel& other, const Launch& its) {
        if (its.seconds >= launch.seconds) return;
        kernel = &other;
        launch = its;
      });
  // An operand that cannot be repacked cannot be shared either, which is no fault of the caller's.
  const auto unshareable = [](const Kernel& each) { return each.block.loads_by_threads(); };
  if (kernel == nullptr && config.cluster && config.cluster->m * config.cluster->n > 1 &&
      config.repack != false && std::ranges::all_of(kernels, unshareable)) {
    Config unshared = config;
    unshared.cluster = {.k = config.cluster->k};
    return choose(problem, device, unshared);
  }
  if (kernel == nullptr) base::refuse("{}", reason);
  return {*kernel, launch, kernel->instructions.splits ? fallback_for(problem, device, config) : nullptr};
}

std::vector<Plan> rank(const Problem& problem, const device::Spec& device, const Config& asked) {
  check_config(asked);
  std::vector<Plan> plans;
  if (problem.empty()) return plans;
  const Config config = effective(problem, asked);
  std::shared_ptr<const Plan> fallback;
  each_plan(problem, device, config, menu(problem, device, config),
            [&](const Kernel& kernel, const Launch& launch) {
              const bool splits = kernel.instructions.splits;
              if (splits && !fallback) fallback = fallback_for(problem, device, config);
              plans.push_back({kernel, launch, splits ? fallback : nullptr});
            });
  std::ranges::stable_sort(plans, {}, [](const Plan& plan) { return plan.launch.seconds; });
  return plans;
}

Config config_of(const Plan& plan, const Config& asked) {
  const Kernel& kernel = plan.kernel;
  const ScheduleRequest& request = plan.launch.request;
  Config config{.tile = kernel.tile,
                .consumers = kernel.consumers,
                .max_sms = asked.max_sms,
                .arch = asked.arch,
                .batch_invariant = asked.batch_invariant,
                .precision = asked.precision};
  if (kernel.by_warps()) return config;
  if (kernel.thin) config.tile->n = kernel.thin->columns;
  if (kernel.swapped) std::swap(config.tile->m, config.tile->n);
  config.schedule = plan.launch.schedule;
  if (plan.launch.schedule != Schedule::data_parallel) config.split_k = plan.launch.split_k;
  if (kernel.thin) return config;
  config.cluster = {request.cluster_m, request.cluster_n, request.cluster_k};
  if (kernel.swapped) std::swap(config.cluster->m, config.cluster->n);
  config.stages = plan.launch.stages;
  // For floats, it also tells a kernel that splits from one that does not.
  if (kernel.repack || kernel.block.loads_by_threads() || kernel.transposes_floats() ||
      kernel.instructions.splits_or_stands_in())
    config.repack = kernel.repack;
  // To a convolution, false would also forbid the copies that this plan's windows are read from.
  if (!kernel.repack && (kernel.rows.run > 0 || kernel.columns.run > 0)) config.repack = asked.repack;
  return config;
}

}  // namespace kukri::plan
