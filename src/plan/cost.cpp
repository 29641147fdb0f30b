#include "plan/cost.hpp"

#include <algorithm>
#include <cmath>

#include "plan/cost_constants.hpp"
#include "plan/direct.hpp"
#include "plan/groups.hpp"
#include "plan/multistage.hpp"
#include "plan/thin.hpp"

namespace kukri::plan {
namespace {

constexpr double sm_products_per_clock = 2048;
// From profiles and a few timed launches, and no part of the fit.
constexpr double promotion_latency_clocks = 240;
constexpr double converted_latency_clocks = 90;  ///< The same, where converting overlaps it.
constexpr double window_time = 2.4;       ///< Nanoseconds in which TMA's im2col mode brings one pixel's box.
constexpr double crowded_cluster = 1200;  ///< Nanoseconds, where a wide cluster's blocks may share SMs.
constexpr double fp8_step_clocks = 100;   ///< In which neither warpgroup multiplies.
constexpr double instructions_per_weight = 3.75;
constexpr double conversion_latency_clocks = 430;  ///< Of one warpgroup, for each 64 rows,
constexpr double conversion_latency_share = 0.43;  ///< and the share of its MMAs that it waits for.
constexpr double sparse_share = 1.15;              ///< Shared memory limits sparse MMAs,
constexpr double sparse_block_clocks = 52;         ///< and gives them 64 rows of a weight in this.
constexpr double chunk_store_instructions = 2;
constexpr double element_store_instructions = 6;
constexpr double column_merge_instructions = 192;  ///< For each span, whose shuffles overlap.
constexpr double transposed_row_clocks = 1.4;
constexpr double streamed_beside_threads = 36;  ///< Bytes a nanosecond, while threads load short rows.
constexpr double grouped_cluster_share = 1.04;
// A guess. Single warps take one sector of a row at a time, and of long rows those lie far apart in memory.
constexpr int longest_warp_row = 512;
constexpr double sector_reads_cost = 1.5;

double side_bytes(const Problem& problem, int array, int64_t extent) {
  if (problem.convolution) return problem.convolution->factors.at(array).bytes;
  const auto& packed = problem.decoding.packed;
  const double element = array > 0 && packed
                             ? double(packed->block_bytes()) / (PackedFormat::columns * packed->depth())
                             : bytes_of(problem.arrays[array].type);
  return element * double(extent) * double(problem.k) *
         double(distinct_matrices(problem, problem.arrays[array]));
}

double operand_bytes(const Problem& problem) {
  return side_bytes(problem, 0, problem.m) + side_bytes(problem, 1, problem.n) * problem.b_count;
}

double epilogue_bytes(const Problem& problem) {
  using enum Action::Kind;
  double bytes = 0;
  for (const Step& step : problem.steps) {
    if (step.kind != operand && step.kind != store && step.kind != reduce) continue;
    const Strided& array = problem.arrays[step.index];
    if (is_folded(problem, step.index)) {
      bytes += problem.convolution->result_elements * bytes_of(array.type);
      continue;
    }
    bytes +=
        double(array.row_stride != 0 ? problem.m : 1) * double(array.column_stride != 0 ? problem.n : 1) *
        double(distinct_matrices(problem, array) * bytes_of(array.type)) / (step.by_spans ? scale_block : 1);
  }
  return bytes;
}

/// How much longer threads take over a stage than if they moved whole chunks.
double slowness(const Side& side) {
  if (side.gathers_chunks) return 0.5;  // They need no shifting.
  return side.run > 0 ? double{sizeof(Chunk)} / (side.run * side.shape.format.element_bytes) : 4;
}

/// A maximum that grows a little where several limits are close, as real times do.
double smooth_max(std::initializer_list<double> times) {
  double sum = 0;
  for (const double time : times) {
    const double fourth = (time * time) * (time * time);
    sum += fourth * fourth;
  }
  return std::sqrt(std::sqrt(std::sqrt(sum)));
}

/// Its times are in nanoseconds.
class Estimate {
 public:
  Estimate(const Estimator& whole, const Kernel& kernel, const Launch& launch)
      : whole_(whole),
        problem_(whole.problem),
        device_(whole.device),
        kernel_(kernel),
        launch_(launch),
        request_(launch.request),
        clock_(whole.clock) {}

