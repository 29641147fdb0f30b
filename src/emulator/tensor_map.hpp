// What the emulator keeps in an arch::TensorMap.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <kukri/arch/tensor_map.hpp>

namespace kukri::emulator {

/// Axes are innermost first.
struct TiledMap {
  unsigned char* base = nullptr;
  std::array<int64_t, 5> extents{};
  std::array<int64_t, 5> stride_bytes{};  ///< [0] is unused.
  std::array<int, 5> box{};
  int16_t rank = 0;
  int16_t element_bytes = 0;
  int swizzle_bytes = 0;
};

/// Throws std::invalid_argument for what cuTensorMapEncodeTiled refuses.
arch::TensorMap encode(const TiledMap& map);

/// Nothing, unless `encode` made these bytes.
std::optional<TiledMap> decode(const arch::TensorMap& map);

}  // namespace kukri::emulator
