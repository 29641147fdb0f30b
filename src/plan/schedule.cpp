#include "plan/schedule.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <climits>
#include <cmath>

#include "device/device.hpp"
#include "plan/groups.hpp"
#include "plan/multistage.hpp"

namespace kukri::plan {
namespace {

constexpr int64_t most_partial_bytes = int64_t{64} << 20;
/// Leaves room for one more round of workers in a 32-bit turn.
constexpr int64_t most_tiles = INT_MAX - (1 << 20);
/// Shared memory that the driver keeps for each block.
constexpr int reserved_shared_bytes = 1024;
constexpr int warps_per_sm = 32;

int64_t tile_sum_bytes(const Kernel& kernel) {
  return int64_t{kernel.sum_bytes} * kernel.tile.m * kernel.tile.n * kernel.block.parts();
}

class Launches {
 public:
  Launches(const Problem& problem, const device::Spec& device, const Config& config, const Kernel& kernel,
           const std::function<void(const Launch&)>& take)
      : grouping_(problem.grouping),
        converts_(converts_weights(problem)),
        device_(device),
        config_(config),
        kernel_(kernel),
        take_(take),
        sms_(std::min(device.sms, config.max_sms.value_or(INT_MAX))) {
    whole_.tiles_m = static_cast<int>(ceil_div(kernel.rows.extent, kernel.tile.m));
    whole_.tiles_n = static_cast<int>(ceil_div(kernel.columns.extent, kernel.tile.n));
    whole_.steps = static_cast<int>(ceil_div(problem.k, kernel.tile.k));
    whole_.batches = static_cast<int>(problem.batches());
    // A list's true size is no part of its plan, so it gets every worker.
    if (grouping_.form == Grouping::Form::list)
      whole_.batches = std::max(1, (1 << 14) / whole_.tiles_m / whole_.tiles_n);
    if (!grouping_.of_rows()) return;
    const int64_t slots = row_slots(problem, kernel);
    const bool fits =
        frame_extent(problem, kernel, kernel.swapped ? kernel.columns : kernel.rows) <= most_tiles &&
        slots <= most_tiles;
    (kernel.swapped ? whole_.tiles_n : whole_.tiles_m) = fits ? static_cast<int>(slots) : INT_MAX;
    whole_.batches = 1;
  }

  std::string run() {
    if (double(whole_.tiles_m) * whole_.tiles_n * whole_.batches > most_tiles) {
      return "the product has more than 2^31 tiles. Split it into several calls.";
    }
    if (kernel_.by_warps()) {
      by_warps();
    } else if (!kernel_.thin && most_stages(1) < std::max(config_.stages.value_or(2), 2)) {
      const int stages = config_.stages.value_or(2);
      return fmt::format(
          "stages = {} needs {} bytes of shared memory with this tile; sm_{} has {}. At most {} fit.", stages,
          kernel_.shared_bytes(stages), device_.arch, device_.shared_bytes, most_stages(1));
    } else if (!kernel_.specialised()) {
      with_cluster({});
    } else if (const auto& cluster = config_.cluster) {
      with_cluster(kernel_.swapped ? Cluster{cluster->n, cluster->m, cluster->k} : *cluster);
    } else {
      with_cluster({});
      if (whole_.tiles_m > 1) with_cluster({.m = 2});
      if (whole_.tiles_n > 1) with_cluster({.n = 2});
      for (const int k : {2, 3, 4, 8}) {
        with_cluster({.k = k});
        if (k == 2 && whole_.tiles_m > 1) with_cluster({.m = 2, .k = k});
        if (k == 2 && whole_.tiles_n > 1) with_cluster({.n = 2, .k = k});
      }
    }
    if (taken_) return "";
    const Cluster cluster = config_.cluster.value_or(Cluster{});
    return config_.cluster
               ? fmt::format("cluster = {}x{}x{} does not fit: {}.", cluster.m, cluster.n, cluster.k, fault_)
               : fmt::format("{}.", fault_);
  }

 private:
  int most_stages(int blocks_per_sm) const {
    if (kernel_.multistage()) return multistage_room(device_, kernel_, blocks_per_sm);
    const int room = (device_.shared_bytes + reserved_shared_bytes) / blocks_per_sm - reserved_shared_bytes;
    return std::clamp((room - kernel_.shared_bytes(0)) / kernel_.block.stage_bytes(), 0, max_stages);
  }

