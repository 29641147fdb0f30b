// Where packing's jobs run: on a GPU, on the emulator, or in loops on the host.
#pragma once

#include <vector>

#include "device/device.hpp"
#include "kukri/kernel/packing.hpp"
#include "kukri/view.hpp"
#include "ops/placement.hpp"

namespace kukri::ops {

struct NamedView {
  const char* name;
  View view;
};

/// A view that the host can read.
struct HostView {
  View view;
  std::vector<char> copy;  ///< Its memory, if the array is on a GPU.
};

HostView on_host(const View& view, void* stream);

/// Aligned as a device's is.
device::Buffer host_buffer(int64_t bytes);

class Workplace {
 public:
  /// Where the arrays are. But if they are on the host and `device` names a GPU or the emulator, they are
  /// copied there, and their views are pointed at the copies. Refuses arrays in different places.
  Workplace(const std::vector<NamedView*>& arrays, const std::string& device, void* stream);

  bool on_gpu() const { return device_ != nullptr && !device_->emulated(); }

  device::Buffer allocate(int64_t bytes) const;
  void upload(void* to, const void* host, int64_t bytes) const;

  /// Waits for the job, and returns whether all its items were true.
  bool run(const LargestJob& job, int64_t items) const;
  bool run(const PackJob& job, int64_t items) const;
  bool run(const UnpackJob& job, int64_t items) const;

 private:
  device::Device* device_ = nullptr;

  void* stream_;
  std::optional<StagedArrays> staged_;
};

/// `job` is the name of a job's type.
jit::Source packing_source(std::string_view job);

}  // namespace kukri::ops
