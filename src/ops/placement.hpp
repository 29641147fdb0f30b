// Which device a call runs on, and how host arrays get there and back.
#pragma once

#include <vector>

#include "device/device.hpp"
#include "ops/call.hpp"

namespace kukri::ops {

struct Placement {
  device::Device& device;
  bool on_host;   ///< The arrays are.
  bool fallback;  ///< The emulator, which nobody asked for.
};

/// Where the arrays are, unless `name` says otherwise. Refuses arrays in different places.
Placement place(const Call& call, const std::string& name);

/// Copies of a call's host arrays on a GPU.
class StagedArrays {
 public:
  /// Uploads the inputs, and points the call's views at the copies.
  StagedArrays(device::Device& device, Call& call, void* stream);

  /// Waits for the results, and writes them to the host's outputs.
  void download();

 private:
  struct Copy {
    View host;
    View packed;  ///< The same elements without gaps, in `staging` unless the host's have none.
    std::vector<char> staging;
    device::Buffer buffer;
    bool written;
  };

  device::Device& device_;
  void* stream_;
  std::vector<Copy> copies_;
};

}  // namespace kukri::ops
