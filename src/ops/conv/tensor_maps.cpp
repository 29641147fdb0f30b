#include "ops/conv/tensor_maps.hpp"

#include <algorithm>

namespace kukri::ops {
namespace {

using device::Im2col;

device::TensorMapSpec tensor_of(const plan::Convolution& convolution, int array, int bytes) {
  const Windows& windows = convolution.geometry.factors[array];
  const int rank = convolution.shape.rank;
  const bool filter = convolution.factors.at(array).along_images;
  const int64_t channels = int64_t{windows.groups} * windows.channels;
  device::TensorMapSpec spec{.element_bytes = bytes, .rank = rank + 2, .l2_promotion_bytes = 128};
  spec.extents[0] = filter ? windows.images : channels;
  const auto set = [&](int axis, int64_t extent, int64_t stride) {
    spec.extents.at(axis) = extent;
    // An axis of one element still needs a stride that the driver accepts.
    spec.stride_bytes.at(axis) = extent > 1 ? stride * bytes : round_up(spec.extents[0] * bytes, 16);
  };
  for (int axis = 0; axis < rank; ++axis) set(axis + 1, windows.axes[axis].extent, windows.axes[axis].stride);
  set(rank + 1, filter ? channels : windows.images, filter ? windows.channel_stride : windows.image_stride);
  if (filter) return spec;

  Im2col& im2col = spec.im2col.emplace();
  for (int axis = 0; axis < rank; ++axis) {
    const WindowAxis& along = windows.axes[axis];
    im2col.lower_corner.at(axis) = along.origin;
    im2col.upper_corner.at(axis) = along.origin + (along.windows.value - 1) * along.step + 1 - along.extent;
    spec.traversal_strides.at(axis + 1) = along.step;
  }
  return spec;
}

/// How far any phase's last tap lies from its window.
int largest_offset(const plan::Convolution& convolution, int axis) {
  const WindowAxis& along = convolution.geometry.factors[0].axes[axis];
  const PhaseAxis& phases = convolution.geometry.phases[axis];
  int origin = along.origin;
  for (int phase = 0; convolution.shape.by_phases && phase < phases.phases.value; ++phase)
    origin = std::max(origin, phases.taps_of(phase).origins[0]);
  return origin - along.origin + (along.taps[0].value - 1) * along.tap_step;
}

}  // namespace

bool suits_tensor_map(const plan::Convolution& convolution, int array, int element_bytes) {
  const Windows& windows = convolution.geometry.factors[array];
  // Past a group's last channel, a box must find the tensor's end or the next tap, and not another group.
  if (windows.groups > 1 && (windows.channels != windows.pitch.value ||
                             windows.group_stride != windows.channels * windows.channel_stride))
    return false;
  const device::TensorMapSpec spec = tensor_of(convolution, array, element_bytes);
  for (int axis = 1; axis < spec.rank; ++axis) {
    if (spec.stride_bytes.at(axis) <= 0 || spec.stride_bytes.at(axis) >= int64_t{1} << 40) return false;
  }
  if (!spec.im2col) return true;
  // The spatial axes share sixteen bits of each field.
  const int limit = 1 << (16 / convolution.shape.rank - 1);
  const auto fits = [&](int corner) { return corner >= -limit && corner < limit; };
  for (int axis = 0; axis < convolution.shape.rank; ++axis) {
    if (!fits(spec.im2col->lower_corner.at(axis)) || !fits(spec.im2col->upper_corner.at(axis)) ||
        windows.axes[axis].step > 8 || (array == 0 && largest_offset(convolution, axis) >= 2 * limit))
      return false;
  }
  return true;
}

device::TensorMapSpec windows_map(const plan::Convolution& convolution, int array, const TileFormat& format,
                                  int box_rows) {
  device::TensorMapSpec spec = tensor_of(convolution, array, format.element_bytes);
  spec.rounds_to_tf32 = format.element_bytes == 4;
  spec.swizzle_bytes = format.slab_bytes() > 16 ? format.slab_bytes() : 0;
  if (spec.im2col) {
    spec.im2col->channels = format.slab_columns();
    spec.im2col->pixels = box_rows;
    return spec;
  }
  spec.box = {format.slab_columns(), 1, 1, 1, 1};
  spec.box.at(spec.rank - 1) = box_rows;
  return spec;
}

}  // namespace kukri::ops
