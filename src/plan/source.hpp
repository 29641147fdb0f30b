// The text of the kernels that a plan runs: a few lines that name device templates.
#pragma once

#include <vector>

#include "jit/source.hpp"
#include "plan/planner.hpp"

namespace kukri::plan {

/// The factors' types: "bf16", "e4m3_e5m2" or "fp16_int4".
std::string types_name(const Problem& problem);

/// Such as "kukri_gemm_bf16_128x256x64_cooperative_kk". The letters are the operands' contiguous axes.
std::string kernel_name(const Problem& problem, const Kernel& kernel);

jit::Source product_source(const Problem& problem, const Kernel& kernel);
jit::Source repack_source(const Problem& problem, const Kernel& kernel);
jit::Source finish_source(const Problem& problem, const Step& reduction);

/// The kernel that uploads a table, and but for a list the one that sets up the groups.
std::vector<jit::Source> group_sources(const Problem& problem);

/// The type's name in device code.
std::string_view device_type(DType type);

/// A small kernel that passes its one parameter, a `launch`, to a `function` of the header.
jit::Source helper_source(const std::string& name, std::string_view header, std::string_view launch,
                          const std::string& function, int blocks_per_sm = 4);

/// All that a call launches.
std::vector<jit::Source> sources_of(const Problem& problem, const Plan& plan);

}  // namespace kukri::plan
