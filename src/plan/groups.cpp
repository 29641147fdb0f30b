#include "plan/groups.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace kukri::plan {
namespace {

using Form = Grouping::Form;

int tile_rows(const Kernel& kernel) { return kernel.swapped ? kernel.tile.n : kernel.tile.m; }

/// Makes the batch one of equal groups, with as many tiles in all as groups of a quarter to 1.75 times the
/// mean have, or nearly. Returns the ratio.
double even_out_rows(Problem& problem, int tile) {
  constexpr int samples = 8;
  // Expert-parallel decoding leaves room for several times the usual count.
  const double groups = problem.grouping.count;
  const double rows =
      problem.grouping.form == Form::counts ? groups * double(problem.m) / 3 : double(problem.m);
  const double used = groups * -std::expm1(-rows / groups), mean = rows / used;
  double tiles = 0;
  for (int i = 0; i < samples; ++i)
    tiles += std::ceil(mean * (0.25 + 1.5 * (i + 0.5) / samples) / tile) / samples;
  const auto whole = static_cast<int64_t>(tiles + 1e-9);
  problem.batch[0] = std::max<int64_t>(std::llround(used * tiles / double(whole)), 1);
  problem.m = std::clamp<int64_t>(std::llround(rows / double(problem.batch[0])), (whole - 1) * tile + 1,
                                  whole * tile);
  return used * tiles / double(whole * problem.batch[0]);
}

/// Timed on uneven groups, ping-pong beats its estimate for a batch, and most of all with short, wide tiles.
/// But those depend on L2, and a ragged one lets its block run ahead of what L2 holds.
double measured_share(const Typical& typical) {
  const Kernel& kernel = typical.kernel;
  if (kernel.consumers != Consumers::ping_pong || kernel.promotes || kernel.rows_in_registers ||
      typical.problem.m < 96)
    return 1;
  return tile_rows(kernel) == 64 && kernel.tile.n == 256 && typical.launch.cluster_size() == 1 &&
                 kernel.columns.extent % 256 == 0
             ? 0.82
             : 0.96;
}

}  // namespace

int64_t row_slots(const Problem& problem, const Kernel& kernel) {
  const int64_t groups = problem.grouping.count, tile = tile_rows(kernel);
  if (!problem.grouping.of_rows() || groups == 0) return 0;
  if (problem.grouping.form == Form::counts) return groups * ceil_div(problem.m, tile);
  return (problem.m + std::min(groups, problem.m) * (tile - 1)) / tile;
}

int64_t frame_extent(const Problem& problem, const Kernel& kernel, const Side& side) {
  const bool is_slotted = problem.grouping.form == Form::rows && side.first_array == 0;
  return is_slotted ? row_slots(problem, kernel) * tile_rows(kernel) : side.extent;
}

bool has_overlapping_maps(const Problem& problem, const Kernel& kernel) {
  return problem.grouping.form == Form::depth && kernel.specialised() && !kernel.block.loads_by_threads();
}

Typical typical_of(const Problem& problem, const Kernel& kernel, const Launch& launch) {
  Typical typical{problem, kernel, launch};
  Problem& even = typical.problem;
  const Grouping& grouping = problem.grouping;
  even.batch_rank = 1;
  even.batch[0] = grouping.count;
  const double share = grouping.of_rows() ? even_out_rows(even, tile_rows(kernel)) : 1;
  // A group's last step is half empty.
  if (grouping.form == Form::depth && even.k > 0) even.k = even.k / grouping.count + kernel.tile.k / 2;
  for (int index = 0; index < std::ssize(even.arrays); ++index) {
    // Any stride tells the model that each group reads its own part.
    Strided& array = even.arrays[index];
    if (index <= even.b_count || array.row_stride != 0) array.batch_strides[0] = sizeof(Chunk);
  }
  even.grouping = {};
  (kernel.swapped ? typical.kernel.columns : typical.kernel.rows).extent = even.m;
  ScheduleRequest& request = typical.launch.request;
  request.tiles_m = static_cast<int>(ceil_div(typical.kernel.rows.extent, kernel.tile.m));
  request.tiles_n = static_cast<int>(ceil_div(typical.kernel.columns.extent, kernel.tile.n));
  request.batches = static_cast<int>(even.batch[0]);
  request.steps = static_cast<int>(ceil_div(even.k, kernel.tile.k));
  // Within a wave or two, a few tiles more take no longer.
  if (typical.launch.cluster_tiles() > int64_t{4} * request.workers)
    typical.share = share * (grouping.of_rows() ? measured_share(typical) : 1);
  request.workers = static_cast<int>(std::min<int64_t>(request.workers, typical.launch.cluster_tiles()));
  return typical;
}

std::string group_scheduler(const Problem& problem, const Kernel& kernel) {
  if (problem.grouping.of_rows())
    return fmt::format("RowGroupScheduler<{}, {}>", tile_rows(kernel), kernel.swapped);
  if (problem.grouping.form == Form::depth)
    return fmt::format("DepthGroupScheduler<{}, {}>", kernel.tile.k, has_overlapping_maps(problem, kernel));
  return fmt::format("ListScheduler<ListShape{{{}, {}, {}, {}, {}}}>", kernel.tile.m, kernel.tile.n,
                     kernel.tile.k, problem.grouping.c_array, problem.steps.back().index);
}

std::string grouping_text(const Grouping& grouping) {
  constexpr std::array forms{"", "groups of rows", "groups with counted rows", "groups along K",
                             "listed products"};
  return fmt::format("{} {}{}", grouping.count, forms.at(static_cast<size_t>(grouping.form)),
                     grouping.gather_array >= 0 ? ", gathered" : "");
}

}  // namespace kukri::plan
