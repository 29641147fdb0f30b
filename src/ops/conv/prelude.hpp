// The kernels that run before a convolution's product, ready to launch: they copy its factors, and make the
// partial sums of a direct weight gradient. Others copy back the results that it writes in the workspace.
#pragma once

#include <vector>

#include "device/device.hpp"
#include "ops/call.hpp"

namespace kukri::ops {

class Prelude {
 public:
  /// They lie in the workspace from `offset` on.
  Prelude(device::Device& device, const plan::Problem& problem, int64_t offset, bool dependent);

  static int64_t workspace_bytes(const plan::Problem& problem);

  /// Launches them, and returns the call with their results' addresses in place of its factors'.
  Call run(Call call, void* workspace, void* stream) const;

  /// After the product. `prepared` is what `run` made of `call`.
  void copy_results(const Call& prepared, const Call& call, void* stream) const;

 private:
  void copy(size_t nth, const void* from, void* to, void* stream) const;
  void launch(size_t kernel, device::Launch launch, void* arguments, void* stream) const;

  device::Device& device_;
  std::shared_ptr<const plan::Convolution> convolution_;
  std::vector<const device::Kernel*> kernels_;
  int64_t offset_;
  bool dependent_;
};

}  // namespace kukri::ops
