// A GPU, through the CUDA driver.
#pragma once

#include <memory>

#include "device/device.hpp"

namespace kukri::device {

/// The driver must have been initialised.
std::unique_ptr<Device> make_cuda_device(int ordinal);

}  // namespace kukri::device