  Cost by_warps() const {
    const Tile& tile = kernel_.tile;
    const auto tiles = double(launch_.cluster_tiles());
    const double sm_tiles = WarpShape::block_warps * std::ceil(tiles / WarpShape::block_warps / device_.sms);
    const double loads =
        (tile.m * (in_pairs(problem_, kernel_.rows) ? fit.pair_share : 1) +
         tile.n * problem_.b_count * (in_pairs(problem_, kernel_.columns) ? fit.pair_share : 1)) *
        tile.k;
    const double clocks =
        fit.warp_load_clocks * loads * request_.steps + fit.warp_epilogue_share * epilogue_clocks();
    const double one_tile = request_.steps * fit.warp_step + fit.warp_alone * clock_ * clocks;
    const double reads = whole_.operand_bytes * (problem_.k > longest_warp_row ? sector_reads_cost : 1);
    return {.busiest_sm = smooth_max({clock_ * clocks * sm_tiles, one_tile * std::ceil(sm_tiles / 16)}),
            .l2 = scattered_writes(),
            .memory = memory_time(reads),
            .overhead = fit.warp_launch};
  }

  Cost by_blocks() const {
    const BlockShape& block = kernel_.block;
    const int size = launch_.cluster_size();
    // Half an SM's shared memory lets the stream's next kernel set itself up early.
    const bool leaves_room =
        block.blocks_per_sm() > sharing() && 2 * kernel_.shared_bytes(launch_.stages) < device_.shared_bytes;
    const double resident =
        std::min(request_.workers, device_.cluster_sms[size] / size * launch_.blocks_per_sm);
    const auto units = double(launch_.units());
    const double turns =
        std::ceil((units + double(launch_.cluster_tiles() - request_.shared_tiles)) / resident);
    const double unit_turns = std::ceil(units / resident);
    const double unit_steps =
        std::ceil(double(request_.group_tiles) * request_.steps / request_.group_units / request_.cluster_k);
    const double steps =
        unit_turns * unit_steps + (turns - unit_turns) * ceil_div(request_.steps, request_.cluster_k);
    const double pieces =
        turns +
        (request_.group_tiles > 1 ? std::ceil(double(request_.group_tiles) / request_.group_units) : 0);

    const Loads loads = step_loads();
    const double step = step_time(loads, steps);
    const double epilogue = epilogue_time();
    const double in_cluster = cluster_sum_time();
    const double in_grid = grid_sum_time();
    // Ping-pong hides what follows a mainloop behind the other team's MMAs.
    const auto exposed = [&](double time, double behind) {
      return block.teams > 1 ? fit.handover + std::max(0.0, time - behind * step) / 2 : time;
    };
    const bool ends_split = unit_turns == turns;
    const double blocks_steps =
        double(launch_.cluster_tiles()) * request_.cluster_m * request_.cluster_n * request_.steps;
    const double partial_bytes = 2 * units * request_.cluster_m * request_.cluster_n * sum_bytes();

    Cost cost;
    cost.repack = repack_time();
    cost.l2 = (blocks_steps * loads.l2_bytes + partial_bytes) / (fit.l2_bytes_per_sm * device_.sms) +
              scattered_writes();
    cost.busiest_sm =
        steps * step + (pieces - 1) * exposed(epilogue, steps / pieces) + fit.l2_drag * cost.l2 +
        (unit_turns - (ends_split ? 1 : 0)) * exposed(fit.early_sum_share * in_grid, unit_steps) +
        (request_.cluster_k > 1 ? (turns - 1) * (in_cluster + fit.next_wave) : 0);
    // Splitting the last of several waves gains little at best, and costs workspace.
    if (units > 0 && turns > 1) cost.busiest_sm *= 1.028;
    // Blocks with a ragged tile run ahead of the others, and too many requests at once scatter memory's rows.
    const bool shares_lines = request_.tiles_n > 1 && kernel_.tile.n % 64 != 0;
    const double ragged = double(launch_.cluster_tiles()) * request_.cluster_m * request_.cluster_n *
                          kernel_.tile.m * kernel_.tile.n /
                          (double(kernel_.rows.extent) * double(kernel_.columns.extent) * request_.batches);
    cost.memory = memory_time(memory_reads(resident) + fit.partials_in_memory * partial_bytes +
                              (fit.ragged_cost * (std::min(ragged, 1.5) - 1) +
                               (shares_lines ? fit.shared_lines_cost : 0)) *
                                  whole_.epilogue_bytes) *
                  (1 + fit.deep_queue * launch_.stages * block.stage_bytes() / device_.shared_bytes);
    cost.overhead =
        fit.launch - (leaves_room ? fit.early_start : 0) + (size > 1 ? fit.cluster_launch : 0) +
        (block.loads_by_threads() ? fit.threads_launch : 0) + (block.teams > 1 ? fit.ping_pong_launch : 0) +
        fit.queue_start * loads.queue + fit.short_row_start * loads.short_row_queue + in_cluster +
        (ends_split ? in_grid : 0) + fit.last_epilogue_share * epilogue +
        // Steps dealt evenly leave workers at different places in K, where they share little of L2.
        (request_.group_tiles > 1 ? scattered_reads(loads, unit_steps * step) : 0);
    return cost;
  }

