// Floats on 16-bit tensor cores. Three bfloat16 pieces hold all 24 bits of a float, and six of their nine
// products matter. A split operand is K-major, and each 16 of its K lie together as planes: 16 high pieces,
// then 16 middle and 16 low ones. A complex operand has the real part's three planes, then the imaginary
// part's.
#pragma once

#include "kukri/numeric/convert.hpp"

namespace kukri {

inline constexpr int split_depth = 16;

template <class T>
inline constexpr int split_planes = is_complex<T> ? 6 : 3;

/// Within this range no piece is subnormal, and no product of two overflows or comes near underflow.
/// Infinities and NaNs lie outside it.
KUKRI_HOST_DEVICE bool can_split(float value) {
  const float magnitude = value < 0 ? -value : value;
  return magnitude == 0 || (magnitude >= 0x1p-60F && magnitude < 0x1p60F);
}

/// Takes the highest remaining piece from each of two floats, and returns them as a pair. Rounding to nearest
/// leaves the dropped products without a bias.
KUKRI_HOST_DEVICE uint32_t take_pieces(float& first, float& second) {
  const uint32_t pair = arch::pack_pair<bfloat16>(first, second);
  first -= bit_cast<float>(pair << 16);
  second -= bit_cast<float>(pair & 0xffff0000U);
  return pair;
}

/// Calls `multiply(a_plane, b_plane, negated)` for each product that goes into a sum of T, or into its real
/// or `imaginary` part. The smallest come first, so that the tensor cores' truncation meets a large sum only
/// at the end.
template <class T, class Multiply>
KUKRI_DEVICE void each_split_product(bool imaginary, Multiply multiply) {
  KUKRI_UNROLL
  for (int order = 2; order >= 0; --order) {
    KUKRI_UNROLL
    for (int a = 0; a <= order; ++a) {
      multiply(a, order - a + (imaginary ? 3 : 0), false);
      if constexpr (is_complex<T>) multiply(a + 3, order - a + (imaginary ? 0 : 3), !imaginary);
    }
  }
}

}  // namespace kukri
