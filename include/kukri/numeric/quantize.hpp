// The rule by which floats become narrow numbers and a scale, and the two types that only MXFP4 and NVFP4
// use.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/numeric/convert.hpp"

namespace kukri {

/// The magnitude that a group's largest value is scaled to.
template <class T>
inline constexpr float quantized_limit = is_same<T, e4m3>   ? 448.0F
                                         : is_same<T, e5m2> ? 57344.0F
                                                            : 127.0F;

/// What multiplies values of e4m3, e5m2 or int8 to give the floats back. It is never subnormal, so its
/// reciprocal is finite. A NaN stays one.
template <class T>
KUKRI_HOST_DEVICE float scale_for(float largest_magnitude) {
  static_assert(is_fp8<T> || is_same<T, int8_t>);
  return greater(largest_magnitude / quantized_limit<T>, 0x1p-126F);
}

/// Divides by a scale in three instructions, by correcting the product with its reciprocal.
class ScaleDivider {
 public:
  ScaleDivider() = default;
  KUKRI_DEVICE explicit ScaleDivider(float scale) : scale_(scale), reciprocal_(1 / scale) {}

  KUKRI_DEVICE float operator()(float value) const {
    const float estimate = value * reciprocal_;
    return arch::fma(-arch::fma(estimate, scale_, -value), reciprocal_, estimate);
  }

 private:
  float scale_ = 1;
  float reciprocal_ = 1;
};

/// Beside this a float's last place is worth 1, so adding it leaves the nearest integer in the low bits.
inline constexpr float integer_rounder = 0x1.8p23F;

/// For a magnitude below 2^22.
KUKRI_HOST_DEVICE float round_to_even(float value) { return value + integer_rounder - integer_rounder; }

/// To the nearest, with ties to an even code. It saturates.
KUKRI_HOST_DEVICE uint32_t round_to_e2m1(float value) {
  const float x = lesser(greater(value, -value), 6.0F);
  const float code = x < 2 ? round_to_even(2 * x) : x < 4 ? round_to_even(x) + 2 : round_to_even(x / 2) + 4;
  return (value < 0 ? 8 : 0) | static_cast<uint32_t>(code);
}

/// The low four bits of `code`: a sign, and one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
KUKRI_HOST_DEVICE float widen_e2m1(uint32_t code) {
  return arch::widen(half{static_cast<uint16_t>((code & 8) << 12 | (code & 7) << 9)}) * 0x1p14F;
}

/// 2^(code - 127), or NaN for 255.
KUKRI_HOST_DEVICE float widen_e8m0(uint32_t code) {
  return bit_cast<float>(code == 255 ? 0x7fffffffU : greater(code << 23, 1U << 22));
}

}  // namespace kukri