 private:
  /// What one block takes in for one step.
  struct Loads {
    double bytes = 0;  ///< Those inside the matrices.
    double l2_bytes = 0;
    double thread_bytes = 0;
    double boxes = 0;
    double windows = 0;
    double short_row_queue = 0;
    double queue = 0;  ///< How many blocks want the same lines at once, if L2 cannot merge their requests.
  };

  /// How many blocks the busiest SM runs at once.
  int sharing() const {
    return request_.workers * launch_.cluster_size() > device_.cluster_sms[launch_.cluster_size()]
               ? launch_.blocks_per_sm
               : 1;
  }
  double rows() const { return kernel_.tile.m * kernel_.block.a.format.parts; }
  double columns() const { return kernel_.tile.n * kernel_.block.b.format.parts; }
  double sum_bytes() const { return kernel_.sum_bytes * rows() * columns(); }
  double tiles() const { return double(request_.tiles_m) * request_.tiles_n * request_.batches; }
  double memory_rate() const { return device_.bytes_per_second * 1e-9 * fit.memory_share; }
  double memory_time(double reads) const {
    return (reads + fit.write_cost * whole_.epilogue_bytes) / memory_rate();
  }

  Loads step_loads() const {
    Loads loads;
    for (const Side* side : {&kernel_.rows, &kernel_.columns}) {
      const OperandFormat& format = side->shape.format;
      if (side->packed) {
        loads.bytes += side->shape.bytes();
        loads.l2_bytes += side->shape.bytes();
        loads.boxes += rows() / PackedFormat::columns;
        continue;
      }
      const Strided& array = problem_.arrays[side->first_array];
      const TileFormat part = format.part();
      const int64_t pitch =
          side->repacked ? 0
                         : format.element_bytes * (format.k_major ? array.row_stride : array.column_stride);
      const double off_line = pitch % 32 != 0    ? fit.off_sector_cost
                              : pitch % 128 != 0 ? fit.off_line_cost
                                                 : 1;
      const double inside = double(side->extent) / double(round_up(side->extent, format.extent)) *
                            double(problem_.k) / (double(request_.steps) * kernel_.tile.k);
      const double bytes =
          format.bytes() * inside * off_line *
          (part.slab_bytes() < 128 ? 1 + fit.narrow_cost * (128.0 / part.slab_bytes() - 1) : 1);
      loads.bytes += bytes + fit.outside_cost * format.bytes() * (1 - inside);
      const int cluster = side == &kernel_.rows ? request_.cluster_n : request_.cluster_m;
      const int sharers = ceil_div(side == &kernel_.rows ? request_.tiles_n : request_.tiles_m, cluster);
      // Many requests for one line at one time are merged on the way, and a few are not.
      // Every block reads the same filter at about the same time, so a cluster saves nothing on it.
      const bool filter =
          problem_.convolution && problem_.convolution->pass != Pass::weight_grad && side->first_array > 0;
      loads.l2_bytes += bytes / (filter ? 1 : cluster) * (sharers > 1 ? 1 + fit.few_sharers / sharers : 1);
      if (side->shape.loading == Loading::tma) {
        loads.boxes += double(format.parts * part.columns) / part.slab_columns();
        if (side->run > 0 && side->first_array == 0 && format.k_major)
          loads.windows = double(part.rows) * part.columns / part.slab_columns();
        const double unmerged = (pitch % 32 != 0    ? 1
                                 : pitch % 128 != 0 ? fit.queue_share
                                                    : 0) +
                                fit.narrow_queue * (128.0 / part.slab_bytes() - 1);
        loads.queue += unmerged * std::min(sharers, request_.workers);
      } else {
        loads.thread_bytes +=
            format.bytes() * (side->shape.loading == Loading::elements ? slowness(*side) : 1);
        if (side->short_rows) loads.short_row_queue = std::min(sharers, request_.workers);
      }
    }
    return loads;
  }

