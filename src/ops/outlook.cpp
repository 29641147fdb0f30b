#include "ops/outlook.hpp"

#include "ops/overlap.hpp"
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
  problem = describe(call, spec);
}

int64_t workspace_bytes(const Gemm& call) {
  const ops::Call flat = ops::flatten(call);
  const device::Spec& spec = ops::place(flat, call.options.device).device.spec();
  const plan::Problem problem = ops::describe(flat, spec);
  return ops::lay_out_workspace(problem, ops::plan_for(problem, spec, call.options.config)).bytes;
}

}  // namespace kukri
