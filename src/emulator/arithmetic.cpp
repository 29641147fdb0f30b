#include "emulator/arithmetic.hpp"

#include <bit>
#include <cmath>
#include <cstring>

#ifdef __x86_64__
#define KUKRI_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define KUKRI_VECTORISED
#endif

namespace kukri::emulator {
namespace {

// Vectors go by reference, so that the clones for different instruction sets agree on how they are passed.
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(64)));
using Longs = uint64_t __attribute__((vector_size(64)));

constexpr int kept_bits = 25;
constexpr int least_alignment = -133;

// Stand-in exponents. A zero never sets the alignment; an infinity or NaN always does, even times zero.
constexpr int zero_exponent = -1000;
constexpr int special_exponent = 4000;

struct Format {
  int exponent_bits;
  int fraction_bits;
};
constexpr Format fp32{8, 23};

constexpr Format format_of(arch::MmaType type) {
  return type == arch::MmaType::f16 ? Format{5, 10} : Format{8, 7};
}

[[gnu::always_inline]] inline void split(const Ints& bits, Format format, Floats& significand,
                                         Ints& exponent) {
  const int all_ones = (1 << format.exponent_bits) - 1;
  const Ints field = bits >> format.fraction_bits & all_ones;
  const Ints fraction = (bits & ((1 << format.fraction_bits) - 1)) << (23 - format.fraction_bits);
  const Ints sign = (bits >> (format.exponent_bits + format.fraction_bits) != 0) & INT32_MIN;
  const Ints subnormal = field == 0;
  const Ints special = field == all_ones;

  // 1.fraction, or with the exponent's bits all set an infinity or NaN. A subnormal lacks the leading 1.
  const Floats magnitude =
      (Floats)(fraction | 0x3F800000 | (special & 0x7F800000)) - (Floats)(subnormal & 0x3F800000);
  significand = (Floats)((Ints)magnitude | sign);
  const Ints zero = subnormal & (fraction == 0);
  exponent = ((field - subnormal - all_ones / 2) & ~(zero | special)) | (zero & zero_exponent) |
             (special & special_exponent);
}

[[gnu::always_inline]] inline void raise_to(Ints& value, const Ints& least) {
  value = value > least ? value : least;
}

/// Adds significand · 2^exponent to `sum`, in units of 2^(alignment - kept_bits) and truncated.
[[gnu::always_inline]] inline void add_aligned(Ints& sum, const Floats& significand, const Ints& exponent,
                                               const Ints& alignment) {
  Ints biased = exponent + (127 + kept_bits - alignment);
  raise_to(biased, Ints{});
  sum += __builtin_convertvector(significand * (Floats)(biased << 23), Ints);
}

/// Truncates (products + accumulator) · 2^(alignment - kept_bits) to fp32. Their sum can take 33 bits.
[[gnu::always_inline]] inline void round_sum(const Ints& products, const Ints& accumulator,
                                             const Ints& alignment, Floats& result) {
  const Doubles unit = (Doubles)(__builtin_convertvector(alignment + (1023 - kept_bits), Longs) << 52);
  const Doubles exact =
      (__builtin_convertvector(products, Doubles) + __builtin_convertvector(accumulator, Doubles)) * unit;
  const Floats nearest = __builtin_convertvector(exact, Floats);
  // Magnitudes compare as their bits do. Step back where rounding went up, unless the sum overflows.
  const Longs magnitude = (Longs)exact & INT64_MAX;
  const Longs rounded = (Longs) __builtin_convertvector(nearest, Doubles) & INT64_MAX;
  const Longs step = ((magnitude - rounded) & (magnitude - std::bit_cast<uint64_t>(0x1p128))) >> 63;
  // A sum that truncates to nothing is +0, whatever its sign, which adding zero brings about.
  result = (Floats)((Ints)nearest - __builtin_convertvector(step, Ints)) + 0.0F;
}

/// With an infinity or NaN among the terms, the significands alone decide.
float special_sum(const Panel& a, int row, const Panel& b, int column, float accumulator_significand) {
  float sum = accumulator_significand;
  for (int k = 0; k < mma_depth; ++k) sum += a.significands[k][row] * b.significands[k][column];
  return std::isnan(sum) ? std::bit_cast<float>(0x7FFFFFFF) : sum;
}

KUKRI_VECTORISED void unpack_panel(Format format, const RawPanel& raw, Panel& panel) {
  for (int k = 0; k < mma_depth; ++k) {
    uint16_t __attribute__((vector_size(16))) bits;
    std::memcpy(&bits, raw[k].data(), sizeof bits);
    Floats significand;
    Ints exponent;
    split(__builtin_convertvector(bits, Ints), format, significand, exponent);
    std::memcpy(panel.significands[k].data(), &significand, sizeof significand);
    std::memcpy(panel.exponents[k].data(), &exponent, sizeof exponent);
  }
}

KUKRI_VECTORISED void multiply_add_rows(const Panel& a, const Panel& b, Sums& sums) {
  for (int row = 0; row < 8; ++row) {
    Ints old_bits;
    std::memcpy(&old_bits, sums[row].data(), sizeof old_bits);
    Floats old_significand;
    Ints old_exponent;
    split(old_bits, fp32, old_significand, old_exponent);

    Ints exponents[mma_depth];
    Ints alignment = Ints{} + least_alignment;
#pragma GCC unroll 16
    for (int k = 0; k < mma_depth; ++k) {
      std::memcpy(&exponents[k], b.exponents[k].data(), sizeof(Ints));
      exponents[k] += a.exponents[k][row];
      raise_to(alignment, exponents[k]);
    }
    raise_to(alignment, old_exponent);

    Ints products{};
#pragma GCC unroll 16
    for (int k = 0; k < mma_depth; ++k) {
      Floats significand;
      std::memcpy(&significand, b.significands[k].data(), sizeof significand);
      add_aligned(products, significand * a.significands[k][row], exponents[k], alignment);
    }
    Ints accumulator{};
    add_aligned(accumulator, old_significand, old_exponent, alignment);
    Floats result;
    round_sum(products, accumulator, alignment, result);
    std::memcpy(sums[row].data(), &result, sizeof result);

    const Ints special = alignment > special_exponent / 2;
    std::array<uint64_t, 4> words{};
    std::memcpy(words.data(), &special, sizeof special);
    if ((words[0] | words[1] | words[2] | words[3]) == 0) continue;
    for (int column = 0; column < 8; ++column) {
      if (special[column] != 0) sums[row][column] = special_sum(a, row, b, column, old_significand[column]);
    }
  }
}

}  // namespace

Panel unpack(arch::MmaType type, const RawPanel& raw) {
  Panel panel;
  unpack_panel(format_of(type), raw, panel);
  return panel;
}

Panel unpack(const Tf32Panel& raw) {
  Panel panel;
  for (size_t k = 0; k < mma_depth; ++k) {
    Ints bits{};
    if (k < raw.size()) std::memcpy(&bits, raw[k].data(), sizeof bits);
    Floats significand;
    Ints exponent;
    split(bits & ~0x1FFF, fp32, significand, exponent);
    std::memcpy(panel.significands[k].data(), &significand, sizeof significand);
    std::memcpy(panel.exponents[k].data(), &exponent, sizeof exponent);
  }
  return panel;
}

void multiply_add(const Panel& a, const Panel& b, Sums& sums) { multiply_add_rows(a, b, sums); }

}  // namespace kukri::emulator
