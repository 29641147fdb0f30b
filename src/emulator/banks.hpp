// Counts one warp's bank conflicts. Lanes run one at a time here, so their accesses are collected until the
// warp next converges; then the lanes' n-th accesses from one place in the code make one request.
#pragma once

#include <array>
#include <unordered_map>
#include <vector>

#include "emulator/launch.hpp"

namespace kukri::emulator {

class BankLog {
 public:
  void record(Site site, int lane, int offset, int bytes);

  /// Adds what was recorded to `traffic`, and forgets it.
  void flush(BankTrafficBySite& traffic);

 private:
  struct Instruction {
    int width = 0;
    size_t requests = 0;
    std::array<std::vector<int>, 32> offsets;
  };

  static int conflicts(const Instruction& instruction, size_t request);

  std::unordered_map<Site, Instruction> instructions_;
  std::vector<Site> unflushed_;
};

}  // namespace kukri::emulator
