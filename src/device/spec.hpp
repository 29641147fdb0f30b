// What a planner needs to know about a GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace kukri::device {

struct Spec {
  std::string name;
  int arch = 0;
  int sms = 0;
  int shared_bytes = 0;  ///< The most that one block may have.
  int64_t l2_bytes = 0;
  double bytes_per_second = 0;       ///< Peak bandwidth of global memory.
  std::array<int, 9> cluster_sms{};  ///< By cluster size: the SMs usable at one block an SM, or 0.
};

/// An H100 SXM, for planning with no GPU.
Spec h100();

}  // namespace kukri::device
