// The kernels that run before a grouped product, ready to launch, and the tables that they leave for it.
#pragma once

#include <span>

#include "device/device.hpp"
#include "kukri/kernel/grouped/launch.hpp"
#include "ops/call.hpp"
#include "plan/planner.hpp"

namespace kukri::ops {

class GroupSetup {
 public:
  /// The tables lie in the workspace from `offset` on.
  GroupSetup(device::Device& device, const plan::Problem& problem, const plan::Plan& plan, int64_t offset,
             bool dependent);

  static int64_t workspace_bytes(const plan::Problem& problem, const plan::Kernel& kernel);

  /// Launches them, and returns the product's parameter. If scales are gathered, `call` gets the copy's
  /// address.
  GroupLaunch run(Call& call, void* workspace, void* stream) const;

 private:
  /// Where each table starts. Uploads come first.
  struct Tables {
    int64_t ends = 0, tiles = 0, sources = 0, scales = 0, bytes = 0;

    Tables(const plan::Problem& problem, const plan::Kernel& kernel);
  };

  void upload(std::span<const std::byte> bytes, void* to, void* stream) const;
  GroupLaunch upload_list(const Call& call, char* memory, void* stream) const;
  void launch(size_t kernel, int64_t blocks, void* arguments, void* stream) const;

  device::Device& device_;
  std::vector<const device::Kernel*> kernels_;
  plan::KernelChoice choice_;
  Tables tables_;
  int64_t offset_;
  bool dependent_;
  GroupSetupLaunch setup_{};
  GroupLaunch product_{};
};

}  // namespace kukri::ops
