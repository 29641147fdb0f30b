#include "ops/outlook.hpp"

#include "ops/overlap.hpp"
#include "ops/panels.hpp"
#include "ops/placement.hpp"

namespace kukri {
namespace {

/// The GPU whose name has `model`, such as "H100", as a word.
std::optional<device::Spec> find_model(const std::string& model) {
  for (const int arch : device::generations) {
    device::Spec spec = device::typical_gpu(arch);
    if ((spec.name + ' ').find(' ' + model + ' ') != std::string::npos) return spec;
  }
  return std::nullopt;
}

}  // namespace

ops::Outlook::Outlook(const Gemm& gemm) : call(flatten(gemm)) {
  check_overlaps(call);
  if (const auto model = find_model(gemm.options.device)) {
    spec = *model;
  } else {
    const Placement placement = place(call, gemm.options.device);
    device = placement.fallback ? nullptr : &placement.device;
    spec = device != nullptr ? device->spec() : device::h100();
  }
  if (const std::vector<Call> all = panels_of(call, spec, gemm.options.config); !all.empty()) {
    call = all[0];
    panels = static_cast<int>(all.size());
  }
  problem = describe(call, spec);
}

int64_t workspace_bytes(const Gemm& call) {
  const ops::Call flat = ops::flatten(call);
  const device::Spec& spec = ops::place(flat, call.options.device).device.spec();
  std::vector<ops::Call> panels = ops::panels_of(flat, spec, call.options.config);
  if (panels.empty()) panels.push_back(flat);
  int64_t bytes = 0;
  for (const ops::Call& panel : panels) {
    const plan::Problem problem = ops::describe(panel, spec);
    bytes = std::max(
        bytes, ops::lay_out_workspace(problem, ops::plan_for(problem, spec, call.options.config)).bytes);
  }
  return bytes;
}

}  // namespace kukri
