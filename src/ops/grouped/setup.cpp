#include "ops/grouped/setup.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/refuse.hpp"
#include "kukri/kernel/helper_launches.hpp"
#include "ops/grouped/checks.hpp"
#include "ops/overlap.hpp"
#include "plan/groups.hpp"
#include "plan/source.hpp"

namespace kukri::ops {
namespace {

using Form = plan::Grouping::Form;

/// Leaves room for one more round of workers in a 32-bit turn.
constexpr int64_t most_listed_tiles = INT32_MAX - (1 << 20);

int scale_columns(const plan::Problem& problem) {
  const int array = problem.grouping.gathered_scale;
  return array < 0 ? 0 : static_cast<int>(problem.arrays[array].row_stride);
}

int scale_bytes(const plan::Problem& problem) {
  const int array = problem.grouping.gathered_scale;
  return array < 0 ? 0 : bytes_of(problem.arrays[array].type);
}

/// Its missing axes, and those of one element, broadcast.
ListedMatrix listed(const View& view, bool transposed) {
  const auto stride = [&](int from_end) {
    const int axis = view.rank() - from_end;
    return axis < 0 || view.shape[axis] == 1 ? 0 : view.strides[axis];
  };
  return {view.data, stride(transposed ? 1 : 2), stride(transposed ? 2 : 1)};
}

}  // namespace

GroupSetup::Tables::Tables(const plan::Problem& problem, const plan::Kernel& kernel) {
  const plan::Grouping& grouping = problem.grouping;
  const auto reserve = [&](int64_t count, int64_t size) {
    return std::exchange(bytes, bytes + round_up(count * size, 256));
  };
  reserve(grouping.records, sizeof(ListedProduct));
  if (grouping.form == Form::list) return;
  reserve(grouping.count, sizeof(int));
  ends = reserve(grouping.count + 1, sizeof(int));
  tiles = reserve(plan::row_slots(problem, kernel), sizeof(RowTile));
  sources = reserve(grouping.gather_array < 0 ? 0 : problem.m, sizeof(int));
  scales = reserve(problem.m * scale_columns(problem), scale_bytes(problem));
}

int64_t GroupSetup::workspace_bytes(const plan::Problem& problem, const plan::Kernel& kernel) {
  return Tables(problem, kernel).bytes;
}

GroupSetup::GroupSetup(device::Device& device, const plan::Problem& problem, const plan::Plan& plan,
                       int64_t offset, bool dependent)
    : device_(device),
      choice_(static_cast<const plan::KernelChoice&>(plan.kernel)),
      tables_(problem, plan.kernel),
      offset_(offset),
      dependent_(dependent) {
  for (const jit::Source& source : plan::group_sources(problem)) kernels_.push_back(&device.load(source));
  const plan::Kernel& kernel = plan.kernel;
  const ScheduleRequest& request = plan.launch.request;
  const bool counted = problem.grouping.form == Form::counts;
  setup_ = {.groups = problem.grouping.count,
            .counted = counted,
            .slots = static_cast<int>(plan::row_slots(problem, kernel)),
            .tile_rows = kernel.swapped ? kernel.tile.n : kernel.tile.m,
            .fills_slots = std::ranges::any_of(problem.steps, &plan::Step::along_rows),
            .scale_columns = scale_columns(problem),
            .scale_bytes = scale_bytes(problem)};
  product_ = {.across = Divisor::of(kernel.swapped ? ceil_div(request.tiles_m, request.cluster_m)
                                                   : ceil_div(request.tiles_n, request.cluster_n)),
              .frame_rows = static_cast<int>(plan::frame_extent(problem, kernel, kernel.rows)),
              .frame_columns = static_cast<int>(plan::frame_extent(problem, kernel, kernel.columns)),
              .counted = counted,
              .multiplies = problem.k > 0};
}

void GroupSetup::launch(size_t kernel, int64_t blocks, void* arguments, void* stream) const {
  device_.launch(*kernels_[kernel],
                 {.grid = {blocks, 1, 1},
                  .threads = helper_threads,
                  .shared_bytes = helper_threads / 32 * sizeof(int),
                  .dependent = dependent_,
                  .stream = stream},
                 &arguments);
}

void GroupSetup::upload(std::span<const std::byte> bytes, void* to, void* stream) const {
  UploadLaunch arguments{.to = static_cast<Chunk*>(to)};
  while (!bytes.empty()) {
    const size_t size = std::min(bytes.size(), sizeof(arguments.chunks));
    std::memcpy(arguments.chunks, bytes.data(), size);
    arguments.count = static_cast<int>(ceil_div(size, sizeof(Chunk)));
    launch(0, 1, &arguments, stream);
    arguments.to += arguments.count;
    bytes = bytes.subspan(size);
  }
}

GroupLaunch GroupSetup::upload_list(const Call& call, char* memory, void* stream) const {
  std::vector<ListedProduct> records;
  records.reserve(call.list.size());
  int64_t tiles = 0;
  for (const Listed& product : call.list) {
    const auto view = [&](int argument) -> const View& { return call.arguments[argument].view; };
    const int64_t m = view(product.d).shape[choice_.swapped ? 1 : 0],
                  n = view(product.d).shape[choice_.swapped ? 0 : 1];
    const int64_t own = std::min(ceil_div(m, choice_.tile.m) * ceil_div(n, choice_.tile.n), int64_t{1} << 31);
    tiles += own * product.pointers.value_or(1);
    if (tiles > most_listed_tiles)
      base::refuse("the list has more than 2^31 tiles. Split it into several calls.");
    records.push_back({.m = static_cast<int>(m),
                       .n = static_cast<int>(n),
                       .k = static_cast<int>(view(product.a).shape[1]),
                       .end_tile = static_cast<int>(tiles),
                       .indirect = product.pointers.has_value(),
                       .a = listed(view(product.a), false),
                       .b = listed(view(product.b), true),
                       .c = product.c < 0 ? ListedMatrix{} : listed(view(product.c), choice_.swapped),
                       .d = listed(view(product.d), choice_.swapped)});
  }
  upload(std::as_bytes(std::span(records)), memory, stream);
  GroupLaunch product = product_;
  product.list = reinterpret_cast<const ListedProduct*>(memory);
  product.list_tiles = static_cast<int>(tiles);
  return product;
}

GroupLaunch GroupSetup::run(Call& call, void* workspace, void* stream) const {
  char* const memory = static_cast<char*>(workspace) + offset_;
  const plan::Grouping& grouping = call.grouping;
  if (grouping.form == Form::list) return upload_list(call, memory, stream);

  GroupSetupLaunch setup = setup_;
  setup.offsets = index_array(call.arguments[grouping.offsets_array].view);
  if (grouping.count > 0 && !device_.emulated() && !device::ordinal_of(setup.offsets.data)) {
    std::vector<int> offsets(grouping.count);
    for (int group = 0; group < grouping.count; ++group)
      offsets[group] = static_cast<int>(setup.offsets[group]);
    upload(std::as_bytes(std::span(offsets)), memory, stream);
    setup.offsets = {memory, 1, false};
  }
  setup.limit = static_cast<int>(offset_limit(call));
  setup.status = device_.status(stream);
  setup.ends = reinterpret_cast<int*>(memory + tables_.ends);
  setup.tiles = reinterpret_cast<RowTile*>(memory + tables_.tiles);
  int64_t items = 0;  // For a thread each.
  if (grouping.gather_array >= 0) {
    setup.gather = index_array(call.arguments[grouping.gather_array].view);
    setup.tokens = static_cast<int>(call.arguments[0].view.shape[0]);
    setup.sources = reinterpret_cast<int*>(memory + tables_.sources);
    items = int64_t{setup.limit} * std::max(setup.scale_columns, 1);
  }
  if (grouping.gathered_scale >= 0) {
    View& scales = call.arguments[grouping.gathered_scale].view;
    setup.scales = listed(scales, false);
    setup.scales.row_stride *= setup.scale_bytes;
    setup.scales.column_stride *= setup.scale_bytes;
    scales.data = setup.gathered_scales = reinterpret_cast<unsigned char*>(memory + tables_.scales);
  }
  for (const Argument& output : call.arguments) {
    if (!output.clears_rest || !has_elements(output.view)) continue;
    const int64_t bytes = span_of(output.view).end;
    setup.cleared[setup.cleared_count++] = {static_cast<unsigned char*>(output.view.data),
                                            bytes / setup.limit / (setup.counted ? setup.groups : 1)};
    items = std::max<int64_t>(items, bytes / (16 * sizeof(Chunk)));
  }
  // Where there is max_sms, the other SMs are to be left alone.
  launch(1, std::clamp<int64_t>(items / helper_threads, 1, dependent_ ? device_.spec().sms : 1), &setup,
         stream);

  GroupLaunch product = product_;
  product.ends = setup.ends;
  product.tiles = setup.tiles;
  product.sources = setup.sources;
  return product;
}

}  // namespace kukri::ops
