#include "ops/placement.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>

#include "base/refuse.hpp"
#include "ops/overlap.hpp"

namespace kukri::ops {
namespace {

std::string where(const std::optional<int>& ordinal) {
  return ordinal ? fmt::format("on cuda:{}", *ordinal) : "in host memory";
}

/// A view's axes, from the smallest stride up.
std::vector<int> axes_by_stride(const View& view) {
  std::vector<int> axes(view.rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {},
                           [&](int axis) { return view.shape[axis] > 1 ? std::abs(view.strides[axis]) : 0; });
  return axes;
}

/// Keeps the order of the axes, and expands no broadcast one.
View without_gaps(View view) {
  int64_t stride = 1;
  for (const int axis : axes_by_stride(view)) {
    if (view.strides[axis] == 0 || view.shape[axis] == 1) continue;
    view.strides[axis] = stride;
    stride *= view.shape[axis];
  }
  return view;
}

void copy_elements(const View& to, char* to_data, const View& from, const char* from_data,
                   std::span<const int> axes) {
  const int bytes = bytes_of(to.dtype);
  if (axes.empty()) {
    std::memcpy(to_data, from_data, bytes);
    return;
  }
  const int axis = axes.back();
  if (axes.size() == 1 && to.strides[axis] == 1 && from.strides[axis] == 1) {
    std::memcpy(to_data, from_data, to.shape[axis] * bytes);
    return;
  }
  for (int64_t i = 0; i < (to.strides[axis] == 0 ? 1 : to.shape[axis]); ++i) {
    copy_elements(to, to_data + i * to.strides[axis] * bytes, from,
                  from_data + i * from.strides[axis] * bytes, axes.first(axes.size() - 1));
  }
}

void copy_elements(const View& to, const View& from) {
  copy_elements(to, static_cast<char*>(to.data), from, static_cast<const char*>(from.data),
                axes_by_stride(to));
}

}  // namespace

Placement place(const Call& call, const std::string& name) {
  const Argument* first = nullptr;
  std::optional<int> ordinal;
  for (const Argument& argument : call.arguments) {
    if (argument.view.data == nullptr || !has_elements(argument.view)) continue;
    const std::optional<int> its = device::ordinal_of(argument.view.data);
    // Offsets are few, and travel to the GPU as a kernel's parameters.
    if (argument.role == Argument::Role::offsets && !its) continue;
    if (first == nullptr) {
      first = &argument;
      ordinal = its;
    } else if (its != ordinal) {
      base::refuse("{} is {} but {} is {}. Put them in one place.", first->label(), where(ordinal),
                   argument.label(), where(its));
    }
  }
  if (ordinal) {
    device::Device& home = device::open_gpu(*ordinal);
    if (!name.empty() && name != "cuda" && &device::open(name) != &home) {
      base::refuse("device = '{}', but {} is {}. Leave device out, or move the arrays.", name, first->label(),
                   where(ordinal));
    }
    return {home, false, false};
  }
  const bool fallback = name.empty() && !device::has_gpu();
  return {device::open(fallback ? "emulator" : name.empty() ? "cuda" : name), first != nullptr, fallback};
}

StagedArrays::StagedArrays(device::Device& device, Call& call, void* stream)
    : device_(device), stream_(stream) {
  copies_.reserve(call.arguments.size());
  for (Argument& argument : call.arguments) {
    if (argument.view.data == nullptr || !has_elements(argument.view)) continue;
    // Rows outside the groups must come back as they were.
    const bool uploads = !argument.written() || call.grouping.of_rows();
    Copy& copy = copies_.emplace_back(
        Copy{.host = argument.view, .packed = without_gaps(argument.view), .written = argument.written()});
    const int64_t bytes = span_of(copy.packed).end;
    if (copy.packed.strides != copy.host.strides) {
      copy.staging.resize(bytes);
      copy.packed.data = copy.staging.data();
      if (uploads) copy_elements(copy.packed, copy.host);
    }
    copy.buffer = device.scratch(bytes, stream);
    if (uploads) device.copy(copy.buffer.data(), copy.packed.data, bytes, stream);
    argument.view = copy.packed;
    argument.view.data = copy.buffer.data();
  }
}

void StagedArrays::download() {
  // A failed kernel shows here, before anything of the host's is overwritten.
  device_.synchronize(stream_);
  for (const Copy& copy : copies_) {
    if (!copy.written) continue;
    device_.copy(copy.packed.data, copy.buffer.data(), span_of(copy.packed).end, stream_);
    device_.synchronize(stream_);
    if (!copy.staging.empty()) copy_elements(copy.host, copy.packed);
  }
}

}  // namespace kukri::ops
