// What is checked of a grouped product's shapes, offsets and indices.
#pragma once

#include "device/device.hpp"
#include "kukri/kernel/grouped/launch.hpp"
#include "ops/call.hpp"

namespace kukri::ops {

struct GroupedShape {
  plan::Grouping::Form form;
  Axes result;
};

/// Throws std::invalid_argument if they fit no form.
GroupedShape grouped_shape(const View& a, const View& b, const Groups& groups);

/// The most that an offset or a count may be.
int64_t offset_limit(const Call& call);

IndexArray index_array(const View& view);

/// Refuses offsets and indices that are out of range, if they are in host memory.
void check_host_indices(const Call& call);

/// Refuses a call if an earlier one on its stream had to clamp, and forgets that.
void check_group_status(device::Device& device, void* stream);

}  // namespace kukri::ops
