#include "plan/planner.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>

#include "base/refuse.hpp"
#include "plan/cost.hpp"
#include "plan/menu.hpp"

namespace kukri::plan {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();

/// With nothing to multiply there is no pipeline to configure, and single warps run the epilogue.
Config effective(const Problem& problem, const Config& config) {
  return problem.k == 0 || problem.empty() ? Config{.consumers = Consumers::warp, .max_sms = config.max_sms}
                                           : config;
}

/// Calls `take` with every launch of these kernels, timed. Returns why the likeliest kernel had none.
template <class Take>
std::string each_plan(const Problem& problem, const device::Spec& device, const Config& config,
                      const std::vector<Kernel>& kernels, Take take) {
  std::string reason;
  for (const Kernel& kernel : kernels) {
    const std::string fault = each_launch(problem, device, config, kernel, [&](Launch launch) {
      launch.seconds = estimate(problem, device, kernel, launch).total;
      take(kernel, launch);
    });
    if (reason.empty()) reason = fault;
  }
  return reason;
}

/// The few kernels that together serve every M best. They are taken greedily: each time, the one that gains
/// most over a ladder of M.
std::vector<KernelChoice> build_portfolio(Problem problem, const device::Spec& device, const Config& config) {
  constexpr std::array ladder{8,   16,   32,   48,   64,   128,  192,  256,  384,  512,
                              768, 1024, 1280, 1536, 2048, 2560, 3072, 4096, 6144, 8192};
  using Times = std::array<double, ladder.size()>;
  constexpr double missing = 10;  // As a logarithm of seconds: worse than any plan.
  Times best;
  best.fill(missing);
  std::vector<KernelChoice> choices;
  std::vector<Times> times;
  for (size_t rung = 0; rung < ladder.size(); ++rung) {
    problem.m = ladder[rung];
    for (const Kernel& kernel : menu(problem, config)) {
      double seconds = never;
      each_launch(problem, device, config, kernel, [&](const Launch& launch) {
        seconds = std::min(seconds, estimate(problem, device, kernel, launch).total);
      });
      const size_t at =
          std::ranges::find(choices, static_cast<const KernelChoice&>(kernel)) - choices.begin();
      if (at == choices.size()) {
        choices.push_back(kernel);
        times.push_back(best);
      }
      times[at][rung] = std::min(std::log(seconds), missing);
    }
  }
  const auto gain = [&](const Times& candidate) {
    double sum = 0;
    for (size_t rung = 0; rung < ladder.size(); ++rung) sum += std::max(0.0, best[rung] - candidate[rung]);
    return sum;
  };
  std::vector<size_t> taken;
  const auto recount = [&] {
    best.fill(missing);
    for (const size_t i : taken) std::ranges::transform(best, times[i], best.begin(), lesser<double>);
  };
  // Early picks are all-rounders that later ones outdo, so each gets a second look.
  for (size_t round = 0; round < 2 * portfolio_size; ++round) {
    if (round >= portfolio_size && !taken.empty()) taken.erase(taken.begin());
    recount();
    const auto pick = std::ranges::max_element(times, {}, gain);
    if (gain(*pick) > 0 && taken.size() < portfolio_size) taken.push_back(pick - times.begin());
  }
  std::vector<KernelChoice> portfolio(taken.size());
  std::ranges::transform(taken, portfolio.begin(), [&](size_t i) { return choices[i]; });
  return portfolio;
}

std::vector<KernelChoice> portfolio_for(Problem problem, const device::Spec& device, const Config& config) {
  // One row has no stride of its own. Give it that of packed rows, so that it shares their portfolio.
  if (problem.m == 1) {
    problem.arrays[0].row_stride = problem.k;
    for (const Step& step : problem.steps) {
      if (step.kind == Action::Kind::store) problem.arrays[step.index].row_stride = problem.n;
      if (step.kind == Action::Kind::reduce && !step.along_rows) problem.arrays[step.index].row_stride = 1;
    }
  }
  problem.m = 0;
  const std::string key =
      fmt::format("{} {} {} {}", device.name, device.sms, to_string(config), problem.key());
  static std::mutex mutex;
  static std::map<std::string, std::vector<KernelChoice>> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() >= 1024) known.clear();
  return known[key] = build_portfolio(problem, device, config);
}

}  // namespace

Plan choose(const Problem& problem, const device::Spec& device, const Config& asked) {
  check_config(asked, device);
  const Config config = effective(problem, asked);
  std::vector<Kernel> kernels = menu(problem, config);
  if (problem.empty()) return {kernels.front(), {}};
  if (problem.batch_rank == 0 && problem.m <= portfolio_rows && kernels.size() > portfolio_size) {
    const std::vector<KernelChoice> portfolio = portfolio_for(problem, device, config);
    const auto outside = [&](const KernelChoice& kernel) {
      return std::ranges::find(portfolio, kernel) == portfolio.end();
    };
    if (!std::ranges::all_of(kernels, outside)) std::erase_if(kernels, outside);
  }
  const Kernel* kernel = nullptr;
  Launch launch{.seconds = never};
  const std::string reason =
      each_plan(problem, device, config, kernels, [&](const Kernel& other, const Launch& its) {
        if (its.seconds >= launch.seconds) return;
        kernel = &other;
        launch = its;
      });
  if (kernel == nullptr) base::refuse("{}", reason);
  return {*kernel, launch};
}

std::vector<Plan> rank(const Problem& problem, const device::Spec& device, const Config& asked) {
  check_config(asked, device);
  std::vector<Plan> plans;
  if (problem.empty()) return plans;
  const Config config = effective(problem, asked);
  each_plan(problem, device, config, menu(problem, config),
            [&](const Kernel& kernel, const Launch& launch) { plans.push_back({kernel, launch}); });
  std::ranges::stable_sort(plans, {}, [](const Plan& plan) { return plan.launch.seconds; });
  return plans;
}

Config config_of(const Plan& plan, const Config& asked) {
  const Kernel& kernel = plan.kernel;
  const ScheduleRequest& request = plan.launch.request;
  Config config{.tile = kernel.tile,
                .consumers = kernel.consumers,
                .max_sms = asked.max_sms,
                .batch_invariant = asked.batch_invariant};
  if (kernel.by_warps()) return config;
  config.cluster = {request.cluster_m, request.cluster_n, request.cluster_k};
  if (kernel.swapped) {
    std::swap(config.tile->m, config.tile->n);
    std::swap(config.cluster->m, config.cluster->n);
  }
  config.stages = plan.launch.stages;
  config.schedule = plan.launch.schedule;
  if (plan.launch.schedule != Schedule::data_parallel) config.split_k = plan.launch.split_k;
  if (kernel.repack || kernel.block.loads_by_threads()) config.repack = kernel.repack;
  return config;
}

}  // namespace kukri::plan
