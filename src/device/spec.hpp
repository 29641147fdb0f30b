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

/// Those that the emulator can stand in for, and that Config::arch can name.
inline constexpr std::array generations{70, 75, 80, 86, 89, 90};

/// A well-known GPU of one of the `generations`.
Spec typical_gpu(int arch);

/// An H100 SXM, for planning with no GPU.
Spec h100();

}  // namespace kukri::device
