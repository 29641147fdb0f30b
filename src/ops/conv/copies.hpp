// The copies that a convolution makes of its factors, ready to launch.
#pragma once

#include <vector>

#include "device/device.hpp"
#include "ops/call.hpp"

namespace kukri::ops {

class FactorCopies {
 public:
  /// They lie in the workspace from `offset` on.
  FactorCopies(device::Device& device, const plan::Problem& problem, int64_t offset, bool dependent);

  static int64_t workspace_bytes(const plan::Problem& problem);

  /// Launches them, and returns the call with the copies' addresses in place of its factors'.
  Call run(Call call, void* workspace, void* stream) const;

 private:
  device::Device& device_;
  std::shared_ptr<const plan::Convolution> convolution_;
  std::vector<const device::Kernel*> kernels_;
  int64_t offset_;
  bool dependent_;
};

}  // namespace kukri::ops
