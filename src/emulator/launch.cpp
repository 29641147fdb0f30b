#include "emulator/launch.hpp"

#include <algorithm>
#include <numeric>
#include <random>
#include <utility>

#include <fmt/format.h>

#include "emulator/instructions.hpp"
#include "emulator/machine.hpp"

namespace kukri::emulator {
namespace {

void validate(const Launch& launch) {
  const auto require_range = [&](const char* what, int64_t value, int64_t least, int64_t most) {
    if (value >= least && value <= most) return;
    throw std::invalid_argument(fmt::format("cannot launch {} with {} = {}: it must be from {} to {}",
                                            launch.name, what, value, least, most));
  };
  require_range("threads", launch.threads, 1, 1024);
  require_range("cluster", launch.cluster, 1, 8);
  require_range("shared_bytes", launch.shared_bytes, 0, launch.most_shared_bytes);
  require_range("grid[0]", launch.grid[0], 1, INT32_MAX);
  require_range("grid[1]", launch.grid[1], 1, 65535);
  require_range("grid[2]", launch.grid[2], 1, 65535);
  if (launch.grid[0] % launch.cluster != 0) {
    throw std::invalid_argument(
        fmt::format("cannot launch {} with grid[0] = {}: it must be a multiple of cluster = {}", launch.name,
                    launch.grid[0], launch.cluster));
  }
}

std::vector<int64_t> sequence(int64_t count, Order order) {
  std::vector<int64_t> indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  if (order == Order::reversed) std::ranges::reverse(indices);
  if (order == Order::shuffled) std::ranges::shuffle(indices, std::mt19937_64(count));
  return indices;
}

/// A host thread has one set of stacks and of shared memory. A signal handler could ask for a second.
class OnlyLaunch {
 public:
  OnlyLaunch() {
    if (std::exchange(under_way, true))
      throw NestedLaunch("a signal handler cannot use the emulator while its thread is running a kernel.");
  }
  OnlyLaunch(const OnlyLaunch&) = delete;
  OnlyLaunch& operator=(const OnlyLaunch&) = delete;
  ~OnlyLaunch() { under_way = false; }

 private:
  static inline thread_local bool under_way = false;
};

}  // namespace

void attach(const arch::EmulatedKernel& kernel) {
  static Instructions instructions;
  *kernel.emulator = &instructions;
}

BankTrafficBySite run(const Launch& launch) {
  validate(launch);
  const OnlyLaunch only;
  const int64_t across = launch.grid[0] / launch.cluster;
  const Order order = launch.settings.order;
  const std::vector<int64_t> warp_order =
      sequence(int64_t{launch.cluster} * ceil_div(launch.threads, 32), order);
  BankTrafficBySite traffic;
  for (const int64_t index : sequence(across * launch.grid[1] * launch.grid[2], order)) {
    const std::array first_block{int(index % across * launch.cluster), int(index / across % launch.grid[1]),
                                 int(index / across / launch.grid[1])};
    Cluster(launch, first_block, traffic).run(warp_order);
  }
  return traffic;
}

}  // namespace kukri::emulator
