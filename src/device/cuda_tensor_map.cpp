#include "device/cuda_tensor_map.hpp"

#include <bit>

#include "device/driver.hpp"

namespace kukri::device::cuda {
namespace {

TensorMapElement element_of(const TensorMapSpec& map) {
  using enum TensorMapElement;
  if (map.rounds_to_tf32) return tf32;
  return std::array{bits8, bits16, bits32, bits64}[std::countr_zero(unsigned(map.element_bytes))];
}

/// The driver numbers swizzles and L2 promotions alike: 0 for none, 1 for the smallest, then by doubling.
int size_code(int bytes, int smallest) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(bytes / smallest)));
}

/// Drivers up to CUDA 13.1 set bit 85 wrongly for a tensor under 128 KiB, and Blackwell can then fault.
void correct_small_tensor(const TensorMapSpec& map, arch::TensorMap& encoded) {
  if (driver_version() > 13010) return;
  double span = double(map.extents[0]) * map.element_bytes;
  for (int axis = 1; axis < map.rank; ++axis)
    span += double(map.extents[axis] - 1) * double(map.stride_bytes[axis]);
  if (span < 128 * 1024) encoded.opaque[85 / 8] &= ~(1 << 85 % 8);
}

}  // namespace

arch::TensorMap encode(const TensorMapSpec& map) {
  base::check(map);
  constexpr int no_interleave = 0, fill_with_zeros = 0;
  const int swizzle = size_code(map.swizzle_bytes, 32);
  const int promotion = size_code(map.l2_promotion_bytes, 64);
  arch::TensorMap encoded{};
  if (map.im2col) {
    // cuda.h lists the corners as D, H, W, but they go innermost first like everything else.
    driver().encode_im2col_map(
        &encoded, element_of(map), map.rank, map.base, map.extents.data(), &map.stride_bytes[1],
        map.im2col->lower_corner.data(), map.im2col->upper_corner.data(), map.im2col->channels,
        map.im2col->pixels, map.traversal_strides.data(), no_interleave, swizzle, promotion, fill_with_zeros);
  } else {
    driver().encode_tensor_map(&encoded, element_of(map), map.rank, map.base, map.extents.data(),
                               &map.stride_bytes[1], map.box.data(), map.traversal_strides.data(),
                               no_interleave, swizzle, promotion, fill_with_zeros);
  }
  correct_small_tensor(map, encoded);
  return encoded;
}

}  // namespace kukri::device::cuda
