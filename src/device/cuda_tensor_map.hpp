// Tensor maps in the driver's encoding.
#pragma once

#include "device/device.hpp"

namespace kukri::device::cuda {

/// Needs a current context. Throws std::invalid_argument for a map that TMA cannot serve.
arch::TensorMap encode(const TensorMapSpec& map);

}  // namespace kukri::device::cuda
