#include "ops/programs.hpp"

#include <atomic>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

#include <fmt/format.h>

#include "base/trace.hpp"
#include "ops/tuning_store.hpp"

namespace kukri::ops {
namespace {

/// Enough for every M of a server's few weights. Past it, planning starts afresh; the kernels stay loaded.
constexpr size_t most_programs = size_t{1} << 15;

struct Programs {
  std::mutex mutex;
  std::unordered_map<std::string, std::shared_ptr<const Program>> by_key;
  std::atomic<uint64_t> epoch = 0;
};

Programs& programs() {
  static Programs all;
  return all;
}

}  // namespace

ChosenPlan plan_for(const plan::Problem& problem, const device::Spec& device, const Config& config) {
  if (const auto stored = is_open(config) ? read_tuning(problem, device) : std::nullopt) {
    try {
      return {plan::choose(problem, device, *stored), true};
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch): one that does not fit only
                                              // costs speed.
    }
  }
  return {plan::choose(problem, device, config)};
}

std::shared_ptr<const Program> program_for(device::Device& device, const plan::Problem& problem,
                                           const Config& config) {
  std::string key = problem.key();
  const auto address = reinterpret_cast<uintptr_t>(&device);
  key.append(reinterpret_cast<const char*>(&address), sizeof(address));
  if (config != Config{}) key += to_string(config);
  Programs& all = programs();
  {
    const std::scoped_lock lock(all.mutex);
    if (const auto found = all.by_key.find(key); found != all.by_key.end()) return found->second;
  }
  const ChosenPlan chosen = plan_for(problem, device.spec(), config);
  base::log(fmt::format("planned m={} n={} k={} batch={} on {}: {}", problem.m, problem.n, problem.k,
                        problem.batches(), device.spec().name, to_string(plan::config_of(chosen, config))));
  // No lock is held during a compile, so other threads' calls go on.
  auto program = std::make_shared<const Program>(device, problem, chosen, config);
  const std::scoped_lock lock(all.mutex);
  if (all.by_key.size() >= most_programs) all.by_key.clear();
  return all.by_key.try_emplace(std::move(key), std::move(program)).first->second;
}

void forget_programs() {
  const std::scoped_lock lock(programs().mutex);
  programs().by_key.clear();
  ++programs().epoch;
}

uint64_t tuning_epoch() { return programs().epoch; }

}  // namespace kukri::ops