  double step_time(const Loads& loads, double steps) const {
    // The depth of 16-bit elements that takes the tensor cores as long.
    const double depth = kernel_.tile.k * sm_products_per_clock * clock_hertz(device_) /
                         peak_rate(problem_, device_, kernel_.instructions);
    const double mma = sharing() * rows() * columns() * depth / sm_products_per_clock;
    // Floats that are read across their rows meet in two banks.
    const double a_rows = converts_weights(problem_) ? 0 : kernel_.rows_in_registers ? 128 : 64;
    const double shared = fit.shared_share * rows() / 64 * (a_rows + columns()) * depth * 2 / 128;
    const double issue =
        fit.step_clocks + fit.box_clocks * loads.boxes +
        (loads.thread_bytes > 0 ? fit.thread_step_clocks + loads.thread_bytes / fit.thread_bytes_per_clock
                                : 0);
    // A stage waits for its slowest line, and the more of them come from memory, the slower that is.
    const double from_memory =
        std::min(1.0, whole_.operand_bytes / (steps * memory_rate() * std::max(clock_ * mma, 100.0)));
    const double latency = steps > launch_.stages ? (fit.load_latency + fit.memory_latency * from_memory) /
                                                        (launch_.stages - 1.5)
                                                  : 0;
    const double streaming = loads.short_row_queue > 0 && steps > launch_.stages
                                 ? from_memory * kernel_.block.stage_bytes() / streamed_beside_threads
                                 : 0;
    return std::max(std::max(clock_ * std::max(mma, between_mmas(mma)), window_time * loads.windows),
                    smooth_max({clock_ * mma * fit.mma_blend, clock_ * shared, clock_ * issue,
                                sharing() * loads.bytes / fit.sm_bytes, streaming,
                                fit.queue_step * loads.queue + fit.short_row_step * loads.short_row_queue,
                                latency})) *
           (1 + fit.few_stages / (launch_.stages * launch_.stages));
  }

  /// The clocks of a step whose consumers also promote or convert. Each warpgroup has one warp on each
  /// scheduler.
  double between_mmas(double mma) const {
    const BlockShape& block = kernel_.block;
    const double row_blocks = rows() / 64;
    const bool sparse = problem_.decoding.packed && problem_.decoding.packed->sparse();
    const bool converts = converts_weights(problem_) && !sparse;
    const double converting =
        converts ? sharing() * instructions_per_weight * rows() * kernel_.tile.k / 128 : 0;
    if (sparse && !kernel_.promotes)
      return (sparse_share * mma + sparse_block_clocks * row_blocks) * (block.team_warpgroups == 1 ? 1.4 : 1);
    if (converts && !kernel_.promotes) {
      const double alone =
          (conversion_latency_clocks * row_blocks + conversion_latency_share * mma / sharing()) /
          block.team_warpgroups;
      return std::cbrt(std::pow(alone, 3) + std::pow(std::max(mma, converting + mma / 4), 3));
    }
    if (!kernel_.promotes) return 0;
    const double runs = (converts && problem_.decoding.packed ? problem_.decoding.packed->groups() : 1);
    const double waits = row_blocks * runs * block.sum_words *
                         (converts ? converted_latency_clocks : promotion_latency_clocks);
    const double adding =
        rows() * columns() / 128 * runs * block.sum_words * (problem_.a_type() == DType::i8 ? 4 : 1);
    // A warpgroup multiplies, waits and adds in turn, so only another one fills its gaps.
    return std::max({converting + adding, (mma + converting + waits + adding) / block.team_warpgroups,
                     kernel_.instructions.splits ? 0 : mma + fp8_step_clocks});
  }

