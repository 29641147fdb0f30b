#include "ops/grouped/checks.hpp"

#include <atomic>

#include "base/refuse.hpp"
#include "kukri/grouped.hpp"

namespace kukri {
namespace {

using base::refuse;
using Form = plan::Grouping::Form;

void check_indices(const View& view, std::string_view name) {
  if (view.dtype != DType::i32 && view.dtype != DType::i64)
    refuse("{} has type {}, and must be int32 or int64.", name, name_of(view.dtype));
  if (view.rank() != 1) refuse("{} has shape {}, and must have one axis.", name, to_string(view.shape));
}

std::string take_status(device::Device& device, void* stream) {
  for (uint32_t* word : {device.status(stream), device.graph_status()}) {
    const std::atomic_ref status(*word);
    if (status.load() == 0) continue;
    return status.exchange(0) == static_cast<uint32_t>(GroupFault::gather) ? "gather" : "offsets";
  }
  return "";
}

}  // namespace

std::string take_group_status(const std::string& device, void* stream) {
  return take_status(device::open(device), stream);
}

namespace ops {

GroupedShape grouped_shape(const View& a, const View& b, const Groups& groups) {
  check_indices(groups.offsets, "offsets");
  const auto shapes = [&] {
    return fmt::format("a has shape {} and b has shape {}", to_string(a.shape), to_string(b.shape));
  };
  if (a.rank() < 2 || b.rank() < a.rank() || b.rank() > 3) {
    refuse("{}. A grouped product takes rows×K with G×K×N, M×rows with rows×N, or G×room×K with G×K×N.",
           shapes());
  }
  const Form form = b.rank() == 2 ? Form::depth : a.rank() == 2 ? Form::rows : Form::counts;
  const int64_t count = groups.offsets.shape[0];
  if (form != Form::depth && (b.shape[0] != count || (form == Form::counts && a.shape[0] != count)))
    refuse("offsets has {} entries, but {}. Give one for each group, with no leading zero.", count, shapes());
  const Axes plain = product_shape(a, b);
  const int64_t m = plain[plain.size() - 2], n = plain[plain.size() - 1];
  if (!groups.gather) return {form, form == Form::rows ? Axes{m, n} : Axes{count, m, n}};
  check_indices(*groups.gather, "gather");
  if (form != Form::rows) refuse("gather is for tokens×K with G×K×N, but {}.", shapes());
  if (m == 0 && groups.gather->shape[0] > 0)
    refuse("gather has {} entries, and a has no rows.", groups.gather->shape[0]);
  return {form, {groups.gather->shape[0], n}};
}

int64_t offset_limit(const Call& call) {
  return call.grouping.form == Form::depth ? call.arguments[0].view.shape[1] : call.rows();
}

IndexArray index_array(const View& view) { return {view.data, view.strides[0], view.dtype == DType::i64}; }

void check_host_indices(const Call& call) {
  const plan::Grouping& grouping = call.grouping;
  const View& given = call.arguments[grouping.offsets_array].view;
  if (grouping.count == 0 || device::ordinal_of(given.data)) return;
  const IndexArray offsets = index_array(given);
  const bool counts = grouping.form == Form::counts;
  const int64_t limit = offset_limit(call);
  for (int group = 0; group < grouping.count; ++group) {
    if (offsets[group] < 0 || offsets[group] > limit)
      refuse("offsets[{}] = {}, but {} is from 0 to {}.", group, offsets[group],
             counts ? "a group's count" : "a group's end", limit);
    if (!counts && group > 0 && offsets[group] < offsets[group - 1]) {
      refuse(
          "offsets[{}] = {} is less than the {} before it. Offsets are the groups' ends: the running sum of "
          "their sizes.",
          group, offsets[group], offsets[group - 1]);
    }
  }
  if (grouping.gather_array < 0 || device::ordinal_of(call.arguments[grouping.gather_array].view.data))
    return;
  const IndexArray gather = index_array(call.arguments[grouping.gather_array].view);
  const int64_t tokens = call.arguments[0].view.shape[0];
  for (int64_t row = 0; row < offsets[grouping.count - 1]; ++row) {
    if (gather[row] < 0 || gather[row] >= tokens)
      refuse("gather[{}] = {}, but a's rows are from 0 to {}.", row, gather[row], tokens - 1);
  }
}

void check_group_status(device::Device& device, void* stream) {
  if (const std::string what = take_status(device, stream); !what.empty()) {
    refuse(
        "an earlier grouped product on this stream, or in a graph, found {} out of range or order. It "
        "clamped them, so its result is not to be used. This call has not run.",
        what == "gather" ? "gather's indices" : "offsets");
  }
}

}  // namespace ops
}  // namespace kukri