  /// Warps that convert a weight mostly wait for their own instructions, so a second block nearly doubles the
  /// rate.
  int blocks_per_sm() const {
    if (kernel_.multistage()) return multistage_residency(device_, config_, kernel_).blocks_per_sm;
    if (kernel_.thin) return config_.max_sms ? 1 : kernel_.blocks_per_sm();
    return converts_ && kernel_.blocks_per_sm() > 1 && !config_.max_sms &&
                   config_.stages.value_or(4) <= most_stages(2)
               ? 2
               : 1;
  }

  bool allows(Schedule schedule) const {
    if (grouping_) return schedule == Schedule::data_parallel;
    if (config_.schedule) return *config_.schedule == schedule;
    if (config_.split_k)
      return schedule == (*config_.split_k > 1 ? Schedule::split_k : Schedule::data_parallel);
    return schedule == Schedule::data_parallel || !config_.batch_invariant;
  }

  void by_warps() {
    fault_ = "consumers = warp has no clusters, stages or split K";
    if (!allows(Schedule::data_parallel) || config_.cluster.value_or(Cluster{}) != Cluster{} ||
        config_.stages)
      return;
    Launch launch{.request = whole_};
    // With max_sms, the only way to keep off the other SMs is to have no more blocks than that.
    // A direct kernel's tiles are long, so the GPU deals them out better.
    const int warps = sms_ * (config_.max_sms  ? WarpShape::block_warps
                              : kernel_.direct ? 1 << 12
                                               : warps_per_sm);
    launch.request.workers =
        static_cast<int>(round_up(std::min<int64_t>(launch.cluster_tiles(), warps), WarpShape::block_warps));
    taken_ = true;
    take_(launch);
  }

  const char* cluster_fault(const Cluster& cluster) const {
    if (cluster.size() > sms_ || device_.cluster_sms[cluster.size()] == 0)
      return "it has more blocks than there are SMs to use";
    if (grouping_.of_rows() && (kernel_.swapped ? cluster.n : cluster.m) > 1)
      return "groups of rows take clusters along N only";
    if (cluster.m * cluster.n > 1 && kernel_.block.loads_by_threads()) {
      return "sharing loads needs TMA, so aligned operands or repack = true";
    }
    if ((!kernel_.rows.packed && kernel_.block.a.format.part().rows % (8 * cluster.n) != 0) ||
        kernel_.block.b.format.part().rows % (8 * cluster.m) != 0) {
      return "each block's share of a tile must be a multiple of 8 rows";
    }
    return nullptr;
  }

  /// The stages' memory receives the other blocks' sums.
  int stages_for_cluster_sum(int blocks) const {
    const int warps = kernel_.block.team_warps();
    const int64_t bytes =
        tile_sum_bytes(kernel_) / warps * (kernel_.needs_whole_team ? warps : ceil_div(warps, blocks));
    return static_cast<int>(ceil_div(bytes * (blocks - 1), kernel_.block.stage_bytes()));
  }

  void with_cluster(Cluster cluster) {
    // Like split_k, a cluster's K is clamped to the steps that there are.
    if (cluster.k > whole_.steps) {
      if (!config_.cluster) return;
      cluster.k = whole_.steps;
    }
    if (const char* fault = cluster_fault(cluster)) {
      fault_ = fault;
      return;
    }
    Launch launch{.blocks_per_sm = blocks_per_sm(), .request = whole_};
    launch.request.cluster_m = cluster.m;
    launch.request.cluster_n = cluster.n;
    launch.request.cluster_k = cluster.k;
    int workers = std::min(sms_, device_.cluster_sms[cluster.size()]) / cluster.size();
    workers *= launch.blocks_per_sm;
    const bool asked_for_k = config_.cluster && config_.cluster->k > 1;
    if (cluster.k == 1 && (allows(Schedule::data_parallel) || asked_for_k)) offer(launch, workers);
    if (allows(Schedule::split_k)) split_all(launch, workers);
    if (cluster.k == 1 && allows(Schedule::stream_k)) split_last_wave(launch, workers);
  }

  /// The most tiles whose counters fit, and whose sums do if each takes `slots` slots, and `spare` more.
  int most_shared_tiles(const Launch& launch, int slots, int spare) const {
    const int blocks = launch.request.cluster_m * launch.request.cluster_n;
    const int64_t room = most_partial_bytes / (tile_sum_bytes(kernel_) * blocks) - spare;
    return static_cast<int>(
        std::min<int64_t>({std::max<int64_t>(room, 0) / slots, INT_MAX / whole_.steps,
                           device::counter_count / (blocks * kernel_.block.team_warps())}));
  }

