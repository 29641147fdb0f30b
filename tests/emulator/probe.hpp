// Small kernels that all take the same arguments, so that one function runs them on any device.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "device/device.hpp"

namespace kukri::test {

using Words = std::vector<uint32_t>;

/// What a probe's output holds before it runs.
inline constexpr uint32_t untouched = 0xABABABAB;

struct Probe {
  /// The kernel's body. It sees everything in kukri::arch, and: in, out (words of global memory), v (the
  /// values), map, shared (bytes), words (the same, as words), t (its thread index).
  std::string body;
  device::Launch launch{.threads = 32};
  int output_words = 0;
  Words input;
  std::vector<int> values;
  std::optional<device::TensorMapSpec> map;  ///< Its base is set to the input, or the output.
  bool map_is_of_output = false;
};

/// Returns the output. Line n of the body is line n of "probe.cu".
Words run(const std::string& device_name, const Probe& probe);

/// The message of the emulator's KernelFault, or "no fault".
std::string fault_of(const std::string& device_name, const Probe& probe);

/// Compiles a body for a GPU, which need not be there, and returns the log.
std::string assemble(const std::string& body, int arch = 90);

/// 0, 1, 2, ...
Words counting(int count);

/// Holds the emulator and the card to the same answers, bit for bit.
class OnEachDevice : public testing::TestWithParam<std::string> {
 public:
  static std::string short_name(const testing::TestParamInfo<std::string>& device) {
    return device.param == "cuda" ? "gpu" : device.param.substr(device.param.rfind(':') + 1);
  }

 protected:
  void SetUp() override;
  static Words run(const Probe& probe) { return test::run(GetParam(), probe); }
};

#define KUKRI_ON_EACH_DEVICE(Suite)                                                                         \
  using Suite = ::kukri::test::OnEachDevice;                                                                \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values("emulator", "emulator:early:reversed:checked", "cuda"), \
                           Suite::short_name)

}  // namespace kukri::test
