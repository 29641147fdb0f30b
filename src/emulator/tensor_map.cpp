#include "emulator/tensor_map.hpp"

#include <algorithm>
#include <bit>

#include <kukri/base/portable.hpp>

namespace kukri::emulator {
namespace {

struct Encoded {
  uint64_t signature;
  PackedMap map;
};
constexpr uint64_t signature = 0x70616D'69726B756B;

}  // namespace

arch::TensorMap encode(const base::TensorMapSpec& spec) {
  base::check(spec);
  PackedMap map{.base = static_cast<unsigned char*>(spec.base),
                .extents = spec.extents,
                .stride_bytes = spec.stride_bytes,
                .rank = uint8_t(spec.rank),
                .element_bytes = uint8_t(spec.element_bytes),
                .swizzle_bytes = uint8_t(spec.swizzle_bytes),
                .rounds_to_tf32 = spec.rounds_to_tf32,
                .im2col = spec.im2col.has_value()};
  for (int axis = 0; axis < spec.rank; ++axis) {
    map.traversal_strides[axis] = uint8_t(spec.traversal_strides[axis]);
    if (!spec.im2col) map.box[axis] = int16_t(ceil_div(spec.box[axis], spec.traversal_strides[axis]));
  }
  if (spec.im2col) {
    map.box = {int16_t(spec.im2col->channels), int16_t(spec.im2col->pixels), 1, 1, 1};
    std::ranges::copy(spec.im2col->lower_corner, map.lower_corner.begin());
    std::ranges::copy(spec.im2col->upper_corner, map.upper_corner.begin());
  }
  return std::bit_cast<arch::TensorMap>(Encoded{signature, map});
}

std::optional<PackedMap> decode(const arch::TensorMap& map) {
  const auto encoded = std::bit_cast<Encoded>(map);
  return encoded.signature == signature ? std::optional(encoded.map) : std::nullopt;
}

}  // namespace kukri::emulator
