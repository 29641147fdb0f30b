// The arithmetic of Hopper's tensor cores, bit for bit (Khattak and Mikaitis, "Accurate Models of NVIDIA
// Tensor Cores"). Sixteen exact products and the accumulator are aligned to the largest exponent among them
// and cut to 25 fractional bits. Their sum is then truncated towards zero to fp32.
#pragma once

#include <array>
#include <cstdint>

#include <kukri/arch/emulator.hpp>

namespace kukri::emulator {

inline constexpr int mma_depth = 16;

/// Eight rows of A, or eight columns of B, as bits: [k][row or column].
using RawPanel = std::array<std::array<uint16_t, 8>, mma_depth>;

/// A RawPanel taken apart. Subnormals keep the least exponent: the hardware does not normalise them.
struct Panel {
  std::array<std::array<float, 8>, mma_depth> significands;
  std::array<std::array<int32_t, 8>, mma_depth> exponents;
};

Panel unpack(arch::MmaType type, const RawPanel& raw);

/// Eight k of TF32, as bits, whose lowest 13 are ignored.
using Tf32Panel = std::array<std::array<uint32_t, 8>, 8>;

Panel unpack(const Tf32Panel& raw);

/// An 8×8 block of D: [row][column].
using Sums = std::array<std::array<float, 8>, 8>;

void multiply_add(const Panel& a, const Panel& b, Sums& sums);

}  // namespace kukri::emulator
