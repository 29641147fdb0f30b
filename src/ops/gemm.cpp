// A call from start to end: check, place, plan, launch.
#include "kukri/gemm.hpp"

#include <atomic>

#include "base/refuse.hpp"
#include "base/trace.hpp"
#include "ops/grouped/checks.hpp"
#include "ops/overlap.hpp"
#include "ops/panels.hpp"
#include "ops/placement.hpp"
#include "ops/programs.hpp"
#include "ops/recent.hpp"

namespace kukri {
namespace {

using base::refuse;

/// About a minute of the emulator's time. An output element costs it as much as 64 multiplications.
constexpr double most_fallback_work = 6e10;

void allow_fallback(const plan::Problem& problem) {
  const auto padded = [](int64_t extent) { return double(round_up(extent, 16)); };
  const bool listed = problem.grouping.form == plan::Grouping::Form::list;
  const int64_t matrices = listed ? problem.grouping.count : problem.matrices();
  const int64_t depth = problem.grouping.form == plan::Grouping::Form::depth
                            ? problem.k / std::max<int64_t>(matrices, 1)
                            : problem.k;
  if (padded(problem.m) * padded(problem.n) * (padded(depth) + 64) * double(matrices * problem.b_count) >
      most_fallback_work) {
    refuse(
        "there is no GPU, and a {}×{}×{} product would take the emulator minutes. To wait for it, set device "
        "to 'emulator'.",
        problem.m * matrices, problem.n, depth);
  }
  static std::atomic_flag warned;
  if (!warned.test_and_set())
    base::warn(
        "there is no GPU, so products run on the emulator, slowly. Set device to 'emulator' to choose it.");
}

/// The caller's memory if there is any, and else the device's, which `own` then holds.
void* find_workspace(device::Device& device, int64_t bytes, const Workspace& given, void* stream,
                     device::Buffer& own) {
  if (bytes == 0) return nullptr;
  if (given.data == nullptr && !given.allocate) {
    own = device.scratch(bytes, stream);
    return own.data();
  }
  if (given.data != nullptr && given.bytes < bytes)
    refuse("workspace has {} bytes, and this call needs {}. Ask workspace_bytes first.", given.bytes, bytes);
  void* const workspace = given.data != nullptr ? given.data : given.allocate(bytes);
  if (workspace == nullptr || reinterpret_cast<uintptr_t>(workspace) % 16 != 0)
    refuse("workspace starts at {}, and must be aligned to 16 bytes.", workspace);
  if (!device.emulated() && !device::ordinal_of(workspace))
    refuse("workspace is in host memory, and must be on the GPU.");
  return workspace;
}

void run_panels(device::Device& device, const std::vector<ops::Call>& panels, const Options& options,
                const Workspace& given) {
  std::vector<std::shared_ptr<const ops::Program>> programs;
  int64_t bytes = 0;
  for (const ops::Call& panel : panels) {
    programs.push_back(ops::program_for(device, ops::describe(panel, device.spec()), options.config));
    bytes = std::max(bytes, programs.back()->workspace_bytes());
  }
  device::Buffer own;
  void* const workspace = find_workspace(device, bytes, given, options.stream, own);
  for (size_t i = 0; i < panels.size(); ++i) programs[i]->run(panels[i], workspace, options.stream);
}

void run(device::Device& device, ops::PlannedCall& planned, const Options& options, const Workspace& given) {
  if (const uint64_t epoch = ops::tuning_epoch();
      planned.device != &device || planned.tuning_epoch != epoch) {
    const std::vector<ops::Call> panels = ops::panels_of(planned.call, device.spec(), options.config);
    if (!panels.empty()) return run_panels(device, panels, options, given);
    planned.program = ops::program_for(device, ops::describe(planned.call, device.spec()), options.config);
    planned.device = &device;
    planned.tuning_epoch = epoch;
  }
  device::Buffer own;
  void* const workspace =
      find_workspace(device, planned.program->workspace_bytes(), given, options.stream, own);
  planned.program->run(planned.call, workspace, options.stream);
}

void place_and_run(ops::PlannedCall& planned, const Options& options) {
  const ops::Call& call = planned.call;
  const ops::Placement placement = ops::place(call, options.device);
  if (placement.fallback) allow_fallback(ops::describe(call));
  if (call.grouping.offsets_array >= 0) ops::check_group_status(placement.device, options.stream);
  if (!placement.on_host || placement.device.emulated())
    return run(placement.device, planned, options, options.workspace);
  ops::PlannedCall on_gpu{.call = call};
  ops::StagedArrays staged(placement.device, on_gpu.call, options.stream);
  run(placement.device, on_gpu, options, {});
  staged.download();
}

}  // namespace

void ops::launch(Call call, const Options& options) {
  PlannedCall planned{.call = std::move(call)};
  place_and_run(planned, options);
}

void gemm(const Gemm& gemm) {
  const base::ProfilerRange range("gemm");
  std::unique_ptr<ops::PlannedCall> planned = ops::recall(gemm);
  const ops::Call& call = planned->call;
  for (const ops::Argument& argument : call.arguments) {
    if (argument.view.data == nullptr && ops::has_elements(argument.view)) {
      refuse("{} has shape {} but a null pointer.", argument.label(), to_string(argument.view.shape));
    }
  }
  ops::check_overlaps(call);
  if (call.grouping) ops::check_host_indices(call);
  place_and_run(*planned, gemm.options);
  ops::remember(gemm, std::move(planned));
}

void set_warning_handler(std::function<void(const std::string&)> handler) {
  base::set_warning_handler(std::move(handler));
}

}  // namespace kukri
