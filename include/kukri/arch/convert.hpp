// Conversions between float and the 16-bit floats, rounding to nearest even. The host's give the same bits.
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

}  // namespace detail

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
