// Quantising to FP8 or int8: what shares a scale, and the passes that it takes.
#include "kukri/quantize.hpp"

#include <algorithm>
#include <bit>

#include "base/refuse.hpp"
#include "base/trace.hpp"
#include "kukri/kernel/quantize.hpp"
#include "ops/overlap.hpp"
#include "ops/packed/contents.hpp"
#include "ops/packed/quantize.hpp"
#include "ops/placement.hpp"

namespace kukri {
namespace {

using base::refuse;
using ops::with_batch_of;
using Pass = QuantizeLaunch::Pass;

constexpr int64_t side = QuantizeLaunch::side;
/// A span that covers its axis, however long.
constexpr int64_t all = ops::most_extent;

/// The rows and columns that share a scale: 1, `side` or `all` of each.
struct Spans {
  int64_t rows = all;
  int64_t columns = all;
};

/// Three arrays of one rank. Where scales are shared, their stride is zero.
struct Arrays {
  View x, q, scales;

  int64_t rows() const { return x.shape[x.rank() - 2]; }
  int64_t columns() const { return x.shape[x.rank() - 1]; }
  Arrays transposed() const { return {x.transposed(), q.transposed(), scales.transposed()}; }
};

int64_t count_of(const Axes& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

Spans spans_of(const View& x, const View& scales) {
  if (count_of(scales.shape) == 1 && scales.rank() <= x.rank()) return {};
  const int64_t rows = x.shape[x.rank() - 2], columns = x.shape[x.rank() - 1];
  const auto shape_for = [&](Spans spans) {
    const auto count = [](int64_t extent, int64_t span) { return span == all ? 1 : ceil_div(extent, span); };
    return with_batch_of(x.shape, {count(rows, spans.rows), count(columns, spans.columns)});
  };
  for (const Spans spans : {Spans{all, all}, {1, all}, {all, 1}, {1, side}, {side, 1}, {side, side}}) {
    if (shape_for(spans) == scales.shape) return spans;
  }
  refuse(
      "scales has shape {}, but x of shape {} needs one element, {} for rows, {} for columns, {} for 1×128 "
      "blocks or {} for 128×128 blocks.",
      to_string(scales.shape), to_string(x.shape), to_string(shape_for({1, all})),
      to_string(shape_for({all, 1})), to_string(shape_for({1, side})), to_string(shape_for({side, side})));
}

View with_shared_strides(const View& scales, const Axes& x_shape) {
  View view(scales.data, scales.dtype, {}, {});
  for (int axis = 0; axis < x_shape.size(); ++axis) {
    const bool varies = scales.rank() == x_shape.size() && scales.shape[axis] != 1;
    view.shape.push_back(varies ? scales.shape[axis] : 1);
    view.strides.push_back(varies ? scales.strides[axis] : 0);
  }
  return view;
}

/// Makes batch axes into more rows where it can, so that a batch of short matrices fills its tiles.
Arrays merge_rows(Arrays arrays) {
  for (int axis = arrays.x.rank() - 3; axis >= 0; --axis) {
    const int64_t rows = arrays.rows(), merged_rows = rows * arrays.x.shape[axis];
    Arrays merged = arrays;
    for (View* view : {&merged.x, &merged.q, &merged.scales}) {
      const Axes strides = view->strides;
      if (merged_rows > all ||
          (rows != 1 && arrays.x.shape[axis] != 1 && strides[axis] != rows * strides[axis + 1]))
        return arrays;
      view->shape = view->strides = {};
      for (int i = 0; i < axis; ++i) {
        view->shape.push_back(arrays.x.shape[i]);
        view->strides.push_back(strides[i]);
      }
      view->shape.push_back(merged_rows);
      view->shape.push_back(arrays.columns());
      view->strides.push_back(strides[rows == 1 ? axis : axis + 1]);
      view->strides.push_back(strides[axis + 2]);
    }
    arrays = merged;
  }
  return arrays;
}

Operand operand_of(const View& view) {
  const int rank = view.rank();
  Operand operand{view.data, view.strides[rank - 2], view.strides[rank - 1]};
  for (int axis = 0; axis < rank - 2; ++axis) operand.batch_strides[axis] = view.strides[rank - 3 - axis];
  return operand;
}

class Passes {
 public:
  Passes(device::Device& device, DType to, void* stream) : device_(device), to_(to), stream_(stream) {}

  void run(Arrays arrays, Spans spans, bool one_scale) const {
    // A thread's elements go along a row, so rows should be what is contiguous.
    const int rank = arrays.x.rank();
    if (arrays.rows() > 1 && (arrays.columns() == 1 ||
                              std::abs(arrays.x.strides[rank - 2]) < std::abs(arrays.x.strides[rank - 1]))) {
      arrays = arrays.transposed();
      std::swap(spans.rows, spans.columns);
    }
    if (spans.rows == 1 || one_scale) arrays = merge_rows(arrays);
    const bool by_column = spans.columns == 1;
    const bool one_tile = arrays.rows() <= side && (by_column || arrays.columns() <= side);
    if (spans.rows != all) {
      launch(Pass::whole, arrays, {spans.rows, by_column ? side : spans.columns}, by_column);
    } else if (one_tile && (!one_scale || arrays.x.rank() == 2)) {
      launch(Pass::whole, arrays, {all, by_column ? side : all}, by_column);
    } else {
      in_three(arrays, by_column, one_scale);
    }
  }

 private:
  void in_three(const Arrays& arrays, bool by_column, bool one_scale) const {
    const int64_t down = ceil_div(arrays.rows(), side);
    const int64_t across = by_column ? arrays.columns() : ceil_div(arrays.columns(), side);
    const Axes shape = with_batch_of(arrays.x.shape, {down, across});
    const device::Buffer memory = device_.scratch(4 * std::max<int64_t>(count_of(shape), 1), stream_);
    auto* largest = static_cast<float*>(memory.data());
    launch(Pass::largest, {arrays.x, arrays.q, {largest, shape}}, {side, side}, by_column);
    const View parts(largest, by_column   ? shape
                              : one_scale ? Axes{1, count_of(shape)}
                                          : with_batch_of(shape, {1, down * across}));
    launch(Pass::scales, {parts, parts, arrays.scales}, {all, by_column ? side : all}, by_column);
    launch(Pass::apply, arrays, {side, side}, by_column);
  }

  /// A tile is one row, or at most `side` wide.
  void launch(Pass pass, const Arrays& arrays, Spans tile, bool by_column) const {
    const auto tiles_along = [](int64_t extent, int64_t span) {
      return span == all ? 1 : ceil_div(extent, span);
    };
    const int64_t down = tiles_along(arrays.rows(), tile.rows),
                  across = tiles_along(arrays.columns(), tile.columns);
    const int64_t tiles = count_of(with_batch_of(arrays.x.shape, {down, across}));
    if (tiles == 0) return;
    if (tiles > all)
      refuse("x has shape {}, which is too large for one call. Split it.", to_string(arrays.x.shape));
    const int64_t rows = std::min(tile.rows, arrays.rows()),
                  columns = std::min(tile.columns, arrays.columns());
    const bool one_row = rows == 1 && !by_column;
    constexpr int64_t run = QuantizeLaunch::run, most = QuantizeLaunch::most_threads;
    const int64_t runs = one_row ? ceil_div(columns, run) : rows * (side / run);
    const int64_t team = std::clamp<int64_t>(std::bit_ceil<uint64_t>(ceil_div(runs, QuantizeLaunch::held)),
                                             one_row ? 1 : 32, most);
    const int threads = static_cast<int>(std::max<int64_t>(team, 128));
    Extents extents = ops::packing_extents(arrays.x.shape);
    extents.m = extents.k;
    QuantizeLaunch launch{.from = operand_of(arrays.x),
                          .to = operand_of(arrays.q),
                          .scales = operand_of(arrays.scales),
                          .extents = extents,
                          .tile_rows = static_cast<int>(rows),
                          .tile_columns = static_cast<int>(columns),
                          .tiles_across = Divisor::of(static_cast<int>(across)),
                          .tiles_down = Divisor::of(static_cast<int>(down)),
                          .tiles = static_cast<int>(tiles),
                          .team_shift = std::countr_zero<uint64_t>(team),
                          .pass = pass};
    void* argument = &launch;
    device_.launch(device_.load(ops::quantize_source(arrays.x.dtype, to_, by_column, arrays.x.rank() - 2)),
                   {.grid = {ceil_div(tiles * team, threads), 1, 1},
                    .threads = threads,
                    .shared_bytes = static_cast<int>(threads / 32 * sizeof(float) * (by_column ? side : 1)),
                    .stream = stream_},
                   &argument);
  }

  device::Device& device_;
  DType to_;
  void* stream_;
};

void check(const ops::Call& call) {
  const View &x = call.arguments[0].view, &q = call.arguments[1].view, &scales = call.arguments[2].view;
  if (x.dtype != DType::f16 && x.dtype != DType::bf16 && x.dtype != DType::f32)
    refuse("x has type {}, but must be fp16, bf16 or fp32.", name_of(x.dtype));
  if (q.dtype != DType::e4m3 && q.dtype != DType::e5m2 && q.dtype != DType::i8)
    refuse("q has type {}, but must be e4m3, e5m2 or int8.", name_of(q.dtype));
  if (scales.dtype != DType::f32) refuse("scales has type {}, but must be fp32.", name_of(scales.dtype));
  ops::check_weight_shape("x", x.shape);
  if (q.shape != x.shape)
    refuse("q has shape {}, but must have x's, {}.", to_string(q.shape), to_string(x.shape));
  for (const ops::Argument& argument : call.arguments) {
    if (argument.view.data == nullptr && ops::has_elements(argument.view))
      refuse("{} has shape {} but a null pointer.", argument.name, to_string(argument.view.shape));
    if (argument.written() && argument.view.read_only)
      refuse("{} is read-only. Pass an array that may be written.", argument.name);
  }
  ops::check_overlaps(call);
}

}  // namespace

jit::Source ops::quantize_source(DType from, DType to, bool by_column, int batch_rank) {
  const std::string name =
      fmt::format("kukri_quantize_{}_{}{}", name_of(from), name_of(to), by_column ? "_columns" : "");
  const auto type = [](DType dtype) {
    return dtype == DType::f16    ? "half"
           : dtype == DType::bf16 ? "bfloat16"
           : dtype == DType::f32  ? "float"
           : dtype == DType::i8   ? "int8_t"
                                  : name_of(dtype);
  };
  return {name, fmt::format(R"(#include <kukri/kernel/quantize.hpp>
using namespace kukri;
extern "C" KUKRI_KERNEL({}, {}) {}(const KUKRI_GRID_CONSTANT QuantizeLaunch launch) {{
  quantize_tiles<{}, {}, {}, {}>(launch);
}}
)",
                            QuantizeLaunch::most_threads, by_column || from == DType::f32 ? 1 : 2, name,
                            type(from), type(to), by_column, batch_rank)};
}

void quantize(const View& x, const View& q, const View& scales, const QuantizeOptions& options) {
  const base::ProfilerRange range("quantize");
  using Role = ops::Argument::Role;
  ops::Call call{
      .arguments = {{x, Role::factor, "x"}, {q, Role::output, "q"}, {scales, Role::output, "scales"}}};
  check(call);
  const Spans spans = spans_of(x, scales);
  const ops::Placement placement = ops::place(call, options.device);
  std::optional<ops::StagedArrays> staged;
  if (placement.on_host && !placement.device.emulated())
    staged.emplace(placement.device, call, options.stream);
  Passes(placement.device, q.dtype, options.stream)
      .run({call.arguments[0].view, call.arguments[1].view,
            with_shared_strides(call.arguments[2].view, x.shape)},
           spans, count_of(scales.shape) == 1);
  if (staged) staged->download();
}

}  // namespace kukri
