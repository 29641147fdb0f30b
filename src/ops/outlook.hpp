// A call as the functions that only plan see it.
#pragma once

#include "ops/programs.hpp"

namespace kukri::ops {

struct Outlook {
  Call call;  ///< Or its first panel.
  int panels = 1;
  plan::Problem problem;
  device::Device* device = nullptr;  ///< Null if the plan is for a GPU that is not here.
  device::Spec spec;

  explicit Outlook(const Gemm& gemm);

  jit::Target target() const { return device != nullptr ? device->target() : jit::Target{.arch = spec.arch}; }
};

}  // namespace kukri::ops
