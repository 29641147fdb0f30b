#include "ops/conv/tensor_maps.hpp"

namespace kukri::ops {
namespace {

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
  return spec;
}

}  // namespace

bool suits_tensor_map(const plan::Convolution& convolution, int array, int element_bytes) {
  const Windows& windows = convolution.geometry.factors[array];
  // Boxes under 128 bytes wide are slow, and so is zero fill.
  if (windows.channels != windows.pitch.value || windows.channels * element_bytes % 128 != 0) return false;
  if (windows.groups > 1 && windows.group_stride != windows.channels * windows.channel_stride) return false;
  const device::TensorMapSpec spec = tensor_of(convolution, array, element_bytes);
  for (int axis = 1; axis < spec.rank; ++axis) {
    if (spec.stride_bytes.at(axis) <= 0 || spec.stride_bytes.at(axis) >= int64_t{1} << 40) return false;
  }
  return convolution.factors.at(array).along_images;
}

device::TensorMapSpec windows_map(const plan::Convolution& convolution, int array, const TileFormat& format,
                                  int box_rows) {
  device::TensorMapSpec spec = tensor_of(convolution, array, format.element_bytes);
  spec.swizzle_bytes = format.slab_bytes() > 16 ? format.slab_bytes() : 0;
  spec.box = {format.slab_columns(), 1, 1, 1, 1};
  spec.box.at(spec.rank - 1) = box_rows;
  return spec;
}

}  // namespace kukri::ops
