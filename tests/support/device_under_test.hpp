// Tests run on the GPU where there is one, and on the emulator elsewhere.
#pragma once

#include <gtest/gtest.h>

#include "device/device.hpp"

#define KUKRI_SKIP_WITHOUT_GPU() \
  if (!::kukri::device::has_gpu()) GTEST_SKIP() << "needs a GPU"

namespace kukri::test {

inline const char* device_name() { return device::has_gpu() ? "cuda" : "emulator"; }

inline device::Device& device_under_test() { return device::open(device_name()); }

}  // namespace kukri::test
