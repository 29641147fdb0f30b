// Times work on a GPU, free of launch overhead and of drift in its clocks.
#pragma once

#include <span>
#include <vector>

#include "device/device.hpp"

namespace kukri::device::cuda {

/// Device::time, in the current context.
std::vector<double> time_in_graphs(std::span<const Work> candidates);

}  // namespace kukri::device::cuda
