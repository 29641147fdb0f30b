// Each thread's recent plain products. One that differs from them only in its addresses is neither flattened
// nor looked up again, which halves the library's share of a call.
#pragma once

#include <memory>

#include "ops/program.hpp"

namespace kukri::ops {

/// A call, and what it has come to on the device that it last ran on.
struct PlannedCall {
  Call call;
  const device::Device* device = nullptr;
  std::shared_ptr<const Program> program;
  uint64_t tuning_epoch = 0;
  Config config;
  double alpha = 1;
};

/// The thread's earlier call like this one, with this one's addresses. Failing that, a new one.
std::unique_ptr<PlannedCall> recall(const Gemm& gemm);

/// Keeps a plain call for `recall`. Until then the caller owns it, so a callback may make calls of its own.
void remember(const Gemm& gemm, std::unique_ptr<PlannedCall> planned);

}  // namespace kukri::ops
