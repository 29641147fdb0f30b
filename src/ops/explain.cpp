#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "kukri/planning.hpp"
#include "ops/outlook.hpp"
#include "plan/convolution.hpp"
#include "plan/cost.hpp"
#include "plan/groups.hpp"
#include "plan/source.hpp"

namespace kukri {
namespace {

using fmt::format;

constexpr size_t runners_up_shown = 5;

std::string microseconds(double seconds) { return format("{:.1f} µs", seconds * 1e6); }

std::string loading_text(const plan::Kernel& kernel, const plan::Side& side) {
  if (side.run > 0) {
    return side.shape.loading == Loading::tma
               ? "windows by TMA"
               : format("windows gathered {} bytes at a time", side.run * side.shape.format.element_bytes);
  }
  if (side.gathered)
    return side.gathers_chunks ? "rows gathered by cp.async" : "rows gathered element by element";
  if (side.packed)
    return kernel.multistage() ? "unpacked into shared memory" : "packed blocks, unpacked in registers";
  const bool by_chunks = kernel.multistage() && side.shape.loading == Loading::tma;
  constexpr std::array ways{"TMA", "cp.async, then shifted into place", "element by element"};
  return format("{}{}, {}-major",
                side.planes > 1 ? "split into three bf16, then "
                : side.repacked ? "repacked, then "
                                : "",
                by_chunks ? "16 bytes at a time" : ways.at(static_cast<size_t>(side.shape.loading)),
                side.shape.format.k_major ? "K"
                : side.first_array == 0   ? "M"
                                          : "N");
}

std::string plan_text(const plan::Problem& problem, const device::Spec& device, const plan::Plan& plan) {
  const plan::Kernel& kernel = plan.kernel;
  const ScheduleRequest& request = plan.launch.request;
  std::string text;
  if (const auto& thin = kernel.thin) {
    text += format("block      {} threads read straight from memory, {} of them along K{}\n",
                   kernel.threads(), thin->k_lanes(), kernel.swapped ? "; it computes the transpose" : "");
  } else if (!kernel.by_warps()) {
    const auto& [a, b] =
        kernel.swapped ? std::tie(kernel.columns, kernel.rows) : std::tie(kernel.rows, kernel.columns);
    text += format("loads      A: {}; B: {}\n", loading_text(kernel, a), loading_text(kernel, b));
    text += format("block      {} threads, {} sums in each consumer, {} bytes of shared memory{}\n",
                   kernel.threads(), kernel.block.thread_sums(), kernel.shared_bytes(plan.launch.stages),
                   kernel.swapped ? "; it computes the transpose" : "");
  }
  const int64_t tiles = plan.launch.cluster_tiles();
  text +=
      format("work       {} tiles of {} steps for {} {}: {:.2f} waves", tiles, request.steps, request.workers,
             kernel.by_warps()                ? "warps"
             : plan.launch.cluster_size() > 1 ? "clusters"
                                              : "blocks",
             double(tiles) / request.workers);
  if (request.shared_tiles > 0)
    text += format(", with {} tiles cut into {} units", request.shared_tiles, plan.launch.units());
  const plan::Cost cost = plan::Estimator(problem, device)(kernel, plan.launch);
  text += format("\nestimate   {}, {:.0f} TFLOP/s\n", microseconds(cost.total),
                 problem.flops() / cost.total * 1e-12);
  text +=
      format("  because  side by side: busiest SM {},  L2 {}, memory {}; then overheads {}, repacking {}\n",
             microseconds(cost.busiest_sm), microseconds(cost.l2), microseconds(cost.memory),
             microseconds(cost.overhead), microseconds(cost.repack));
  return text;
}

std::string choices_text(const std::vector<Candidate>& candidates) {
  std::map<Consumers, std::set<std::pair<int, int>>> tiles;
  for (const Candidate& candidate : candidates) {
    const Config& config = candidate.config;
    if (config.consumers && config.tile) tiles[*config.consumers].emplace(config.tile->m, config.tile->n);
  }
  std::string text = "choices\n";
  for (const auto& [consumers, extents] : tiles) {
    text += format("  {:<12}", name_of(consumers));
    for (const auto& [m, n] : extents) text += format(" {}x{}", m, n);
    text += '\n';
  }
  return text +
         "  schedules    data_parallel split_k stream_k\n"
         "  types        fp16, bf16, fp32, fp64, complex64, complex128, e4m3, e5m2, int8 or uint8 in, any "
         "type out\n";
}

}  // namespace

Explanation explain(const Gemm& call) {
  const ops::Outlook outlook(call);
  const plan::Problem& problem = outlook.problem;
  const Config& asked = call.options.config;
  const ops::ChosenPlan chosen = ops::plan_for(problem, outlook.spec, asked);
  const plan::Limit limit = plan::limit_of(problem, outlook.spec);
  Explanation result{.device = outlook.spec.name,
                     .tuned = chosen.tuned,
                     .limit_seconds = std::max(limit.arithmetic, limit.memory),
                     .workspace_bytes = ops::lay_out_workspace(problem, chosen).bytes};
  const auto add = [&](const plan::Plan& plan) {
    const Config config = plan::config_of(plan, asked);
    if (std::ranges::find(result.candidates, config, &Candidate::config) != result.candidates.end()) return;
    result.candidates.push_back({config, plan::kernel_name(problem, plan.kernel), plan.launch.seconds});
  };
  add(chosen);
  for (const plan::Plan& plan : plan::rank(problem, outlook.spec, asked)) add(plan);

  std::string& text = result.text;
  text = format("product    {}x{}x{} in {}{}\n", problem.m, problem.n, problem.k, plan::types_name(problem),
                problem.grouping         ? ", in " + plan::grouping_text(problem.grouping)
                : problem.batch_rank > 0 ? format(", {} times", problem.batches())
                                         : "");
  if (outlook.panels > 1)
    text += format("  as       the first of {} panels, which run in turn\n", outlook.panels);
  if (problem.convolution) text += format("  for      {}\n", plan::convolution_text(problem));
  text += format("device     {}, {} SMs{}\n", outlook.spec.name, outlook.spec.sms,
                 outlook.device == nullptr ? " (assumed: there is no GPU here)" : "");
  if (problem.empty()) {
    text += "plan       nothing to multiply\n";
    return result;
  }
  text += format("plan       {}{}\nkernel     {}\n", to_string(result.candidates[0].config),
                 chosen.tuned ? " (tuned)" : "", result.candidates[0].kernel);
  text += plan_text(problem, outlook.spec, chosen);
  text += format("limit      {}, set by {}\n", microseconds(result.limit_seconds),
                 limit.arithmetic > limit.memory ? "arithmetic" : "memory");
  text += format("workspace  {} bytes\nrunners-up\n", result.workspace_bytes);
  for (size_t i = 1; i < std::min(result.candidates.size(), runners_up_shown + 1); ++i) {
    const Candidate& other = result.candidates[i];
    const bool passed_over = !chosen.tuned && other.seconds < chosen.launch.seconds;
    text += format("  {:>10}  {}{}\n", microseconds(other.seconds), to_string(other.config),
                   passed_over ? " (would be one more kernel for this B)" : "");
  }
  text += choices_text(result.candidates);
  return result;
}

}  // namespace kukri
