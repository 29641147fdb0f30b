// What the emulator keeps in an arch::TensorMap.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include <kukri/arch/tensor_map.hpp>

#include "base/tensor_map_spec.hpp"

namespace kukri::emulator {

/// A TensorMapSpec, narrowed to fit.
struct PackedMap {
  unsigned char* base = nullptr;
  std::array<int64_t, 5> extents{};
  std::array<int64_t, 5> stride_bytes{};
  std::array<int16_t, 5> box{};  ///< Elements in shared memory. With im2col: channels, pixels, then ones.
  std::array<int16_t, 3> lower_corner{};
  std::array<int16_t, 3> upper_corner{};
  std::array<uint8_t, 5> traversal_strides{};
  uint8_t rank = 0;
  uint8_t element_bytes = 0;
  uint8_t swizzle_bytes = 0;
  bool rounds_to_tf32 = false;
  bool im2col = false;
};

/// Throws std::invalid_argument for what the driver refuses.
arch::TensorMap encode(const base::TensorMapSpec& spec);

/// Nothing, unless `encode` made these bytes.
std::optional<PackedMap> decode(const arch::TensorMap& map);

}  // namespace kukri::emulator
