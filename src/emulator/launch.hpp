// Runs a kernel that a host compiler built. Clusters run one after another, and each thread of a cluster
// is a fiber. Launches from different host threads share nothing.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <kukri/arch/emulator.hpp>

namespace kukri::emulator {

/// The most shared memory that a block of any emulated GPU may have.
inline constexpr int max_shared_bytes = 232'448;

/// Fills memory whose contents a kernel must not rely on. It is a NaN in every floating-point type.
inline constexpr unsigned char poison = 0xFF;

/// When asynchronous work happens.
enum class Timing : uint8_t {
  late,   ///< Once it is waited for and no other thread can run. Until then its destination holds poison.
  early,  ///< As it is issued.
};

/// The order in which clusters run, and in which the warps of a cluster start.
enum class Order : uint8_t { forward, reversed, shuffled };

struct Settings {
  Timing timing = Timing::late;
  Order order = Order::forward;
  bool checked = false;  ///< Needs a kernel that was compiled to report its memory accesses.
};

/// The return address of a call that a kernel made to the emulator.
using Site = const void*;

/// A checked launch refuses accesses that fall within this many bytes of an allocation, but outside it.
inline constexpr int64_t guard_bytes = int64_t{64} << 10;

struct Launch {
  const arch::EmulatedKernel* kernel = nullptr;
  std::string name;
  void** arguments = nullptr;
  std::array<int64_t, 3> grid{1, 1, 1};
  int threads = 0;
  int cluster = 1;
  int shared_bytes = 0;
  int most_shared_bytes = max_shared_bytes;
  Settings settings;
  std::function<std::string(Site)> source_line;  ///< Optional. An empty answer means unknown.
  std::map<uintptr_t, int64_t> allocations;      ///< Sizes by address, of memory that has guards around it.
};

/// Refuses a launch from inside another, which is left as it was.
struct NestedLaunch : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// A warp's requests to shared memory, and the extra passes that bank conflicts cost them.
struct BankTraffic {
  int64_t requests = 0;
  int64_t conflicts = 0;
};
using BankTrafficBySite = std::map<Site, BankTraffic>;

/// The kernel deadlocked, trapped, broke a rule of the hardware, or failed a check.
class KernelFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Connects a freshly loaded kernel to the instruction models.
void attach(const arch::EmulatedKernel& kernel);

/// Throws std::invalid_argument for a shape that the GPU would refuse, and KernelFault. Only a checked
/// launch counts bank traffic.
BankTrafficBySite run(const Launch& launch);

}  // namespace kukri::emulator
