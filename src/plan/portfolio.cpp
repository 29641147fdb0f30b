#include "plan/portfolio.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <mutex>

#include "base/parallel.hpp"
#include "plan/cost.hpp"
#include "plan/menu.hpp"

namespace kukri::plan {
namespace {

constexpr size_t portfolio_size = 10;
constexpr size_t most_portfolios = 1024;

/// Some are odd, since M can be a pitch.
constexpr std::array ladder{3,    7,    16,   31,   48,   64,   127,  192,  256,  383,
                            512,  640,  768,  1024, 1280, 1535, 1792, 2048, 2304, 2688,
                            3072, 3583, 4096, 4864, 5632, 6399, 7296, 8192};

/// The logarithm of the least time at each rung.
using Times = std::array<double, ladder.size()>;
constexpr double missing = 10;  // Worse than any plan.

/// Equal for two kernels of one portfolio if their sources are.
using Identity = std::string;

Identity identity_of(const Kernel& kernel) {
  Identity identity;
  const auto put = [&](auto... values) { ((identity += static_cast<char>(values)), ...); };
  put(kernel.consumers, kernel.tile.m / 8, kernel.tile.n / 8, kernel.tile.k / 4, kernel.swapped,
      kernel.instructions.atom, kernel.instructions.splits);
  for (const OperandShape* shape : {&kernel.block.a, &kernel.block.b})
    put(shape->loading, shape->format.k_major);
  put(kernel.rows.whole_chunks, kernel.columns.whole_chunks);
  if (kernel.thin) put(kernel.thin->columns, kernel.thin->k_major);
  for (const PlacedNode& node : kernel.nodes) put(node.type);
  return identity;
}

/// The few kernels that together serve the ladder best. Each pick is the one that gains most.
std::vector<Identity> build_portfolio(const Problem& any, const device::Spec& device, const Config& config) {
  // The first call of a process waits for this.
  std::array<std::vector<std::pair<Identity, double>>, ladder.size()> rungs;
  base::parallel_for(ladder.size(), [&](size_t rung) {
    const Problem problem = with_rows(any, ladder[rung]);
    const Estimator estimate(problem, device);
    for (const Kernel& kernel : menu(problem, device, config)) {
      double seconds = std::exp(missing);
      each_launch(problem, device, config, kernel,
                  [&](const Launch& launch) { seconds = std::min(seconds, estimate(kernel, launch).total); });
      rungs[rung].emplace_back(identity_of(kernel), std::log(seconds));
    }
  });
  Times best;
  best.fill(missing);
  std::map<Identity, Times> times;
  for (size_t rung = 0; rung < ladder.size(); ++rung) {
    for (const auto& [identity, time] : rungs[rung]) {
      double& least = times.try_emplace(identity, best).first->second[rung];
      least = std::min(least, time);
    }
  }
  const auto gain = [&](const auto& candidate) {
    double sum = 0;
    for (size_t rung = 0; rung < ladder.size(); ++rung)
      sum += std::max(0.0, best[rung] - candidate.second[rung]);
    return sum;
  };
  std::vector<Identity> portfolio;
  // Early picks are all-rounders that later ones outdo, so each gets a second look.
  for (size_t round = 0; round < 2 * portfolio_size; ++round) {
    if (round >= portfolio_size && !portfolio.empty()) portfolio.erase(portfolio.begin());
    best.fill(missing);
    for (const Identity& taken : portfolio)
      std::ranges::transform(best, times[taken], best.begin(), lesser<double>);
    const auto pick = std::ranges::max_element(times, {}, gain);
    if (gain(*pick) > 0) portfolio.push_back(pick->first);
  }
  return portfolio;
}

std::vector<Identity> portfolio_for(Problem problem, const device::Spec& device, const Config& config) {
  problem = with_rows(problem, portfolio_rows);
  const std::string key =
      fmt::format("{} {} {} {}", device.name, device.sms, to_string(config), problem.key());
  static std::mutex mutex;
  static std::map<std::string, std::vector<Identity>> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() >= most_portfolios) known.clear();
  return known[key] = build_portfolio(problem, device, config);
}

}  // namespace

Problem with_rows(Problem problem, int64_t m) {
  if (problem.convolution) return problem;  // Its rows follow from its geometry.
  for (int i = 0; i < std::ssize(problem.arrays); ++i) {
    Strided& array = problem.arrays[i];
    if (problem.belongs_to_b(i)) continue;
    if (array.row_stride == 1 && array.column_stride == problem.m) array.column_stride = m;
    if (m == 1) array.row_stride = 0;
  }
  problem.m = m;
  return problem;
}

void keep_to_portfolio(std::vector<Kernel>& kernels, const Problem& problem, const device::Spec& device,
                       const Config& config) {
  // One row has no pitch, so may be loaded in ways that no other M is. It gets a kernel of its own.
  if (problem.convolution ||
      (problem.grouping ? problem.grouping.form != Grouping::Form::rows : problem.batch_rank > 0) ||
      problem.m == 1 || problem.m > portfolio_rows || kernels.size() <= portfolio_size)
    return;
  const std::vector<Identity> portfolio = portfolio_for(problem, device, config);
  const auto outside = [&](const Kernel& kernel) {
    return std::ranges::find(portfolio, identity_of(kernel)) == portfolio.end();
  };
  if (!std::ranges::all_of(kernels, outside)) std::erase_if(kernels, outside);
}

}  // namespace kukri::plan
