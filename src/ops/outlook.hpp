// A call as the functions that only plan see it.
#pragma once

#include "ops/programs.hpp"

namespace kukri::ops {

struct Outlook {
  Call call;
  plan::Problem problem;
  device::Device* device;  ///< Null with no GPU, when the plan is for an H100.
  device::Spec spec;

  explicit Outlook(const Gemm& gemm);

  jit::Target target() const { return device != nullptr ? device->target() : jit::Target{}; }
};

}  // namespace kukri::ops
