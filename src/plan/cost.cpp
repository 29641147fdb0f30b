#include "plan/cost.hpp"

#include <algorithm>
#include <cmath>

namespace kukri::plan {

double P[64] = {
    /*0 ns per clock*/ 0.53,
    /*1 smem*/ 0.85,
    /*2 step overhead clk*/ 110,
    /*3 sm bytes/ns*/ 95,
    /*4 latency ns*/ 900,
    /*5 energy mma*/ 0.58,
    /*6 energy smem*/ 0.02,
    /*7 energy l2*/ 0.06,
    /*8 l2 B/ns*/ 6500,
    /*9 dram eff*/ 0.91,
    /*10 launch*/ 2000,
    /*11 overlap gain*/ 500,
    /*12 cluster*/ 200,
    /*13 cluster sum*/ 500,
    /*14 grid sum*/ 1800,
    /*15 sum B/ns*/ 50,
    /*16 epi fixed*/ 400,
    /*17 epi instr*/ 1.5,
    /*18 shifted B/clk*/ 25,
    /*19 unaligned launch*/ 700,
    /*20 repack fixed*/ 2000,
    /*21 repack B/ns*/ 3500,
    /*22 warp launch*/ 1600,
    /*23 warp step*/ 600,
    /*24 warp clk/elem*/ 0.12,
    /*25 shifted store*/ 3,
    /*26 direct store*/ 14,
    /*27 store B/ns/sm*/ 45,
    /*28 box*/ 30,
    /*29 piece ns*/ 250,
    /*30 energy dram*/ 0.02,
    /*31 pp launch*/ 100,
    /*32 spill*/ 1.0,
    /*33 line misalign*/ 1.3,
    /*34 tile overhead*/ 100, /*35 idle share*/ 0.7, /*36 few stages*/ 0.1,
};

namespace {

constexpr double peak_clock = 1.83e9;
constexpr double sm_products_per_clock = 2048;

double side_bytes(const Problem& problem, int array, int64_t extent) {
  return 2.0 * double(extent) * double(problem.k) * double(distinct_matrices(problem, problem.arrays[array]));
}

double epilogue_bytes(const Problem& problem) {
  double bytes = 0;
  for (const Step& step : problem.steps) {
    if (step.kind != Action::Kind::operand && step.kind != Action::Kind::store &&
        step.kind != Action::Kind::reduce)
      continue;
    const Strided& array = problem.arrays[step.index];
    bytes += double(array.row_stride != 0 ? problem.m : 1) *
             double(array.column_stride != 0 ? problem.n : 1) *
             double(distinct_matrices(problem, array) * bytes_of(array.type));
  }
  return bytes;
}

double operand_bytes(const Problem& problem) {
  return side_bytes(problem, 0, problem.m) + side_bytes(problem, 1, problem.n) * problem.b_count;
}

/// Instructions for each element of the tile.
double epilogue_instructions(const Problem& problem, const Kernel& kernel) {
  double count = 0;
  for (size_t i = 0; i < problem.steps.size(); ++i) {
    const Step& step = problem.steps[i];
    const NodeType node = kernel.nodes[i].type;
    count += step.operation   ? step.operation->instructions
             : step.reduction ? step.reduction->instructions
             : step.function  ? 16
                              : 0;
    count += node == NodeType::direct_load || node == NodeType::direct_store ? P[26]
             : node == NodeType::shifted_store                               ? P[25] + P[17]
             : node == NodeType::none                                        ? 0
                                                                             : P[17];
  }
  return count;
}

/// A maximum that grows a little where several limits are close, as real times do.
double smooth_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) sum += time * time * time * time * time * time * time * time;
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

Cost by_warps(const Problem& problem, const device::Spec& device, const Kernel& kernel,
              const Launch& launch) {
  const Tile& tile = kernel.tile;
  const double tiles = double(launch.cluster_tiles());
  const double steps = launch.request.steps;
  const double sm_tiles = WarpShape::block_warps * std::ceil(tiles / WarpShape::block_warps / device.sms);
  const double loads = (tile.m + tile.n * problem.b_count) * tile.k * steps;
  const double tile_clocks = P[24] * loads + tile.m * tile.n * epilogue_instructions(problem, kernel) / 128;
  Cost cost;
  cost.busiest_sm = P[0] * tile_clocks * sm_tiles + std::ceil(tiles / launch.request.workers) * steps * P[23];
  cost.memory = (operand_bytes(problem) + epilogue_bytes(problem)) / (device.bytes_per_second * 1e-9 * P[9]);
  cost.overhead = P[22];
  return cost;
}

Cost by_blocks(const Problem& problem, const device::Spec& device, const Kernel& kernel,
               const Launch& launch) {
  const BlockShape& block = kernel.block;
  const ScheduleRequest& request = launch.request;
  const double rows = kernel.tile.m * block.a.format.parts;
  const double columns = kernel.tile.n * block.b.format.parts;
  const double depth = kernel.tile.k;
  const double resident =
      std::min(request.workers, device.cluster_sms[launch.cluster_size()] / launch.cluster_size());
  const double units = double(launch.units());
  const double whole_tiles = double(launch.cluster_tiles() - request.shared_tiles);
  const double unit_steps =
      std::ceil(double(request.group_tiles) * request.steps / request.group_units / request.cluster_k);
  const double turns = std::ceil((units + whole_tiles) / resident);
  const double unit_turns = std::ceil(units / resident);
  const double steps =
      unit_turns * unit_steps + (turns - unit_turns) * ceil_div(request.steps, request.cluster_k);
  const double pieces =
      turns + (request.group_tiles > 1 ? std::ceil(double(request.group_tiles) / request.group_units) : 0);

  // One step on one SM.
  const double mma_clocks = rows * columns * depth / sm_products_per_clock;
  const double shared_clocks = (rows / 64 * (64 + columns) + rows + columns) * depth * 2 / 128;
  double thread_bytes = 0, boxes = 0, l2_bytes = 0, live_bytes = 0;
  Cost cost;
  for (const Side* side : {&kernel.rows, &kernel.columns}) {
    const OperandFormat& format = side->shape.format;
    const Strided& array = problem.arrays[side->first_array];
    const bool tma = side->shape.loading == Loading::tma;
    const bool on_lines =
        side->repacked || (format.k_major ? array.row_stride : array.column_stride) % 32 == 0;
    const double inside = double(side->extent) / double(round_up(side->extent, format.extent)) *
                          double(problem.k) / (request.steps * depth);
    const double bytes = format.bytes() * inside * (on_lines ? 1 : P[33]);
    thread_bytes += tma ? 0 : format.bytes() * (side->shape.loading == Loading::elements ? 4 : 1);
    boxes += tma ? format.parts * format.part().columns / format.part().slab_columns() : 0;
    live_bytes += bytes;
    l2_bytes += bytes / (side == &kernel.rows ? request.cluster_n : request.cluster_m);
    if (side->repacked)
      cost.repack += 2 * side_bytes(problem, side->first_array, side->extent) * format.parts / P[21];
  }
  if (kernel.repack) cost.repack += P[20];
  const double step = smooth_max(
      {P[0] * mma_clocks, P[0] * P[1] * shared_clocks, P[0] * (P[2] + P[28] * boxes), live_bytes / P[3],
       P[0] * thread_bytes / P[18], P[4] / std::max(1.0, launch.stages - 1.0) * (steps > launch.stages)});

  const double all_steps =
      double(launch.cluster_tiles()) * request.cluster_m * request.cluster_n * request.steps;
  const double tiles = double(request.tiles_m) * request.tiles_n * request.batches;
  const double output_bytes = epilogue_bytes(problem);
  const double epilogue =
      P[16] + std::max(P[0] * kernel.tile.m * kernel.tile.n * epilogue_instructions(problem, kernel) / 128,
                       output_bytes / tiles / P[27]);
  const double sum_bytes = 4 * rows * columns;
  double adding = request.cluster_k > 1
                      ? P[13] + sum_bytes / P[15] * (kernel.needs_whole_team ? request.cluster_k - 1 : 1)
                      : 0;
  if (request.shared_tiles > 0) {
    const double parts =
        std::ceil(double(request.group_units) / request.group_tiles) + (request.group_tiles > 1 ? 0.5 : 0);
    adding += P[14] + parts * (P[29] * std::min(1.0, block.thread_sums() / 48.0) +
                               sum_bytes / request.cluster_k / P[15]);
  }
  // Ping-pong hides an epilogue behind the other team's MMAs.
  const double exposed =
      block.teams > 1 ? P[34] + std::max(0.0, epilogue - steps / pieces * step) / 2 : epilogue;
  cost.busiest_sm =
      steps * step + (pieces - 1) * exposed + (request.cluster_k > 1 ? (turns - 1) * (adding + P[10]) : 0);

  // Operands that a wave cannot keep in L2 are read again by the next.
  const double once = operand_bytes(problem);
  const double wave_tiles =
      std::min(resident * request.cluster_m * request.cluster_n, double(request.tiles_m) * request.tiles_n);
  const double by_waves = tiles / wave_tiles * 4 * std::sqrt(wave_tiles * rows * columns) * double(problem.k);
  const double smaller = 2.0 * double(std::min(problem.m, problem.n)) * double(problem.k);
  double reads = smaller > double(device.l2_bytes) / 3 ? std::max(once, by_waves) : once;
  if (request.group_tiles > 1 && once > double(device.l2_bytes) / 2) {
    reads = std::max(reads, P[32] * 0.5 * l2_bytes * request.shared_tiles * request.cluster_m *
                                request.cluster_n * request.steps);
  }
  const double memory_bytes =
      (kernel.repack && once < double(device.l2_bytes) / 2 ? 0 : reads) + output_bytes;
  const double partials = 2 * double(launch.units()) * request.cluster_m * request.cluster_n * sum_bytes;
  cost.memory = memory_bytes / (device.bytes_per_second * 1e-9 * P[9]);
  cost.l2 = (all_steps * l2_bytes + output_bytes + partials) / (P[8] * device.sms / 132);
  cost.power = all_steps * (P[5] * mma_clocks + P[6] * shared_clocks + P[7] * l2_bytes / 64) / device.sms + P[30] * cost.memory + P[35] * (pieces - 1) * exposed + P[36] * steps * step / (launch.stages * launch.stages);
  const bool beside_previous =
      block.blocks_per_sm() > 1 && 2 * kernel.shared_bytes(launch.stages) < device.shared_bytes;
  cost.overhead = P[10] - (beside_previous ? P[11] : 0) + (launch.cluster_size() > 1 ? P[12] : 0) +
                  (block.loads_by_threads() ? P[19] : 0) + (block.teams > 1 ? P[31] : 0) + adding + epilogue;
  return cost;
}

}  // namespace

Cost estimate(const Problem& problem, const device::Spec& device, const Kernel& kernel,
              const Launch& launch) {
  Cost cost = (kernel.by_warps() ? by_warps : by_blocks)(problem, device, kernel, launch);
  for (double* part : {&cost.repack, &cost.busiest_sm, &cost.power, &cost.l2, &cost.memory, &cost.overhead})
    *part *= 1e-9;
  cost.total =
      cost.repack + cost.overhead + smooth_max({std::max(cost.busiest_sm, cost.power), cost.l2, cost.memory});
  return cost;
}

Limit limit_of(const Problem& problem, const device::Spec& device) {
  return {.arithmetic = problem.flops() / (2 * sm_products_per_clock * peak_clock * device.sms),
          .memory = problem.empty()
                        ? 0
                        : (operand_bytes(problem) + epilogue_bytes(problem)) / device.bytes_per_second};
}

}  // namespace kukri::plan
