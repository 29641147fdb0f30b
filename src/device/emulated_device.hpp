// The emulator as a Device. Its memory is the host's, and a launch returns when the kernel has ended.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.hpp"

namespace kukri::device {

/// `name` is "emulator", then any of these words, each after a colon: sm70 to sm90; a number of SMs; late or
/// early; forward, reversed or shuffled; checked; banks. KUKRI_EMULATOR may hold words too, which the name's
/// override.
std::unique_ptr<Device> make_emulated_device(std::string_view name);

struct BankConflicts {
  std::string line;  ///< "file:line", then the lines that it was inlined into.
  int64_t requests = 0;
  int64_t conflicts = 0;  ///< Passes beyond the fewest that the requests could take.
};

/// What a checked device's launches have counted since the last call, the worst line first.
std::vector<BankConflicts> take_bank_conflicts(Device& device);

}  // namespace kukri::device
