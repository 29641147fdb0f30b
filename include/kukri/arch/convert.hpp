// Conversions between float and the narrower floats, rounding to nearest even. The host's give the same bits.
#pragma once

#include "kukri/numeric/types.hpp"

namespace kukri::arch {

namespace detail {

inline constexpr uint16_t narrow_nan = 0x7fff;

KUKRI_HOST_DEVICE uint16_t round_to(bfloat16 /*type*/, float value) {
  if (value != value) return narrow_nan;
  const auto bits = bit_cast<uint32_t>(value);
  return static_cast<uint16_t>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

KUKRI_HOST_DEVICE uint16_t round_to(half /*type*/, float value) {
#ifdef __CUDA_ARCH__
  uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
#else
  if (value != value) return narrow_nan;
  const uint32_t sign = bit_cast<uint32_t>(value) >> 16 & 0x8000;
  const float magnitude = __builtin_fabsf(value);
  if (magnitude >= 65520.0F) return static_cast<uint16_t>(sign | 0x7c00);
  // Beside 0.5, a float's last place is worth 2^-24, as a subnormal half's is: the addition rounds.
  if (magnitude < 0x1p-14F)
    return static_cast<uint16_t>(sign | (bit_cast<uint32_t>(magnitude + 0.5F) & 0x7ff));
  const uint32_t bits = bit_cast<uint32_t>(magnitude) - ((127U - 15U) << 23);
  return static_cast<uint16_t>(sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13);
#endif
}

template <class T>
KUKRI_HOST_DEVICE uint32_t round_to_fp8(float value) {
  constexpr bool wide_range = is_same<T, e5m2>;
  constexpr int dropped = wide_range ? 21 : 20;
  constexpr uint32_t bias = wide_range ? 15 : 7;
  if (value != value) return 0x7f;
  const uint32_t sign = bit_cast<uint32_t>(value) >> 24 & 0x80;
  const float magnitude = lesser(value < 0 ? -value : value, wide_range ? 57344.0F : 448.0F);
  // Beside this, a float's last place is worth a subnormal's: the addition rounds.
  constexpr float rounder = wide_range ? 0x1p7F : 0x1p14F;
  if (magnitude < (wide_range ? 0x1p-14F : 0x1p-6F))
    return sign | (bit_cast<uint32_t>(magnitude + rounder) & 0xf);
  const uint32_t bits = bit_cast<uint32_t>(magnitude) - ((127 - bias) << 23);
  return sign | (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
}

}  // namespace detail

/// Two floats as a pair of e4m3 or e5m2, `low` first in memory. What is too large saturates, even infinity.
template <class T>
KUKRI_HOST_DEVICE uint16_t pack_fp8_pair(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint16_t pair;
  if constexpr (is_same<T, e4m3>) {
    asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return static_cast<uint16_t>(detail::round_to_fp8<T>(high) << 8 | detail::round_to_fp8<T>(low));
#endif
}

/// Two floats as a pair of T in one register, `low` first in memory.
template <class T>
KUKRI_HOST_DEVICE uint32_t pack_pair(float low, float high) {
  static_assert(is_narrow_float<T>);
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t pair;
  if constexpr (is_same<T, half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
#else
  return uint32_t{detail::round_to(T{}, high)} << 16 | detail::round_to(T{}, low);
#endif
}

/// To ten fractional bits, with ties away from zero. From Ampere on.
KUKRI_DEVICE uint32_t round_to_tf32(float value) {
#ifdef __CUDA_ARCH__
  uint32_t bits;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
#else
  return (value != value ? 0x7fffffffU : bit_cast<uint32_t>(value) + 0x1000) & ~0x1fffU;
#endif
}

KUKRI_HOST_DEVICE float widen(bfloat16 value) { return bit_cast<float>(uint32_t{value.bits} << 16); }

KUKRI_HOST_DEVICE float widen(half value) {
#ifdef __CUDA_ARCH__
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  const uint32_t sign = (value.bits & 0x8000U) << 16;
  const uint32_t rest = (value.bits & 0x7fffU) << 13;
  if (rest >= 0x7c00U << 13) return bit_cast<float>(sign | 0x7f800000U | rest);
  const float magnitude = (value.bits & 0x7c00U) == 0 ? static_cast<float>(value.bits & 0x3ffU) * 0x1p-24F
                                                      : bit_cast<float>(rest + ((127U - 15U) << 23));
  return bit_cast<float>(sign | bit_cast<uint32_t>(magnitude));
#endif
}

KUKRI_HOST_DEVICE float widen(e5m2 value) { return widen(half{static_cast<uint16_t>(value.bits << 8)}); }

KUKRI_HOST_DEVICE float widen(e4m3 value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(uint16_t{value.bits}));
  return widen(half{static_cast<uint16_t>(pair)});
#else
  // In a half's places the bits are worth 256 times less, subnormals included.
  const uint32_t rest = value.bits & 0x7fU;
  return 256 *
         widen(half{static_cast<uint16_t>(rest == 0x7f ? 0x7fff : (value.bits & 0x80U) << 8 | rest << 7)});
#endif
}

/// bit_cast for accumulators. Seeing an ordinary one, the compiler may keep them in integer registers between
/// instructions, and ptxas then serialises their wgmmas.
KUKRI_DEVICE uint32_t bits_of(float value) {
#ifdef __CUDA_ARCH__
  uint32_t bits;
  asm("mov.b32 %0, %1;" : "=r"(bits) : "f"(value));
  return bits;
#else
  return bit_cast<uint32_t>(value);
#endif
}

KUKRI_DEVICE float float_of(uint32_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("mov.b32 %0, %1;" : "=f"(value) : "r"(bits));
  return value;
#else
  return bit_cast<float>(bits);
#endif
}

}  // namespace kukri::arch
