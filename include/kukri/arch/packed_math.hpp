// Instructions that work on the parts of a register: its bytes, or a pair of 16-bit floats. The host's give
// the same bits, and also serve the GPUs that lack one.
#pragma once

#include "kukri/arch/convert.hpp"

namespace kukri::arch {

/// Byte i of the result is the one that nibble i of `choices` names: 0 to 3 in `low`, 4 to 7 in `high`.
KUKRI_HOST_DEVICE uint32_t choose_bytes(uint32_t low, uint32_t high, uint32_t choices) {
  uint32_t chosen = 0;
#ifdef __CUDA_ARCH__
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(chosen) : "r"(low), "r"(high), "r"(choices));
#else
  const uint64_t bytes = uint64_t{high} << 32 | low;
  for (int i = 0; i < 4; ++i) chosen |= uint32_t(bytes >> 8 * (choices >> 4 * i & 7) & 0xff) << 8 * i;
#endif
  return chosen;
}

/// (word & mask) | bits. Given two constants, the compiler would spend two instructions on it.
KUKRI_HOST_DEVICE uint32_t mask_and_set(uint32_t word, uint32_t mask, uint32_t bits) {
#ifdef __CUDA_ARCH__
  asm("lop3.b32 %0, %0, %1, %2, 0xea;" : "+r"(word) : "r"(mask), "r"(bits));
  return word;
#else
  return (word & mask) | bits;
#endif
}

/// One half of a pair, in both halves. The arithmetic below reads such an operand at no cost.
KUKRI_HOST_DEVICE uint32_t repeat_half(uint32_t pair, int which) {
#ifdef __CUDA_ARCH__
  uint16_t low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(which == 0 ? low : high));
  return pair;
#else
  return (pair >> 16 * which & 0xffff) * 0x10001;
#endif
}

template <class T>
KUKRI_HOST_DEVICE float widen_half(uint32_t pair, int which) {
  return widen(T{static_cast<uint16_t>(pair >> 16 * which)});
}

// A float has over twice the precision of T, so the host's two roundings are as good as one.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define KUKRI_PAIRWISE(name, opcode, host)                               \
  template <class T>                                                     \
  KUKRI_HOST_DEVICE uint32_t name(uint32_t a, uint32_t b) {              \
    uint32_t result;                                                     \
    if constexpr (is_same<T, half>) {                                    \
      asm(opcode ".f16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));  \
    } else {                                                             \
      asm(opcode ".bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b)); \
    }                                                                    \
    return result;                                                       \
  }
#else
#define KUKRI_PAIRWISE(name, opcode, host)                              \
  template <class T>                                                    \
  KUKRI_HOST_DEVICE uint32_t name(uint32_t a, uint32_t b) {             \
    const auto one = [](float x, float y) { return host; };             \
    return pack_pair<T>(one(widen_half<T>(a, 0), widen_half<T>(b, 0)),  \
                        one(widen_half<T>(a, 1), widen_half<T>(b, 1))); \
  }
#endif

KUKRI_PAIRWISE(subtract_pairs, "sub.rn", x - y)
KUKRI_PAIRWISE(multiply_pairs, "mul.rn", x* y)
KUKRI_PAIRWISE(greater_of_pairs, "max", x > y || y != y ? x : y)

#undef KUKRI_PAIRWISE

/// a·b + c. The host's agrees where a float holds that sum exactly.
template <class T>
KUKRI_HOST_DEVICE uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  uint32_t result;
  if constexpr (is_same<T, half>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
#else
  const auto one = [&](int i) { return widen_half<T>(a, i) * widen_half<T>(b, i) + widen_half<T>(c, i); };
  return pack_pair<T>(one(0), one(1));
#endif
}

/// Two pairs of halves as four e4m3.
KUKRI_HOST_DEVICE uint32_t e4m3_of_halves(uint32_t low, uint32_t high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint32_t bytes;
  asm("{ .reg .b16 a, b; cvt.rn.satfinite.e4m3x2.f16x2 a, %1; cvt.rn.satfinite.e4m3x2.f16x2 b, %2; "
      "mov.b32 %0, {a, b}; }"
      : "=r"(bytes)
      : "r"(low), "r"(high));
  return bytes;
#else
  const auto narrow = [](uint32_t pair) -> uint32_t {
    return pack_fp8_pair<e4m3>(widen_half<half>(pair, 0), widen_half<half>(pair, 1));
  };
  return narrow(high) << 16 | narrow(low);
#endif
}

/// Two e4m3 as a pair of halves.
KUKRI_HOST_DEVICE uint32_t halves_of_e4m3(uint16_t bytes) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890
  uint32_t pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(bytes));
  return pair;
#else
  return pack_pair<half>(widen(e4m3{static_cast<uint8_t>(bytes)}),
                         widen(e4m3{static_cast<uint8_t>(bytes >> 8)}));
#endif
}

}  // namespace kukri::arch
