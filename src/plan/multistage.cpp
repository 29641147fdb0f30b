#include "plan/multistage.hpp"

#include <algorithm>
#include <cmath>

#include "plan/convolution.hpp"

namespace kukri::plan {
namespace {

using enum Consumers;

constexpr int most_sum_registers = 128;
constexpr int deepest_default = 6;

// A fit to timed launches of fp32, fp64 and complex products on Hopper. Times are in clocks of one SM.
constexpr double memory_latency = 700;
constexpr double warp_latency = 1240;
constexpr double step_overhead = 35;
constexpr double barrier_clocks = 8;
constexpr double tile_overhead = 100;
constexpr double piece_overhead = 230;
constexpr double piece_bytes_per_clock = 46;
constexpr double alone_slowness = 1.35;    ///< Of a block that has its SM to itself.
constexpr double exposed_fetching = 0.42;  ///< The share that MMAs do not hide.
constexpr double memory_slowness = 1.73;
constexpr double exposed_share = 0.43;  ///< Of the shorter of memory's time and the SM's.
constexpr double warp_launch_seconds = 1e-6;
constexpr double block_launch_seconds = 1.6e-6;
constexpr double element_instructions = 25;  ///< Of an epilogue, and more for a node that is not aligned:
constexpr double unaligned_instructions = 22;
constexpr double shared_bytes_per_clock = 128;
constexpr double l2_bytes_per_clock = 28;

/// Clocks that one of a side's stages takes: in the background if it moves in chunks, else by instructions.
struct LoadingClocks {
  double hidden = 0, exposed = 0;
};

LoadingClocks loading_clocks(const Side& side) {
  const OperandFormat& format = side.shape.format;
  const double elements = double(format.bytes()) / format.element_bytes;
  const double chunks = format.bytes() / l2_bytes_per_clock;
  if (side.run > 0) return {.hidden = std::max(chunks, elements / side.run / 4)};
  if (side.shape.loading == Loading::tma || side.gathers_chunks) return {.hidden = chunks};
  // Narrow elements also pass through registers.
  return {.exposed = elements / (format.element_bytes < 4 ? 4 : 8.4)};
}

/// Each warp reads its own rows of A and all of B. FMA reads a value once for every lane that needs it, and
/// Volta's instruction twice.
double fetching_clocks(const Kernel& kernel) {
  const Atom atom = kernel.instructions.atom;
  const double a = kernel.block.a.format.bytes(), b = kernel.block.b.format.bytes();
  const double bytes = atom == Atom::fma ? 2 * a + 16 * b : (a + 4 * b) * (atom == Atom::volta ? 2 : 1);
  return (bytes + a + b) / shared_bytes_per_clock;
}

double epilogue_clocks(const Problem& problem, const Kernel& kernel) {
  double instructions = element_instructions;
  for (const PlacedNode& node : kernel.nodes) {
    if (node.type == NodeType::direct_load || node.type == NodeType::direct_store ||
        node.type == NodeType::shifted_store || node.type == NodeType::element_store)
      instructions += unaligned_instructions;
  }
  return instructions * kernel.tile.m * kernel.tile.n * problem.b_count / 128;
}

}  // namespace

std::vector<std::pair<Consumers, Tile>> multistage_tiles(const Problem& problem, const Config& config,
                                                         Instructions with, bool only_one) {
  if (const auto& tile = config.tile) {
    const bool small = tile->m % 64 != 0 && tile->n % 64 != 0 && !config.batch_invariant;
    return {{config.consumers.value_or(small ? warp : cooperative), *tile}};
  }
  int group = 16;
  for (const Step& step : problem.steps) {
    if (step.kind == Action::Kind::reduce_groups) group = std::max(group, step.index);
  }
  const std::pair by_warp{warp, Tile{16, group, problem.sum_type() == DType::i32 ? 32 : 16}};
  if (config.consumers == warp) return {by_warp};

  // Large tiles leave room for several stages of 64 bytes a row. Small ones take whole cache lines.
  const int line = std::max(128 / std::max(bytes_of(problem.a_type()), bytes_of(problem.b_type())), 16),
            half_line = std::max(line / 2, 16);
  if (only_one)
    return {{cooperative, {64, std::max(group, problem.sum_type() == DType::c128 ? 32 : 64), half_line}}};
  std::vector<std::pair<Consumers, Tile>> tiles;
  for (const Tile& tile :
       {Tile{128, 128, half_line}, {128, 64, half_line}, {64, 64, line}, {64, 32, line}, {64, 16, line}}) {
    tiles.emplace_back(cooperative, tile);
    if (tile.m != tile.n) tiles.emplace_back(cooperative, Tile{tile.n, tile.m, tile.k});
  }
  if (bytes_of(problem.a_type()) <= 2 && with.copies_async)
    tiles.emplace_back(cooperative, Tile{128, 128, line});
  // A square share for each warp spares FMA a third of its fetches, if no stage waits in registers.
  if (with.atom == Atom::fma && with.copies_async) tiles.emplace_back(cooperative, Tile{256, 64, half_line});
  if (!config.consumers && !config.batch_invariant) tiles.push_back(by_warp);
  return tiles;
}

Swizzling swizzling_for(Atom atom, const OperandFormat& format) {
  if (format.k_major)
    return atom == Atom::fp64 && format.element_bytes == 8 ? Swizzling::pairs : Swizzling::chunks;
  return atom == Atom::fma                          ? Swizzling::none
         : atom == Atom::fp64 || atom == Atom::tf32 ? Swizzling::pairs
                                                    : Swizzling::chunks;
}

const char* multistage_fault(const Problem& problem, const Kernel& kernel) {
  if (kernel.instructions.atom == Atom::integer && kernel.tile.k % 32 != 0)
    return "for integers, K must be a multiple of 32";
  if (problem.decoding.scales_blocks() && scale_block % kernel.tile.k != 0)
    return "with scales for blocks, K must divide 128";
  return kernel.block.held_registers() > most_sum_registers + (problem.decoding.scales_blocks() ? 24 : 0)
             ? "this mainloop's tile has at most 65536 bytes of sums, such as 128x128 in fp32, or half as "
               "many with scales for blocks"
             : nullptr;
}

int multistage_room(const device::Spec& device, const Kernel& kernel, int blocks_per_sm) {
  const int reserved = device.arch >= 80 ? 1024 : 0;  // By the driver, for each block.
  const int room = (device.shared_bytes + reserved) / blocks_per_sm - reserved;
  return kernel.epilogue_bytes > room ? 0 : std::min(room / kernel.block.stage_bytes(), max_stages);
}

Residency multistage_residency(const device::Spec& device, const Config& config, const Kernel& kernel) {
  // Loads that pass through registers are only ever one step ahead.
  const auto stages_among = [&](int blocks) {
    return config.stages.value_or(
        kernel.instructions.copies_async
            ? std::clamp(multistage_room(device, kernel, blocks), blocks > 2 ? 3 : 2, deepest_default)
            : 2);
  };
  int blocks = kernel.blocks_per_sm();
  while (blocks > 1 && stages_among(blocks) > multistage_room(device, kernel, blocks)) --blocks;
  // Nothing keeps several blocks to one SM, so max_sms allows only one for each.
  return {stages_among(std::max(blocks, 2)), config.max_sms ? 1 : blocks};
}

Cost multistage_cost(const Problem& problem, const device::Spec& device, const Kernel& kernel,
                     const Launch& launch) {
  const ScheduleRequest& request = launch.request;
  const Tile& tile = kernel.tile;
  const double hertz = clock_hertz(device);
  const auto [turns, steps] = launch.longest_share();
  // Blocks start as those of the stream's previous kernel end, so the first SMs to end are filled up.
  const double sm_workers = request.workers > device.sms && !kernel.by_warps()
                                ? launch.blocks_per_sm
                                : std::ceil(double(request.workers) / device.sms);

  // A step keeps the SM's units busy for a time, and its worker waits for a time that the others can fill.
  const double multiplying = double(tile.m) * tile.n * kernel.used_depth * problem.b_count /
                             peak_rate(problem, device, kernel.instructions) * hertz;
  double busy = 0, waiting = warp_latency;
  if (kernel.by_warps()) {
    busy = multiplying + (tile.m + tile.n * problem.b_count) * tile.k *
                             (kernel.instructions.atom == Atom::fma ? 2.4 : 0.135);
  } else {
    const double fetching = fetching_clocks(kernel) * kernel.used_depth / tile.k;
    const LoadingClocks a = loading_clocks(kernel.rows), b = loading_clocks(kernel.columns);
    busy = std::max({multiplying, fetching, a.hidden + b.hidden}) + a.exposed + b.exposed +
           exposed_fetching * fetching + barrier_clocks;
    waiting =
        std::max(step_overhead, memory_latency / (launch.stages - 1) - busy) + (alone_slowness - 1) * busy;
  }
  const double epilogue = epilogue_clocks(problem, kernel);
  const double alone =
      steps * (busy + waiting) + turns * (epilogue + (kernel.by_warps() ? 0 : tile_overhead));

  Cost cost{.busiest_sm = std::max(alone, sm_workers * (steps * busy + turns * epilogue)) / hertz,
            .memory = memory_slowness * limit_of(problem, device).memory,
            .overhead = kernel.by_warps() ? warp_launch_seconds : block_launch_seconds};
  // Under Stream-K, workers are at different places in K, and share less of L2.
  if (request.group_tiles > 1) cost.busiest_sm *= 1.05;
  if (request.shared_tiles > 0) {
    cost.overhead +=
        (launch.pieces() + 1) *
        (piece_overhead + tile.m * tile.n * problem.b_count * kernel.sum_bytes / piece_bytes_per_clock) /
        hertz;
  }
  for (const Side* side : {&kernel.rows, &kernel.columns}) {
    if (!side->repacked) continue;
    const double bytes = double(repacked_bytes(problem, *side, problem.arrays[side->first_array]));
    cost.repack += launch_seconds + 2 * bytes * side->shape.format.parts / device.bytes_per_second;
  }
  cost.repack += reordering_seconds(problem, device);
  cost.total = cost.repack + cost.overhead + std::max(cost.busiest_sm, cost.memory) +
               exposed_share * std::min(cost.busiest_sm, cost.memory);
  return cost;
}

}  // namespace kukri::plan
