#include "plan/menu.hpp"

#include <algorithm>
#include <bit>

#include "base/refuse.hpp"
#include "plan/direct.hpp"
#include "plan/multistage.hpp"
#include "plan/thin.hpp"

namespace kukri::plan {
namespace {

using base::refuse;
using enum Consumers;

struct Family {
  Consumers consumers;
  int rows;
  std::vector<int> columns;
  int depth = 64;
};

/// Odd widths are there to fill the last wave.
const std::vector<Family>& families() {
  static const std::vector<Family> all{
      {cooperative, 64, {16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 256}},
      {cooperative, 128, {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256}},
      {cooperative, 256, {64, 128, 144, 176}},
      {ping_pong, 64, {16, 32, 64, 128, 256}},
      {ping_pong, 128, {16, 32, 64, 96, 112, 128, 144, 160, 176, 192, 208}},
      {ping_pong, 192, {128}},
      {warp, 16, {32, 64, 128}, 16},
      {warp, 16, {16}, 32},
      {warp, 16, {16}, 64},
      {warp, 32, {32}, 16},
  };
  return all;
}

/// Whether the first matrix that is stored lies by columns, so that the transposed product writes it in rows.
bool prefers_swapped(const Problem& problem) {
  const auto first = std::ranges::find(problem.steps, Action::Kind::store, &Step::kind);
  return first != problem.steps.end() && problem.arrays[first->index].row_stride == 1 && problem.n > 1;
}

/// The order of a reduction follows the kernel's shape, so a batch-invariant one must have a single shape.
bool fixes_order(const Problem& problem, const Config& config) {
  return config.batch_invariant && problem.has(Action::Kind::reduce);
}

/// A tile of D, turned the way that the kernel can build it. Config names tiles so, without their
/// orientation.
Kernel orient(const Problem& problem, const Config& config, Instructions with, Consumers consumers, Tile tile,
              bool repack) {
  if (const int depth = fixed_depth(problem, with); depth > 0 && consumers != warp) tile.k = depth;
  const auto make = [&](bool swapped) {
    return make_kernel(problem,
                       {consumers, swapped ? Tile{tile.n, tile.m, tile.k} : tile, swapped, repack, with});
  };
  const bool swapped = tile.m % 64 != 0 ? tile.n % 64 == 0 && consumers != warp
                                        : prefers_swapped(problem) && !fixes_order(problem, config);
  Kernel kernel = make(swapped);
  if (fault_of(problem, kernel) == nullptr) return kernel;
  Kernel other = make(!swapped);
  return fault_of(problem, other) == nullptr ? other : kernel;
}

/// Whether the epilogue's own values would fit in the registers that the sums leave.
bool leaves_registers(const Problem& problem, const Kernel& kernel) {
  if (kernel.by_warps()) return true;
  // A list's arrays are in registers, and not in the kernel's parameters.
  int needed = (problem.grouping.form == Grouping::Form::list ? 40
                : problem.grouping                            ? 28
                                                              : 24) +
               kernel.epilogue.span / 2 * (problem.steps.size() > 2 ? 2 : 1);
  for (const PlacedNode& node : kernel.nodes) {
    const bool direct = node.type == NodeType::direct_load || node.type == NodeType::direct_store;
    needed += node.type == NodeType::none || node.type == NodeType::tma_store ||
                      node.type == NodeType::transposed_store
                  ? 0
              : direct ? 20
                       : 6 + 2 * node.state_bytes;
  }
  // The largest tiles leave the producer too few for a batch's coordinates, or for many narrow boxes.
  const TileFormat b = kernel.block.b.format.whole();
  if (kernel.block.producer_registers() < 40 &&
      (problem.batch_rank > 1 || problem.grouping || b.columns > 8 * b.slab_columns() ||
       (kernel.tile.m == 256 && !kernel.block.a.format.k_major)))
    return false;
  if (strains_producer(problem, kernel)) return false;
  const int sums = kernel.block.thread_sums() * kernel.block.sum_words;
  const int registers = kernel.block.moves_registers() ? kernel.block.consumer_registers() : 240;
  return sums <= 64 || sums + needed <= registers;
}

/// The tiles of D to consider, with their consumers.
std::vector<std::pair<Consumers, Tile>> tiles_for(const Problem& problem, const Config& config) {
  std::vector<std::pair<Consumers, Tile>> tiles;
  const auto add = [&](Consumers consumers, Tile tile) {
    // mma.sync and wgmma are not promised to round alike.
    const bool allowed =
        config.consumers ? *config.consumers == consumers : consumers != warp || !config.batch_invariant;
    if (allowed && std::ranges::find(tiles, std::pair(consumers, tile)) == tiles.end())
      tiles.emplace_back(consumers, tile);
  };
  if (fixes_order(problem, config)) {
    const Tile tile = config.tile.value_or(config.consumers == warp ? Tile{16, 128, 16} : Tile{64, 128});
    add(config.consumers.value_or(config.tile ? cooperative : ping_pong), tile);
    return tiles;
  }
  if (config.tile) {
    for (const Consumers consumers : {cooperative, ping_pong}) add(consumers, *config.tile);
    if (config.consumers || (config.tile->m % 64 != 0 && config.tile->n % 64 != 0 && !config.batch_invariant))
      add(warp, *config.tile);
    return tiles;
  }

  const bool swapped = prefers_swapped(problem) || converts_weights(problem);
  for (const Family& family : families()) {
    // A single matrix, however small, is as quick by blocks.
    if (family.consumers == warp && problem.batch_rank == 0 && !problem.grouping && !config.consumers)
      continue;
    for (const int columns : family.columns) {
      const int n = family.consumers != warp && problem.b_count > 1 && columns > 128
                        ? round_up(columns / 2, 16)
                        : columns;
      // Depths are given for 16-bit elements.
      const int depth = family.consumers != warp ? family.depth * 2 / std::min(bytes_of(problem.a_type()), 4)
                        : problem.sum_type() == DType::i32 ? round_up(family.depth, 32)
                                                           : family.depth;
      if (!swapped || family.consumers == warp || problem.has(Action::Kind::reduce_groups))
        add(family.consumers, {family.rows, n, depth});
      if (family.consumers == warp) continue;
      // A narrow extent goes on wgmma's N, which can be less than 64.
      // Groups do not fill their tiles, so finer steps in height pay.
      if (swapped || (n < 64 && problem.m <= 128) || problem.grouping.of_rows())
        add(family.consumers, {n, family.rows, depth});
      if (swapped && n < 64 && problem.n <= 128) add(family.consumers, {family.rows, n, depth});
    }
  }
  return tiles;
}

/// `fault` becomes the reason why the last of the others cannot be built.
std::vector<Kernel> kernels_with(const Problem& problem, const Config& config, Instructions with,
                                 const char*& fault) {
  std::vector<Kernel> kernels, crowded;
  for (const auto& [consumers, tile] :
       with.atom == Atom::wgmma ? tiles_for(problem, config)
                                : multistage_tiles(problem, config, with, fixes_order(problem, config))) {
    for (const bool repack : {false, true}) {
      if (config.repack.value_or(repack) != repack || (with.splits && !repack)) continue;
      Kernel kernel = orient(problem, config, with, consumers, tile, repack);
      if (repack && !kernel.repack && !config.repack) continue;
      if (const char* why = fault_of(problem, kernel)) {
        if (consumers != warp || config.consumers == warp || with.atom != Atom::wgmma) fault = why;
        continue;
      }
      const bool aligned = !kernel.block.loads_by_threads() && !kernel.transposes_floats();
      (leaves_registers(problem, kernel) ? kernels : crowded).push_back(std::move(kernel));
      if (aligned) break;
    }
  }
  if (kernels.empty()) kernels = std::move(crowded);
  // A tile that the caller or the epilogue asks for may have room for floats alone.
  const bool lacks_tile = config.tile || config.consumers == warp
                              ? kernels.empty()
                              : std::ranges::all_of(kernels, &Kernel::by_warps);
  return with.sums_doubles() && lacks_tile ? kernels_with(problem, config, {Atom::fma}, fault) : kernels;
}

}  // namespace

void check_config(const Config& config) {
  if (const auto& tile = config.tile; tile && is_thin(*tile)) {
    const auto [columns, rows] = std::minmax(tile->m, tile->n);
    if (!std::has_single_bit(static_cast<unsigned>(columns)) || columns < 1 || (rows != 16 && rows != 64)) {
      refuse(
          "tile = {}x{} does not fit: each extent must be a multiple of 16, or else 1, 2, 4 or 8 beside 16 "
          "or 64.",
          tile->m, tile->n);
    }
  } else if (tile) {
    for (const int extent : {tile->m, tile->n, tile->k}) {
      if (extent < 16 || extent > 256 || extent % 16 != 0) {
        refuse("tile = {}x{}x{} does not fit: each extent must be a multiple of 16, from 16 to 256.", tile->m,
               tile->n, tile->k);
      }
    }
  }
  if (const auto& cluster = config.cluster) {
    if (std::min({cluster->m, cluster->n, cluster->k}) < 1 ||
        std::max({cluster->m, cluster->n, cluster->k}) > 8 || cluster->size() > 8) {
      refuse("cluster = {}x{}x{} does not fit: a cluster has from 1 to 8 blocks.", cluster->m, cluster->n,
             cluster->k);
    }
  }
  if (config.stages && (*config.stages < 2 || *config.stages > max_stages)) {
    refuse("stages = {} is out of range. Choose from 2 to {}, as shared memory allows.", *config.stages,
           max_stages);
  }
  if (config.split_k && *config.split_k < 1) refuse("split_k = {} must be at least 1.", *config.split_k);
  if (config.max_sms && *config.max_sms < 1) refuse("max_sms = {} must be at least 1.", *config.max_sms);
  const bool splits = config.split_k.value_or(1) > 1 || config.cluster.value_or(Cluster{}).k > 1;
  if (splits && config.schedule == Schedule::data_parallel) {
    refuse("schedule = data_parallel does not split K, but {} does. Use schedule = split_k.",
           to_string(config));
  }
  if (config.batch_invariant &&
      (splits || config.schedule.value_or(Schedule::data_parallel) != Schedule::data_parallel)) {
    refuse("batch_invariant keeps K whole, but {} splits it. Leave out one or the other.", to_string(config));
  }
}

std::vector<Kernel> menu(const Problem& problem, const device::Spec& device, const Config& config) {
  if (problem.grouping && (config.split_k.value_or(1) > 1 || config.cluster.value_or(Cluster{}).k > 1 ||
                           config.schedule.value_or(Schedule::data_parallel) != Schedule::data_parallel))
    refuse("{} does not fit: a grouped product keeps K whole, so its schedule is data_parallel.",
           to_string(config));
  const Instructions best = instructions_for(problem, device, config);
  if (is_direct(problem)) return {direct_kernel(problem, config, best)};
  std::vector<Kernel> thin = thin_kernels(problem, config, best);
  if (config.tile && !thin.empty()) return thin;
  const char* fault = "no kernel has such consumers";
  std::vector<Kernel> kernels = kernels_with(problem, config, best, fault);
  const Instructions other = in_place(problem, best);
  const bool competes =
      bytes_of(problem.a_type()) >= 4 && !config.batch_invariant && config.repack != true &&
      std::ranges::all_of(kernels, [](const Kernel& kernel) { return kernel.repack || kernel.by_warps(); });
  const bool replaces = kernels.empty() && (bytes_of(problem.a_type()) >= 4 || !config.tile);
  if (other != best && (competes || replaces) && config.consumers != ping_pong &&
      config.cluster.value_or(Cluster{}) == Cluster{})
    std::ranges::move(kernels_with(problem, config, other, fault), std::back_inserter(kernels));
  if (kernels.empty())
    refuse("{} does not fit: {}.", config == Config{} ? "the call" : to_string(config), fault);
  std::ranges::move(thin, std::back_inserter(kernels));
  return kernels;
}

}  // namespace kukri::plan
