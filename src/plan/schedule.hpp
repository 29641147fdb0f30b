// The run-time half of a plan: cluster, stages, and how tiles and K are dealt to the SMs.
#pragma once

#include <functional>
#include <string>

#include "device/spec.hpp"
#include "kukri/kernel/scheduler.hpp"
#include "plan/kernel.hpp"

namespace kukri::plan {

struct Launch {
  Schedule schedule = Schedule::data_parallel;
  int split_k = 1;  ///< As in Config.
  int stages = 0;
  int blocks_per_sm = 1;    ///< That work at once.
  ScheduleRequest request;  ///< As the kernel sees it.
  double seconds = 0;       ///< Estimated.

  int cluster_size() const { return request.cluster_m * request.cluster_n * request.cluster_k; }
  int64_t cluster_tiles() const;  ///< In the whole problem.
  /// Of a tile that is split.
  double pieces() const;

  /// What the busiest worker does.
  struct Share {
    double turns, steps;
  };
  Share longest_share() const;

  int64_t units() const { return int64_t{request.shared_tiles} / request.group_tiles * request.group_units; }
};

/// Global memory for the pieces of shared tiles.
int64_t partial_bytes(const Kernel& kernel, const Launch& launch);

/// Over how many blocks the adding of one block's pieces is spread, by warps that hang back.
int adding_blocks(const Kernel& kernel, const Launch& launch);

/// The side that is nearly all of the traffic and that is read only once, if there is one.
const Side* streamed_side(const Problem& problem, const Kernel& kernel, const Launch& launch);

/// Calls `take` with each launch of the kernel that is worth considering and that `config` allows. If there
/// is none, returns the reason.
std::string each_launch(const Problem& problem, const device::Spec& device, const Config& config,
                        const Kernel& kernel, const std::function<void(const Launch&)>& take);

}  // namespace kukri::plan
