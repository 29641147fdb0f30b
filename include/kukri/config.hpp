// Overrides for the planner. Whatever is left unset, it chooses.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kukri {

/// How warps share the tiles of a block.
enum class Consumers : uint8_t {
  cooperative,  ///< One or two warpgroups work on each tile together.
  ping_pong,    ///< Two warpgroups take tiles in turn, so one's epilogue overlaps the other's MMAs.
  warp,         ///< Each warp has a tile of its own, read straight from memory: for tiny matrices.
};

enum class Schedule : uint8_t { data_parallel, split_k, stream_k };

/// How a product multiplies, where the default will not do.
enum class Precision : uint8_t {
  fma,   ///< Without tensor cores, in any type.
  tf32,  ///< fp32 inputs may be rounded to ten fractional bits, for the tensor cores.
  fast,  ///< FP8 sums may stay in the tensor cores, which keep only 13 bits of them.
};

std::string_view name_of(Precision precision);
Precision parse_precision(std::string_view name);
std::string_view name_of(Consumers consumers);
std::string_view name_of(Schedule schedule);
Consumers parse_consumers(std::string_view name);
Schedule parse_schedule(std::string_view name);

/// The rows and columns of D that a block computes at a time, and the depth of K in one stage.
struct Tile {
  int m = 0;
  int n = 0;
  int k = 64;

  bool operator==(const Tile&) const = default;
};

/// Blocks that share their loads, along M and N, and blocks that split K and add up in shared memory.
struct Cluster {
  int m = 1;
  int n = 1;
  int k = 1;

  int size() const { return m * n * k; }
  bool operator==(const Cluster&) const = default;
};

struct Config {
  std::optional<Tile> tile;
  std::optional<Cluster> cluster;
  std::optional<int> stages;
  std::optional<Consumers> consumers;
  std::optional<Schedule> schedule;
  std::optional<int> split_k;  ///< Pieces of K, `cluster.k` of them inside a cluster. Clamped to K.
  std::optional<bool> repack;  ///< Whether operands are first copied: so that TMA can read them, or split.
  std::optional<int> max_sms;  ///< Leaves the other SMs free.
  std::optional<std::string> arch;  ///< The generation whose mainloop runs: "sm70" to "sm90".
  bool batch_invariant = false;     ///< A row's bits depend neither on M nor on its position.
  std::optional<Precision> precision;

  bool operator==(const Config&) const = default;
};

/// The fields that are set: "tile=128x256x64 cluster=2x1x1 stages=4".
std::string to_string(const Config& config);

}  // namespace kukri
