#include "emulator/tensor_map.hpp"

#include <bit>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>

namespace kukri::emulator {
namespace {

struct Encoded {
  uint64_t signature;
  TiledMap map;
};
constexpr uint64_t signature = 0x70616D'69726B756B;

template <class Value>
void require(bool holds, std::string_view field, const Value& value, std::string_view rule, int axis = -1) {
  if (holds) return;
  throw std::invalid_argument(fmt::format("a tensor map's {}{} = {} must be {}", field,
                                          axis < 0 ? "" : fmt::format("[{}]", axis), value, rule));
}

}  // namespace

arch::TensorMap encode(const TiledMap& map) {
  const int element = map.element_bytes;
  const int swizzle = map.swizzle_bytes;
  require(map.rank >= 1 && map.rank <= 5, "rank", map.rank, "from 1 to 5");
  require(element == 1 || element == 2 || element == 4 || element == 8, "element_bytes", element,
          "1, 2, 4 or 8");
  require(swizzle == 0 || swizzle == 32 || swizzle == 64 || swizzle == 128, "swizzle_bytes", swizzle,
          "0, 32, 64 or 128");
  require(reinterpret_cast<uintptr_t>(map.base) % 16 == 0, "base", fmt::ptr(map.base), "aligned to 16 bytes");
  for (int axis = 0; axis < map.rank; ++axis) {
    const int64_t extent = map.extents[axis];
    const int64_t stride = map.stride_bytes[axis];
    require(extent >= 1 && extent <= int64_t{1} << 32, "extents", extent, "from 1 to 2^32", axis);
    require(axis == 0 || (stride >= 0 && stride < int64_t{1} << 40 && stride % 16 == 0), "stride_bytes",
            stride, "a multiple of 16, from 0 to below 2^40", axis);
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "box", map.box[axis], "from 1 to 256", axis);
  }
  const int row_bytes = map.box[0] * element;
  require(row_bytes % 16 == 0, "box", map.box[0], "a multiple of 16 bytes", 0);
  require(swizzle == 0 || row_bytes <= swizzle, "box", map.box[0], "no wider than the swizzle", 0);
  return std::bit_cast<arch::TensorMap>(Encoded{signature, map});
}

std::optional<TiledMap> decode(const arch::TensorMap& map) {
  const auto encoded = std::bit_cast<Encoded>(map);
  return encoded.signature == signature ? std::optional(encoded.map) : std::nullopt;
}

}  // namespace kukri::emulator