  double epilogue_clocks() const {
    double count = 0;
    for (size_t i = 0; i < problem_.steps.size(); ++i) {
      const Step& step = problem_.steps[i];
      const NodeType node = kernel_.nodes[i].type;
      count += fit.operation_share * (step.operation   ? step.operation->instructions
                                      : step.reduction ? step.reduction->instructions
                                      : step.function  ? 16
                                                       : 0);
      if (node == NodeType::column_reduction) count += column_merge_instructions / kernel_.epilogue.span;
      // Single warps were fitted with shifted stores alone.
      const bool shifted =
          node == NodeType::shifted_store || (node == NodeType::chunk_store && kernel_.by_warps());
      count += node == NodeType::direct_load || node == NodeType::direct_store ? fit.direct_instructions
               : shifted                                                       ? fit.shifted_instructions
               : node == NodeType::element_store                               ? element_store_instructions
               : node == NodeType::chunk_store                                 ? chunk_store_instructions
               : node == NodeType::none                                        ? 0
                                                                               : fit.node_instructions;
    }
    return count * kernel_.tile.m * kernel_.tile.n / 128;
  }

  double epilogue_time() const {
    const double issuing =
        clock_ * epilogue_clocks() * (kernel_.block.team_warpgroups == 1 ? fit.one_warpgroup : 1);
    const double transposing =
        clock_ * transposed_row_clocks * kernel_.tile.m / 16 * kernel_.tile.n *
        double(std::ranges::count(kernel_.nodes, NodeType::transposed_store, &PlacedNode::type));
    return fit.epilogue +
           smooth_max({issuing, transposing, whole_.epilogue_bytes / tiles() / fit.sm_store_bytes});
  }

  /// L2 takes a write of less than a sector no faster than a whole one.
  double scattered_writes() const {
    double writes = 0;
    for (size_t i = 0; i < problem_.steps.size(); ++i) {
      if (problem_.steps[i].kind != Action::Kind::store) continue;
      const Strided array = kernel_.oriented(problem_.arrays[problem_.steps[i].index]);
      const int bytes = bytes_of(array.type);
      const bool aligned = array.misalignment == 0 && array.row_stride * bytes % 16 == 0;
      const double pieces = ceil_div(kernel_.tile.n, kernel_.epilogue.piece(bytes).columns);
      const double each =
          kernel_.nodes[i].type == NodeType::direct_store
              ? fit.direct_writes
              : bytes / 32.0 + (aligned ? fit.piece_writes * pieces : fit.shifted_writes) /
                                   double(std::min<int64_t>(kernel_.tile.n, kernel_.columns.extent));
      writes += each * double(problem_.m) * double(problem_.n) * request_.batches;
    }
    return writes / (fit.writes_per_sm * device_.sms);
  }

  double cluster_sum_time() const {
    const int blocks = request_.cluster_k;
    if (blocks == 1) return 0;
    const double warps = kernel_.block.team_warps();
    const double owned = kernel_.needs_whole_team ? 1 : std::ceil(warps / blocks) / warps;
    return fit.cluster_sum + sum_bytes() * owned * (blocks - 1) / fit.cluster_sum_bytes +
           (blocks > 2 ? fit.wide_cluster + (launch_.blocks_per_sm > 1 ? crowded_cluster : 0) : 0);
  }

  double grid_sum_time() const {
    if (request_.shared_tiles == 0) return 0;
    const double parts = launch_.pieces() + (request_.group_tiles > 1 ? 0.5 : 0);
    return fit.grid_sum + parts * (fit.flight * kernel_.block.thread_sums() / 64 +
                                   sum_bytes() / request_.cluster_k /
                                       std::sqrt(adding_blocks(kernel_, launch_)) / fit.grid_sum_bytes);
  }

  double repack_time() const {
    double bytes = 0;
    for (const Side* side : {&kernel_.rows, &kernel_.columns}) {
      if (side->repacked)
        bytes += (side->planes > 1 ? 2.5 : 2) * side_bytes(problem_, side->first_array, side->extent) *
                 side->shape.format.parts;
    }
    const bool transposes = (kernel_.rows.repacked && kernel_.rows.short_rows) ||
                            (kernel_.columns.repacked && kernel_.columns.short_rows);
    // After a split kernel comes its fallback, which ends at once.
    return kernel_.repack
               ? fit.repack_launch * (kernel_.instructions.splits ? 4.5 : 1) +
                     (transposes ? fit.transposing : 0) + bytes / (fit.repack_share * memory_rate())
               : 0;
  }

