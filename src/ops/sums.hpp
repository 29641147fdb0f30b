// What an epilogue starts from: alpha·(scaled A·B) + beta·C, as a call's first steps.
#pragma once

#include <array>

#include "ops/call_builder.hpp"

namespace kukri::ops {

/// Gives each B's step, in `domain`. The factors must have been added. The mainloop applies the scales that
/// change along K, and the alpha of floats.
std::array<int, 2> add_sums(const Gemm& gemm, plan::Domain domain, CallBuilder& builder);

}  // namespace kukri::ops
