#include "emulator/faults.hpp"

#include <map>
#include <tuple>

#include <fmt/ranges.h>

namespace kukri::emulator {
namespace {

std::string at(const Cluster& cluster, Site site) {
  const auto& source_line = cluster.launch.source_line;
  const std::string line = site != nullptr && source_line ? source_line(site) : "";
  return line.empty() ? "" : ", at " + line;
}

/// "0-3, 8" for ascending numbers.
std::string runs(const std::vector<int>& numbers) {
  std::vector<std::string> parts;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] == numbers[last] + 1) ++last;
    parts.push_back(first == last ? std::to_string(numbers[first])
                                  : fmt::format("{}-{}", numbers[first], numbers[last]));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string describe_threads(const std::vector<int>& threads) {
  std::vector<int> warps;
  for (const int thread : threads) {
    if (warps.empty() || warps.back() != thread / 32) warps.push_back(thread / 32);
  }
  return fmt::format("warp{} {} (thread{} {})", warps.size() > 1 ? "s" : "", runs(warps),
                     threads.size() > 1 ? "s" : "", runs(threads));
}

}  // namespace

void stop(Thread& thread, std::string message) {
  thread.cluster().fault = std::move(message);
  for (;;) thread.fiber.suspend();
}

std::string describe(const Block& block) {
  const auto& grid = block.cluster.launch.grid;
  if (grid[1] * grid[2] == 1) return fmt::format("block {}", block.index[0]);
  return fmt::format("block ({})", fmt::join(block.index, ", "));
}

std::string describe(const Cluster& cluster, int thread, Site site) {
  const Thread& culprit = cluster.threads[thread];
  return fmt::format("thread {} of {}{}", culprit.index, describe(*culprit.block), at(cluster, site));
}

std::string describe(const Cluster& cluster, const Access& access) {
  return fmt::format("{} by {}", access.kind->name, describe(cluster, access.thread, access.site));
}

std::string describe_deadlock(const Cluster& cluster) {
  std::map<std::tuple<int, std::string, Site>, std::vector<int>> groups;
  for (const Thread& thread : cluster.threads) {
    groups[{thread.block->rank, thread.exited ? "exited" : "waiting for " + thread.waiting_for(),
            thread.site}]
        .push_back(thread.index);
  }
  std::string message = "deadlock";
  for (const auto& [key, threads] : groups) {
    const auto& [rank, state, site] = key;
    message += fmt::format("\n  {}, {}: {}{}", describe(cluster.blocks[rank]), describe_threads(threads),
                           state, at(cluster, site));
  }
  return message;
}

}  // namespace kukri::emulator