  /// Operands that L2 cannot keep are read again by each wave.
  double memory_reads(double resident) const {
    const double once = whole_.operand_bytes;
    const auto cache = double(device_.l2_bytes);
    if (kernel_.repack && once < cache / 2) return 0;
    if (problem_.convolution) return once;
    const double line_bytes =
        double(problem_.k) * kernel_.columns.shape.format.element_bytes * kernel_.columns.planes;
    if (double(std::min(problem_.m, problem_.n)) * line_bytes <= cache / 3) return once;
    const double wave_tiles = std::min(resident * request_.cluster_m * request_.cluster_n,
                                       double(request_.tiles_m) * request_.tiles_n);
    // A wave of pieces covers fewer tiles, which share less.
    const double split =
        request_.group_tiles == 1 ? double(request_.shared_tiles) / double(launch_.cluster_tiles()) : 0;
    const double more = launch_.cluster_tiles() > request_.workers
                            ? 1 + split * (std::sqrt(request_.group_units) - 1) * fit.piece_misses
                            : 1;
    return more *
           std::max(once, tiles() / wave_tiles * 2 * std::sqrt(wave_tiles * rows() * columns()) * line_bytes);
  }

  double scattered_reads(const Loads& loads, double behind) const {
    const double misses =
        std::min(1.0, whole_.operand_bytes / double(device_.l2_bytes) * fit.scattered_misses);
    const double bytes = misses * loads.l2_bytes * request_.shared_tiles * request_.cluster_m *
                         request_.cluster_n * request_.steps;
    return fit.scattered_cost *
           std::max(0.0, std::min(bytes, 8 * whole_.operand_bytes) / memory_rate() - behind / 2);
  }

  const Estimator& whole_;
  const Problem& problem_;
  const device::Spec& device_;
  const Kernel& kernel_;
  const Launch& launch_;
  const ScheduleRequest& request_;
  double clock_;
};

}  // namespace

Estimator::Estimator(const Problem& problem, const device::Spec& device)
    : problem(problem),
      device(device),
      operand_bytes(plan::operand_bytes(problem)),
      epilogue_bytes(plan::epilogue_bytes(problem)) {
  // The busier the tensor cores, the lower the clock that the card's power allows.
  const Limit limit = limit_of(problem, device);
  clock = fit.idle_clock + fit.busy_clock * limit.arithmetic / (limit.arithmetic + limit.memory / 2 + 4e-6);
}

Cost Estimator::operator()(const Kernel& kernel, const Launch& launch) const {
  if (problem.grouping) {
    const Typical typical = typical_of(problem, kernel, launch);
    Cost cost = Estimator(typical.problem, device)(typical.kernel, typical.launch);
    cost.total *=
        typical.share * (launch.cluster_size() > 1 && problem.grouping.of_rows() ? grouped_cluster_share : 1);
    return cost;
  }
  if (kernel.direct) return direct_cost(problem, device);
  if (kernel.thin) return thin_cost(problem, device, kernel, launch);
  if (kernel.instructions.atom != Atom::wgmma) return multistage_cost(problem, device, kernel, launch);
  const Estimate parts(*this, kernel, launch);
  Cost cost = kernel.by_warps() ? parts.by_warps() : parts.by_blocks();
  for (double* part : {&cost.repack, &cost.busiest_sm, &cost.l2, &cost.memory, &cost.overhead}) *part *= 1e-9;
  cost.repack += reordering_seconds(problem, device);
  // Among launches that memory holds to one time, the least busy SMs are the safest choice.
  cost.total = cost.repack + cost.overhead + smooth_max({cost.busiest_sm, cost.l2, cost.memory}) +
               fit.slack * cost.busiest_sm;
  return cost;
}

Limit limit_of(const Problem& problem, const device::Spec& device) {
  return {.arithmetic = problem.flops() /
                        ((is_complex_type(problem.a_type()) ? 8 : 2) *
                         peak_rate(problem, device, instructions_for(problem, device, {})) * device.sms),
          .memory = problem.empty()
                        ? 0
                        : (operand_bytes(problem) + epilogue_bytes(problem)) / device.bytes_per_second};
}

}  // namespace kukri::plan
