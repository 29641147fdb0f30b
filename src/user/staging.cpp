#include "user/staging.hpp"

#include <algorithm>

#include "ops/overlap.hpp"

namespace kukri::user {

void Staging::add(const View& host_array, bool written) {
  if (!ops::has_elements(host_array)) return;
  auto* data = static_cast<std::byte*>(host_array.data);
  const auto [first, end] = ops::span_of(host_array);
  const Span span{data + first, data + end};
  added_.push_back(span);
  if (written) written_.push_back(span);
}

void Staging::upload() {
  std::ranges::sort(added_, {}, &Span::begin);
  for (const Span& span : added_) {
    if (regions_.empty() || regions_.back().host.end <= span.begin) regions_.push_back({.host = span});
    regions_.back().host.end = std::max(regions_.back().host.end, span.end);
  }
  for (Region& region : regions_) {
    // What was aligned for a vector or for TMA stays so, and what was not is refused as it would be on the
    // device.
    const int64_t skew = reinterpret_cast<intptr_t>(region.host.begin) % 16;
    const int64_t bytes = region.host.end - region.host.begin;
    region.buffer = device_.allocate(skew + bytes);
    region.copy = static_cast<std::byte*>(region.buffer.data()) + skew;
    device_.copy(region.copy, region.host.begin, bytes, stream_);
  }
}

std::byte* Staging::translate(std::byte* host) const {
  for (const Region& region : regions_) {
    if (host >= region.host.begin && host < region.host.end) return region.copy + (host - region.host.begin);
  }
  return host;
}

void* Staging::address_of(const View& array) const { return translate(static_cast<std::byte*>(array.data)); }

void Staging::download() {
  for (const Span& span : written_)
    device_.copy(span.begin, translate(span.begin), span.end - span.begin, stream_);
  if (!regions_.empty()) device_.synchronize(stream_);
}

}  // namespace kukri::user