  void share(Launch launch, int64_t tiles, int pieces, int workers) {
    pieces = std::clamp(pieces, 1, whole_.steps / launch.request.cluster_k);
    while (pieces > 1 && most_shared_tiles(launch, pieces + 1, 0) == 0) pieces /= 2;
    launch.split_k = pieces * launch.request.cluster_k;
    if (pieces > 1) {
      launch.request.shared_tiles =
          static_cast<int>(std::min<int64_t>(tiles, most_shared_tiles(launch, pieces + 1, 0)));
      launch.request.group_units = pieces;
    }
    offer(launch, workers);
  }

  void split_all(Launch launch, int workers) {
    launch.schedule = Schedule::split_k;
    const int in_cluster = launch.request.cluster_k;
    const int64_t tiles = launch.cluster_tiles();
    if (config_.split_k) {
      const bool whole_clusters =
          *config_.split_k % in_cluster == 0 &&
          (in_cluster == 1 || tiles * *config_.split_k <= sms_ * launch.blocks_per_sm);
      if (config_.cluster || whole_clusters)
        share(launch, tiles, ceil_div(std::min(*config_.split_k, whole_.steps), in_cluster), workers);
      return;
    }
    if (in_cluster > 1 && (tiles <= workers || config_.cluster)) share(launch, tiles, 1, workers);
    const int most = static_cast<int>(std::min<int64_t>(workers / tiles, whole_.steps / in_cluster));
    for (int pieces = most; pieces > 1; pieces = pieces * 2 / 3) share(launch, tiles, pieces, workers);
    if (in_cluster == 1 && most < 2 && config_.schedule) share(launch, tiles, 2, workers);
  }

  /// The tiles that would leave the last wave short are cut into equal pieces, which keeps the workers at the
  /// same places in K, and so sharing L2. Or their steps are dealt evenly, which leaves no worker idle.
  void split_last_wave(Launch launch, int workers) {
    launch.schedule = Schedule::stream_k;
    const int64_t tiles = launch.cluster_tiles();
    const int left = static_cast<int>(tiles % workers);
    if (config_.split_k.value_or(1) > 1) return share(launch, left, *config_.split_k, workers);
    if (!config_.schedule && (left == 0 || tiles > int64_t{16} * workers || whole_.steps < 8)) return;
    if (!config_.split_k && left > 0 && tiles > workers) {
      double shortest = 1;  // The last wave, in tiles.
      for (int pieces = 2; pieces <= std::min({whole_.steps / 8, 2 * workers / left, 6}); ++pieces) {
        const double length = double(ceil_div(left * pieces, workers)) / pieces;
        if (length < shortest) share(launch, left, pieces, workers);
        shortest = std::min(shortest, length);
      }
    }
    if (!config_.schedule && (whole_.steps < 32 || tiles < workers / 2)) return;
    // With a whole wave added to a short one, no tile has more than two pieces.
    const int wanted = left + (tiles > workers && left > 0 && left < workers / 2 ? workers : 0);
    if (const int shared = std::min(wanted, most_shared_tiles(launch, 1, workers)); shared > 0) {
      launch.request.shared_tiles = launch.request.group_tiles = shared;
      launch.request.group_units = std::min(workers, shared * whole_.steps);
    }
    offer(launch, workers);
  }

  /// Bands make a wave's tiles about as tall as wide. They run across the larger operand, which is read once.
  void choose_bands(ScheduleRequest& request) const {
    const double height = kernel_.tile.m * request.cluster_m * kernel_.block.a.format.parts;
    const double width = kernel_.tile.n * request.cluster_n * kernel_.block.b.format.parts;
    request.bands_of_columns = kernel_.columns.extent < kernel_.rows.extent;

    const int across = request.bands_of_columns ? ceil_div(request.tiles_n, request.cluster_n)
                                                : ceil_div(request.tiles_m, request.cluster_m);
    const double square =
        std::sqrt(request.workers * (request.bands_of_columns ? height / width : width / height));
    const int bands = std::max(1, static_cast<int>(std::lround(across / square)));
    request.band = ceil_div(across, bands);
  }

