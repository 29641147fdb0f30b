// The arithmetic of Hopper's tensor cores, bit for bit (Khattak and Mikaitis, "Accurate Models of NVIDIA
// Tensor Cores"). The exact products of 32 bytes of k and the accumulator are aligned to the largest exponent
// among them and cut to 25 fractional bits. Their sum is then truncated towards zero to fp32. With FP8, terms
// and sum both keep 13 fractional bits. Integers are exact, and wrap.
#pragma once

#include <array>
#include <cstdint>

#include <kukri/arch/emulator.hpp>

namespace kukri::emulator {

inline constexpr int max_depth = 32;

/// How many k make 32 bytes.
constexpr int depth_of(arch::MmaType type) {
  if (type == arch::MmaType::tf32) return 8;
  return type == arch::MmaType::f16 || type == arch::MmaType::bf16 ? 16 : 32;
}

/// 32 bytes of k, of eight rows of A or eight columns of B: [word][row or column].
using RawPanel = std::array<std::array<uint32_t, 8>, 8>;

/// A RawPanel taken apart: [k][row or column]. Subnormals keep the least exponent: the hardware does not
/// normalise them. An integer is all significand.
struct Panel {
  arch::MmaType type;
  std::array<std::array<float, 8>, max_depth> significands;
  std::array<std::array<int32_t, 8>, max_depth> exponents;
};

Panel unpack(arch::MmaType type, const RawPanel& raw);

void negate(Panel& panel);

/// An 8×8 block of D, as bits: [row][column].
using Sums = std::array<std::array<uint32_t, 8>, 8>;

void multiply_add(const Panel& a, const Panel& b, Sums& sums);

/// The k of B that each value of a sparse A meets: [row][k of A].
using Positions = std::array<std::array<uint8_t, max_depth>, 8>;

/// `b` is two panels, one after the other along k.
void multiply_add(const Panel& a, const Positions& positions, const std::array<Panel, 2>& b, Sums& sums);

}  // namespace kukri::emulator
