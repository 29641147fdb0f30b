#include "plan/thin.hpp"

#include <algorithm>
#include <cmath>

#include "base/refuse.hpp"

namespace kukri::plan {
namespace {

constexpr int most_thin_shared_bytes = 32 << 10;

// A fit to timed launches on Hopper. Times are in clocks of one SM.
struct ThinFit {
  double launch_seconds = 0.9e-6;
  double step_latency = 424;
  double column_latency = 135;  ///< More in each step, for each column.
  double tile_latency = 31.2;
  double load_clocks = 1.86;  ///< For each warp's load of the long operand,
  double sum_clocks = 2.61;   ///< and for each word of its sums.
  double tile_clocks = 280;
  double multiplying = 2.48;
  double split = 2130;
  double piece = 82.8;
  double memory_slowness = 1.56;
  double widest_slowness = 1.3;  ///< Of memory again: eight columns leave registers for fewer loads.
  double exposed_share = 0.6;    ///< Of the shorter of memory's time and the SM's.
};
constexpr ThinFit thin_fit;

const char* thin_fault(const Problem& problem, const Config& config) {
  const DType type = problem.a_type();
  if (problem.convolution || problem.grouping || problem.b_count > 1 || problem.decoding.packed ||
      problem.decoding.scales_blocks() || problem.has(Action::Kind::reduce_groups) || bytes_of(type) < 2 ||
      type != problem.b_type())
    return "a thin tile is for one B of A's type, in 16 bits or more, with no groups, windows or blocks";
  if (config.batch_invariant || config.stages || config.repack == true ||
      config.cluster.value_or(Cluster{}) != Cluster{} ||
      config.consumers.value_or(Consumers::cooperative) != Consumers::cooperative)
    return "a thin tile is cooperative, has no stages, cluster or repacking, and is not batch-invariant";
  return nullptr;
}

/// Of the tile as the kernel sees it.
Kernel thin_kernel(const Problem& problem, const Instructions& best, int rows, int columns, bool swapped) {
  const Strided& array = problem.arrays[swapped ? 1 : 0];
  const ThinShape shape{.rows = rows,
                        .columns = columns,
                        .k_major = array.column_stride == 1,
                        .swapped = swapped,
                        .element_bytes = bytes_of(array.type),
                        .sum_bytes = bytes_of(best.widens ? DType::f64 : problem.sum_type()),
                        .batch_rank = problem.batch_rank};
  return make_kernel(problem, {.tile = {rows, 16, shape.depth()},
                               .swapped = swapped,
                               .instructions = {.atom = Atom::fma, .widens = best.widens},
                               .thin = shape});
}

}  // namespace

bool is_thin(const Tile& tile) { return std::min(tile.m, tile.n) < 16; }

std::vector<Kernel> thin_kernels(const Problem& problem, const Config& config, const Instructions& best) {
  const char* fault = thin_fault(problem, config);
  const auto fits = [](const Kernel& kernel) {
    return kernel.thin->shared_bytes() <= most_thin_shared_bytes;
  };
  if (const auto& tile = config.tile) {
    if (!is_thin(*tile)) return {};
    const auto [columns, rows] = std::minmax(tile->m, tile->n);
    const bool swapped = tile->m < tile->n;
    if (fault == nullptr) {
      Kernel kernel = thin_kernel(problem, best, rows, columns, swapped);
      if (kernel.columns.extent <= columns && fits(kernel)) return {std::move(kernel)};
      fault = fits(kernel) ? "a thin tile's short side must cover all of the product's"
                           : "a thin tile's sums have no room; try 16 for its long side";
    }
    base::refuse("{} does not fit: {}.", to_string(config), fault);
  }
  const int64_t shorter = std::min(problem.m, problem.n);
  if (fault != nullptr || shorter > ThinShape::most_columns) return {};
  std::vector<Kernel> kernels;
  for (const int rows : {16, 64}) {
    Kernel kernel = thin_kernel(problem, best, rows,
                                shorter == 1   ? 1
                                : shorter <= 4 ? 4
                                               : 8,
                                problem.m < problem.n);
    if (fits(kernel)) kernels.push_back(std::move(kernel));
  }
  return kernels;
}

Cost thin_cost(const Problem& problem, const device::Spec& device, const Kernel& kernel,
               const Launch& launch) {
  const ThinShape& shape = *kernel.thin;
  const ScheduleRequest& request = launch.request;
  const double hertz = clock_hertz(device);
  const auto [turns, steps] = launch.longest_share();
  const double sm_workers = std::ceil(double(request.workers) / device.sms);
  constexpr int warps = ThinShape::threads / 32;

  const double multiplying = double(shape.rows) * shape.columns * shape.depth() /
                             peak_rate(problem, device, kernel.instructions) * hertz;
  const double step = thin_fit.multiplying * multiplying +
                      thin_fit.load_clocks * warps * shape.passes() * shape.thread_rows();
  const double tile = thin_fit.tile_clocks +
                      thin_fit.sum_clocks * warps * shape.thread_rows() * shape.columns * shape.sum_bytes / 4;
  const double busy = steps * step + turns * tile;
  const double alone = busy + steps * (thin_fit.step_latency + thin_fit.column_latency * shape.columns) +
                       turns * thin_fit.tile_latency;
  Cost cost{.busiest_sm = std::max(alone, sm_workers * busy) / hertz,
            .memory = thin_fit.memory_slowness *
                      (shape.columns == ThinShape::most_columns ? thin_fit.widest_slowness : 1) *
                      limit_of(problem, device).memory,
            .overhead = thin_fit.launch_seconds};
  if (request.shared_tiles > 0) cost.overhead += (thin_fit.split + thin_fit.piece * launch.pieces()) / hertz;
  cost.total = cost.overhead + std::max(cost.busiest_sm, cost.memory) +
               thin_fit.exposed_share * std::min(cost.busiest_sm, cost.memory);
  return cost;
}

}  // namespace kukri::plan
