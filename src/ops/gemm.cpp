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

void run(device::Device& device, const ops::Call& call, const Options& options, bool staged) {
  const std::vector<ops::Call> panels = ops::panels_of(call, device.spec(), options.config);
  const std::span calls = panels.empty() ? std::span(&call, 1) : std::span(panels);
  std::vector<std::shared_ptr<const ops::Program>> programs;
  int64_t bytes = 0;
  for (const ops::Call& each : calls) {
    programs.push_back(ops::program_for(device, ops::describe(each, device.spec()), options.config));
    bytes = std::max(bytes, programs.back()->workspace_bytes());
  }
  const Workspace& given = options.workspace;
  device::Buffer own;
  void* workspace = nullptr;
  if (bytes > 0 && !staged && (given.data != nullptr || given.allocate)) {
    if (given.data != nullptr && given.bytes < bytes) {
      refuse("workspace has {} bytes, and this call needs {}. Ask workspace_bytes first.", given.bytes,
             bytes);
    }
    workspace = given.data != nullptr ? given.data : given.allocate(bytes);
    if (workspace == nullptr || reinterpret_cast<uintptr_t>(workspace) % 16 != 0) {
      refuse("workspace starts at {}, and must be aligned to 16 bytes.", workspace);
    }
    if (!device.emulated() && !device::ordinal_of(workspace))
      refuse("workspace is in host memory, and must be on the GPU.");
  } else if (bytes > 0) {
    own = device.scratch(bytes, options.stream);
    workspace = own.data();
  }
  for (size_t i = 0; i < calls.size(); ++i) programs[i]->run(calls[i], workspace, options.stream);
}

}  // namespace

void ops::launch(Call call, const Options& options) {
  const Placement placement = place(call, options.device);
  if (placement.fallback) allow_fallback(describe(call));
  if (call.grouping.offsets_array >= 0) check_group_status(placement.device, options.stream);
  if (!placement.on_host || placement.device.emulated()) return run(placement.device, call, options, false);
  StagedArrays staged(placement.device, call, options.stream);
  run(placement.device, call, options, true);
  staged.download();
}

void gemm(const Gemm& gemm) {
  const base::ProfilerRange range("gemm");
  ops::Call call = ops::flatten(gemm);
  for (const ops::Argument& argument : call.arguments) {
    if (argument.view.data == nullptr && ops::has_elements(argument.view)) {
      refuse("{} has shape {} but a null pointer.", argument.label(), to_string(argument.view.shape));
    }
  }
  ops::check_overlaps(call);
  if (call.grouping) ops::check_host_indices(call);
  ops::launch(std::move(call), gemm.options);
}

void set_warning_handler(std::function<void(const std::string&)> handler) {
  base::set_warning_handler(std::move(handler));
}

}  // namespace kukri
