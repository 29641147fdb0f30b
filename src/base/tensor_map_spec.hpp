// What a TMA tensor map describes, and the limits on it, for the driver and the emulator alike.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

namespace kukri::base {

/// For axes (channel, W, [H, [D,]] image). Along each spatial axis, a filter's first tap may stand from the
/// lower corner to extent - 1 + the upper corner. A convolution has lower = -padding and
/// upper = padding - (filter - 1) · dilation.
struct Im2col {
  std::array<int, 3> lower_corner{};  ///< W, H, D.
  std::array<int, 3> upper_corner{};
  int channels = 0;  ///< Of each pixel, in one load.
  int pixels = 0;    ///< In one load.
};

/// A tensor and a box. Axes are innermost first.
struct TensorMapSpec {
  void* base = nullptr;
  int element_bytes = 0;
  int rank = 0;
  std::array<int64_t, 5> extents{};
  std::array<int64_t, 5> stride_bytes{};  ///< [0] is unused: the innermost axis is contiguous.
  std::array<int, 5> box{};               ///< Unused with im2col.
  int swizzle_bytes = 0;                  ///< 0, 32, 64 or 128.
  int l2_promotion_bytes = 0;             ///< 0, 64, 128 or 256.
  /// Loads round floats to TF32: to nearest, ties to even. Infinities and NaNs keep their bits.
  bool rounds_to_tf32 = false;
  /// A box takes every nth element of its span along an axis. With im2col, they are the convolution's
  /// strides.
  std::array<int, 5> traversal_strides{1, 1, 1, 1, 1};
  std::optional<Im2col> im2col;
};

/// Throws std::invalid_argument, naming the field, for a map that TMA cannot serve.
void check(const TensorMapSpec& map);

}  // namespace kukri::base
