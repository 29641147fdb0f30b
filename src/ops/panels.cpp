#include "ops/panels.hpp"

#include <algorithm>

#include "plan/generation.hpp"

namespace kukri::ops {
namespace {

/// A panel has whole tiles. Against a narrower factor, splitting gains nothing.
constexpr int64_t unit = 256;
constexpr size_t most_panels = 4096;

/// With the padding of its rows.
double split_bytes(const View& factor, int64_t k) {
  double lines = 1;
  for (int axis = 0; axis < factor.rank(); ++axis)
    lines *= factor.strides[axis] != 0 ? double(factor.shape[axis]) : 1;
  return lines / double(k) * double(round_up(k, 64)) * 1.5 * bytes_of(factor.dtype);
}

/// `axis` counts from the end of the product's shape, where N is 1.
Call slice(Call call, int axis, int64_t first, int64_t count) {
  call.shape[call.shape.size() - axis] = count;
  for (int index = 0; index < std::ssize(call.arguments); ++index) {
    View& view = call.arguments[index].view;
    const int own = view.rank() - axis;
    const bool is_k = index <= call.b_count && axis == (index == 0 ? 1 : 2);
    if (is_k || own < 0 || view.shape[own] == 1) continue;
    if (view.data != nullptr)
      view.data = static_cast<char*>(view.data) + first * view.strides[own] * bytes_of(view.dtype);
    view.shape[own] = count;
  }
  return call;
}

/// False if no cut is fine enough.
bool cut(const Call& call, int64_t k, double largest, std::vector<Call>& panels) {
  for (int index = 0; index <= call.b_count; ++index) {
    const View& factor = call.arguments[index].view;
    const double bytes = split_bytes(factor, k);
    if (bytes <= largest) continue;
    int axis = factor.rank();
    while (axis > 2 && (factor.shape[factor.rank() - axis] == 1 || factor.strides[factor.rank() - axis] == 0))
      --axis;
    const int64_t step = axis > 2 ? 1 : unit;
    if (axis == 2 && index > 0) axis = 1;
    const int64_t extent = factor.shape[factor.rank() - axis];
    const int64_t most =
        std::max(static_cast<int64_t>(double(extent) * largest / bytes) / step, int64_t{1}) * step;
    if (most >= extent) return false;
    const int64_t length = round_up(ceil_div(extent, ceil_div(extent, most)), step);
    for (int64_t first = 0; first < extent; first += length) {
      if (!cut(slice(call, axis, first, std::min(length, extent - first)), k, largest, panels)) return false;
    }
    return true;
  }
  panels.push_back(call);
  return panels.size() <= most_panels;
}

bool is_elementwise(const plan::Step& step) {
  using enum plan::Action::Kind;
  return step.kind != reduce && step.kind != reduce_groups && step.kind != row_index &&
         step.kind != column_index;
}

}  // namespace

std::vector<Call> panels_of(const Call& call, const device::Spec& device, const Config& config,
                            int64_t largest_copy) {
  const View& a = call.arguments[0].view;
  if ((a.dtype != DType::f32 && a.dtype != DType::c64) || call.convolution || call.grouping ||
      std::min(call.rows(), call.columns()) < unit)
    return {};
  const int64_t k = a.shape[a.rank() - 1];
  const auto largest = static_cast<double>(largest_copy);
  if (k == 0 || std::max(split_bytes(a, k), split_bytes(call.arguments[1].view, k)) <= largest ||
      !std::ranges::all_of(call.steps, is_elementwise) ||
      !plan::instructions_for(describe(call), device, config).splits)
    return {};
  std::vector<Call> panels;
  return cut(call, k, largest, panels) ? panels : std::vector<Call>{};
}

}  // namespace kukri::ops
