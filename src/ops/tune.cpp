#include <algorithm>
#include <cstring>
#include <mutex>
#include <random>

#include "base/parallel.hpp"
#include "base/refuse.hpp"
#include "base/with_type.hpp"
#include "kukri/planning.hpp"
#include "ops/outlook.hpp"
#include "ops/overlap.hpp"
#include "ops/tuning_store.hpp"
#include "plan/source.hpp"

namespace kukri {
namespace {

/// Calls rotate through copies of their arrays that fill L2 this many times, so that none is served from it.
constexpr int64_t cache_multiple = 4;
constexpr int64_t most_copies = 256;
/// Launches of one kernel differ little, so a few of each leave room for other kernels.
constexpr int most_launches_of_a_kernel = 4;

/// Random values, since a card draws less power, and so runs faster, on constant ones.
device::Buffer random_memory(device::Device& device, int64_t bytes, DType type) {
  std::vector<char> values(size_t{1} << 21);
  base::with_type(type, [&]<class T>(T) {
    std::mt19937 random;  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same values each time.
    std::normal_distribution<float> normal(0, sizeof(T) == 1 ? 32 : 1);
    for (size_t at = 0; at < values.size(); at += sizeof(T)) {
      const T value = convert<T>(normal(random));
      std::memcpy(&values[at], &value, sizeof(T));
    }
  });
  device::Buffer buffer = device.allocate(bytes);
  auto* const data = static_cast<char*>(buffer.data());
  int64_t filled = std::min(bytes, std::ssize(values));
  device.copy(data, values.data(), filled, nullptr);
  for (; filled < bytes; filled *= 2)
    device.copy(data + filled, data, std::min(filled, bytes - filled), nullptr);
  device.synchronize(nullptr);
  return buffer;
}

bool holds_indices(const ops::Call& call, int index) {
  const plan::Decoding& decoding = call.decoding;
  return index == decoding.order_array || index == call.grouping.offsets_array ||
         index == call.grouping.gather_array ||
         (decoding.packed && decoding.packed->sparse() && index >= 1 && index <= call.b_count);
}

/// Points the call's views at memory from `next` on, keeping their alignment. Returns the end.
uintptr_t relocate(ops::Call& call, uintptr_t next) {
  for (ops::Argument& argument : call.arguments) {
    // Positions and indices cannot be random, so the call's own are read.
    if (holds_indices(call, static_cast<int>(&argument - call.arguments.data()))) continue;
    const ops::Span span = ops::span_of(argument.view);
    const uintptr_t data =
        next + round_up(-span.first, 256) + reinterpret_cast<uintptr_t>(argument.view.data) % 256;
    argument.view.data = reinterpret_cast<void*>(data);  // NOLINT(performance-no-int-to-ptr)
    next = round_up(data + span.end, 256);
  }
  return next;
}

/// The planner's own choice, then the likeliest others.
std::vector<plan::Plan> shortlist(const ops::Outlook& outlook, const Config& config, int count) {
  std::vector<plan::Plan> plans{plan::choose(outlook.problem, outlook.spec, config)};
  for (const plan::Plan& other : plan::rank(outlook.problem, outlook.spec, config)) {
    if (std::ssize(plans) == count) break;
    const auto same_kernel = [&](const plan::Plan& plan) {
      return static_cast<const plan::KernelChoice&>(plan.kernel) == other.kernel;
    };
    const auto same = [&](const plan::Plan& plan) {
      return same_kernel(plan) && config_of(plan, config) == config_of(other, config);
    };
    if (std::ranges::count_if(plans, same_kernel) < most_launches_of_a_kernel &&
        std::ranges::none_of(plans, same))
      plans.push_back(other);
  }
  return plans;
}

}  // namespace

Tuning tune(const Gemm& call, const Progress& progress, int count) {
  const ops::Outlook outlook(call);
  const plan::Problem& problem = outlook.problem;
  const Config& config = call.options.config;
  if (count < 1) base::refuse("count = {} must be at least 1.", count);
  if (problem.empty() || problem.k == 0)
    base::refuse("a {}×{}×{} product has nothing to tune.", problem.m, problem.n, problem.k);
  if (outlook.device == nullptr || outlook.device->emulated()) {
    throw std::runtime_error(
        "tuning times kernels on a GPU, and this call has none. explain gives estimates without one.");
  }
  for (int i = 0; i < std::ssize(outlook.call.arguments); ++i) {
    const ops::Argument& argument = outlook.call.arguments[i];
    if (holds_indices(outlook.call, i) && !device::ordinal_of(argument.view.data))
      base::refuse("tuning reads {}, which is not on the GPU. Move it there.", argument.label());
  }
  device::Device& device = *outlook.device;
  const std::vector<plan::Plan> plans = shortlist(outlook, config, count);
  const int total = static_cast<int>(plans.size()) + 1;
  std::vector<std::optional<ops::Program>> programs(plans.size());
  std::mutex mutex;
  int done = 0;
  base::parallel_for(plans.size(), [&](size_t i) {
    programs[i].emplace(device, problem, plans[i], config);
    const std::scoped_lock lock(mutex);
    if (progress) progress(++done, total);
  });

  ops::Call measured = outlook.call;
  const auto copy_bytes = static_cast<int64_t>(relocate(measured, 0));
  std::vector<ops::Call> copies(
      std::min(ceil_div(cache_multiple * outlook.spec.l2_bytes, copy_bytes), most_copies), outlook.call);
  const device::Buffer arrays =
      random_memory(device, copy_bytes * std::ssize(copies), problem.arrays[0].type);
  auto next = reinterpret_cast<uintptr_t>(arrays.data());
  for (ops::Call& copy : copies) next = relocate(copy, next);
  int64_t workspace_bytes = 256;
  for (const auto& program : programs)
    workspace_bytes = std::max(workspace_bytes, program->workspace_bytes());
  const device::Buffer workspace = device.allocate(workspace_bytes);

  size_t turn = 0;
  std::vector<device::Work> work;
  work.reserve(programs.size());
  for (const auto& program : programs) {
    work.emplace_back(
        [&](void* stream) { program->run(copies[turn++ % copies.size()], workspace.data(), stream); });
  }
  const std::vector<double> seconds = device.time(work);
  if (progress) progress(total, total);

  Tuning tuning{.default_seconds = seconds[0]};
  for (size_t i = 0; i < plans.size(); ++i) {
    tuning.candidates.push_back(
        {config_of(plans[i], config), plan::kernel_name(problem, plans[i].kernel), seconds[i]});
  }
  std::ranges::stable_sort(tuning.candidates, {}, &Candidate::seconds);
  // A winner found within a Config's limits says nothing about calls without them.
  if (ops::is_open(config)) ops::write_tuning(problem, outlook.spec, tuning.candidates[0].config);
  return tuning;
}

}  // namespace kukri