  void offer(Launch launch, int workers) {
    ScheduleRequest& request = launch.request;
    const int64_t turns = launch.units() + launch.cluster_tiles() - request.shared_tiles;
    if (request.cluster_k > 1) {
      fault_ = "splitting K in a cluster takes a block for every piece, which max_sms does not allow";
      if (turns * launch.cluster_size() > (config_.max_sms ? sms_ : most_tiles)) return;
      request.workers = static_cast<int>(turns);
    } else if (request.shared_tiles > 0 || grouping_) {
      request.workers = static_cast<int>(std::min<int64_t>(turns, workers));
    } else {
      // The fewest workers that take as many waves: the others would only draw power.
      request.workers = static_cast<int>(ceil_div(turns, ceil_div(turns, workers)));
    }
    choose_bands(request);
    if (kernel_.thin) {
      taken_ = true;
      return take_(launch);
    }

    const int fewest = std::max(2, stages_for_cluster_sum(request.cluster_k));
    const int64_t steps = ceil_div(turns, request.workers) * ceil_div(request.steps, request.cluster_k);
    const int most = static_cast<int>(
        std::min<int64_t>(most_stages(launch.blocks_per_sm), std::max<int64_t>(steps, fewest)));
    fault_ = "the stages have no room for the sums of so many blocks along K";
    const auto with_stages = [&](int stages) {
      if (stages < fewest) return;
      launch.stages = stages;
      taken_ = true;
      take_(launch);
    };
    if (kernel_.multistage()) return with_stages(multistage_residency(device_, config_, kernel_).stages);
    with_stages(config_.stages.value_or(most));
    // Half the shared memory lets the stream's next kernel set itself up beside this one.
    if (const int half = most_stages(2);
        !config_.stages && kernel_.block.blocks_per_sm() > 1 && half < most && half >= 4) {
      with_stages(half);
    }
  }

  const Grouping& grouping_;
  bool converts_;
  const device::Spec& device_;
  const Config& config_;
  const Kernel& kernel_;
  const std::function<void(const Launch&)>& take_;
  int sms_;
  ScheduleRequest whole_;
  bool taken_ = false;
  const char* fault_ = "its K needs schedule = split_k";
};

}  // namespace

int64_t Launch::cluster_tiles() const {
  return int64_t{ceil_div(request.tiles_m, request.cluster_m)} *
         ceil_div(request.tiles_n, request.cluster_n) * request.batches;
}

double Launch::pieces() const { return std::ceil(double(request.group_units) / request.group_tiles); }

Launch::Share Launch::longest_share() const {
  const double turns = std::ceil(double(units() + cluster_tiles() - request.shared_tiles) / request.workers);
  const double unit_turns = std::ceil(double(units()) / request.workers);
  const double unit_steps = std::ceil(double(request.group_tiles) * request.steps / request.group_units);
  return {turns, unit_turns * unit_steps + (turns - unit_turns) * request.steps};
}

int adding_blocks(const Kernel& kernel, const Launch& launch) {
  const ScheduleRequest& request = launch.request;
  // A warp that hangs back must have nothing else to do, and must gain more than a trip to L2.
  const bool pays =
      request.group_tiles == 1 && launch.cluster_tiles() == request.shared_tiles &&
      launch.units() <= request.workers &&
      (request.group_units - 1) * tile_sum_bytes(kernel) >= request.cluster_k * (int64_t{64} << 10);
  if (!pays || kernel.needs_whole_team || kernel.by_warps() || kernel.thin) return 1;
  return std::min(request.group_units, ceil_div(kernel.block.team_warps(), request.cluster_k));
}

int64_t partial_bytes(const Kernel& kernel, const Launch& launch) {
  const ScheduleRequest& request = launch.request;
  return (launch.units() + request.shared_tiles) * request.cluster_m * request.cluster_n *
         tile_sum_bytes(kernel);
}

const Side* streamed_side(const Problem& problem, const Kernel& kernel, const Launch& launch) {
  if (problem.grouping) {
    const Typical typical = typical_of(problem, kernel, launch);
    const Side* side = streamed_side(typical.problem, typical.kernel, typical.launch);
    return side == nullptr ? nullptr : side == &typical.kernel.rows ? &kernel.rows : &kernel.columns;
  }
  const ScheduleRequest& request = launch.request;
  const bool rows = kernel.rows.extent > kernel.columns.extent;
  const Side& side = rows ? kernel.rows : kernel.columns;
  const int64_t other = (rows ? kernel.columns : kernel.rows).extent;
  const bool once = rows ? request.tiles_n <= request.cluster_n : request.tiles_m <= request.cluster_m;
  const bool large =
      double(side.extent) * double(problem.k) >= 4e6 && 8 * other <= std::min(side.extent, problem.k);
  return once && large && distinct_matrices(problem, problem.arrays[side.first_array]) == problem.batches()
             ? &side
             : nullptr;
}

std::string each_launch(const Problem& problem, const device::Spec& device, const Config& config,
                        const Kernel& kernel, const std::function<void(const Launch&)>& take) {
  return Launches(problem, device, config, kernel, take).run();
}

}  // namespace kukri::plan
