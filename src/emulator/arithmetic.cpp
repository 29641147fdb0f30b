#include "emulator/arithmetic.hpp"

#include <bit>
#include <cmath>
#include <cstring>

// The loader picks a clone before TSan has started, which crashes an instrumented program.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
#define KUKRI_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define KUKRI_VECTORISED
#endif

namespace kukri::emulator {
namespace {

// Vectors go by reference, so that the clones for different instruction sets agree on how they are passed.
using Floats = float __attribute__((vector_size(32)));
using Ints = int32_t __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Doubles = double __attribute__((vector_size(64)));
using Longs = uint64_t __attribute__((vector_size(64)));

constexpr int least_alignment = -133;

// Stand-in exponents. A zero never sets the alignment; an infinity or NaN always does, even times zero.
constexpr int zero_exponent = -1000;
constexpr int special_exponent = 4000;

struct Format {
  int exponent_bits;
  int fraction_bits;
  bool has_infinity = true;  ///< Without one, only the largest magnitude is special, and it is a NaN.
};
constexpr Format fp32{8, 23};

constexpr bool is_integer(arch::MmaType type) {
  return type == arch::MmaType::s8 || type == arch::MmaType::u8;
}

[[gnu::always_inline]] inline void split(const Ints& bits, Format format, Floats& significand,
                                         Ints& exponent) {
  const int all_ones = (1 << format.exponent_bits) - 1;
  const Ints field = bits >> format.fraction_bits & all_ones;
  const Ints fraction = (bits & ((1 << format.fraction_bits) - 1)) << (23 - format.fraction_bits);
  const Ints sign = (bits >> (format.exponent_bits + format.fraction_bits) != 0) & INT32_MIN;
  const Ints subnormal = field == 0;
  const Ints special = format.has_infinity ? field == all_ones
                                           : (field == all_ones) &
                                                 (fraction == (1 << 23) - (1 << (23 - format.fraction_bits)));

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
                                               const Ints& alignment, int kept_bits) {
  Ints biased = exponent + (127 + kept_bits - alignment);
  raise_to(biased, Ints{});
  // Unsigned, because a lane with an infinity or NaN may wrap. Its sum is not used.
  sum = (Ints)((Words)sum + (Words) __builtin_convertvector(significand * (Floats)(biased << 23), Ints));
}

/// Truncates (products + accumulator) · 2^(alignment - kept_bits) to fp32. Their sum can take 33 bits.
[[gnu::always_inline]] inline void round_sum(const Ints& products, const Ints& accumulator,
                                             const Ints& alignment, int kept_bits, Floats& result) {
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

/// `ignored` low bits of each element are not part of its format.
[[gnu::always_inline]] inline void unpack_floats(const RawPanel& raw, Format format, int ignored,
                                                 Panel& panel) {
  const int width = 1 + format.exponent_bits + format.fraction_bits + ignored;
  const int per_word = 32 / width;
  for (int k = 0; k < 8 * per_word; ++k) {
    Words words;
    std::memcpy(&words, raw[k / per_word].data(), sizeof words);
    Floats significand;
    Ints exponent;
    split((Ints)(words << (32 - width * (k % per_word + 1)) >> (32 - width + ignored)), format, significand,
          exponent);
    std::memcpy(panel.significands[k].data(), &significand, sizeof significand);
    std::memcpy(panel.exponents[k].data(), &exponent, sizeof exponent);
  }
}

[[gnu::always_inline]] inline void unpack_integers(const RawPanel& raw, bool is_signed, Panel& panel) {
  for (int k = 0; k < 32; ++k) {
    Words words;
    std::memcpy(&words, raw[k / 4].data(), sizeof words);
    words <<= 24 - 8 * (k % 4);
    const Floats values =
        __builtin_convertvector(is_signed ? (Ints)words >> 24 : (Ints)(words >> 24), Floats);
    std::memcpy(panel.significands[k].data(), &values, sizeof values);
  }
}

KUKRI_VECTORISED void unpack_panel(const RawPanel& raw, Panel& panel) {
  switch (panel.type) {
    case arch::MmaType::f16:
      return unpack_floats(raw, {5, 10}, 0, panel);
    case arch::MmaType::bf16:
      return unpack_floats(raw, {8, 7}, 0, panel);
    case arch::MmaType::tf32:
      return unpack_floats(raw, {8, 10}, 13, panel);
    case arch::MmaType::e4m3:
      return unpack_floats(raw, {4, 3, false}, 0, panel);
    case arch::MmaType::e5m2:
      return unpack_floats(raw, {5, 2}, 0, panel);
    case arch::MmaType::s8:
      return unpack_integers(raw, true, panel);
    case arch::MmaType::u8:
      return unpack_integers(raw, false, panel);
  }
}

/// B's eight columns at one k.
struct Line {
  const float* significands;
  const int32_t* exponents;
};

struct DenseB {
  const Panel& b;

  Line meeting(int /*row*/, int k, int /*depth*/) const {
    return {b.significands[k].data(), b.exponents[k].data()};
  }
};

struct SparseB {
  const Positions& positions;
  const std::array<Panel, 2>& b;

  Line meeting(int row, int k, int depth) const {
    return DenseB{b[2 * k / depth]}.meeting(row, positions[row][k] % depth, depth);
  }
};

/// With an infinity or NaN among the terms, the significands alone decide.
uint32_t special_sum(const Panel& a, int row, const auto& b, int column, float accumulator_significand) {
  const int depth = depth_of(a.type);
  float sum = accumulator_significand;
  for (int k = 0; k < depth; ++k)
    sum += a.significands[k][row] * b.meeting(row, k, depth).significands[column];
  return std::isnan(sum) ? 0x7FFFFFFF : std::bit_cast<uint32_t>(sum);
}

template <int depth, int kept_bits>
[[gnu::always_inline]] inline void multiply_add_floats(const Panel& a, const auto& b, Sums& sums) {
  for (int row = 0; row < 8; ++row) {
    Ints old_bits;
    std::memcpy(&old_bits, sums[row].data(), sizeof old_bits);
    Floats old_significand;
    Ints old_exponent;
    split(old_bits, fp32, old_significand, old_exponent);

    Ints exponents[depth];
    Ints alignment = Ints{} + least_alignment;
#pragma GCC unroll 16
    for (int k = 0; k < depth; ++k) {
      std::memcpy(&exponents[k], b.meeting(row, k, depth).exponents, sizeof(Ints));
      exponents[k] += a.exponents[k][row];
      raise_to(alignment, exponents[k]);
    }
    raise_to(alignment, old_exponent);

    Ints products{};
#pragma GCC unroll 16
    for (int k = 0; k < depth; ++k) {
      Floats significand;
      std::memcpy(&significand, b.meeting(row, k, depth).significands, sizeof significand);
      add_aligned(products, significand * a.significands[k][row], exponents[k], alignment, kept_bits);
    }
    Ints accumulator{};
    add_aligned(accumulator, old_significand, old_exponent, alignment, kept_bits);
    Floats result;
    round_sum(products, accumulator, alignment, kept_bits, result);
    if constexpr (kept_bits < 23) result = (Floats)((Ints)result & -(1 << (23 - kept_bits))) + 0.0F;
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

[[gnu::always_inline]] inline void multiply_add_integers(const Panel& a, const auto& b, Sums& sums) {
  for (int row = 0; row < 8; ++row) {
    Floats products{};  // Exact: 32 products of bytes stay below 2^24.
#pragma GCC unroll 16
    for (int k = 0; k < 32; ++k) {
      Floats values;
      std::memcpy(&values, b.meeting(row, k, 32).significands, sizeof values);
      products += values * a.significands[k][row];
    }
    Words sum;
    std::memcpy(&sum, sums[row].data(), sizeof sum);
    sum += (Words) __builtin_convertvector(products, Ints);
    std::memcpy(sums[row].data(), &sum, sizeof sum);
  }
}

[[gnu::always_inline]] inline void multiply_add_any(const Panel& a, const auto& b, Sums& sums) {
  if (is_integer(a.type)) return multiply_add_integers(a, b, sums);
  if (depth_of(a.type) == 8) return multiply_add_floats<8, 25>(a, b, sums);
  if (depth_of(a.type) == 16) return multiply_add_floats<16, 25>(a, b, sums);
  multiply_add_floats<32, 13>(a, b, sums);
}

// Clang cannot clone a template.
KUKRI_VECTORISED void multiply_add_dense(const Panel& a, DenseB b, Sums& sums) {
  multiply_add_any(a, b, sums);
}
KUKRI_VECTORISED void multiply_add_sparse(const Panel& a, SparseB b, Sums& sums) {
  multiply_add_any(a, b, sums);
}

}  // namespace

Panel unpack(arch::MmaType type, const RawPanel& raw) {
  Panel panel;
  panel.type = type;
  unpack_panel(raw, panel);
  return panel;
}

void negate(Panel& panel) {
  for (int k = 0; k < depth_of(panel.type); ++k) {
    for (float& significand : panel.significands[k]) significand = -significand;
  }
}

void multiply_add(const Panel& a, const Panel& b, Sums& sums) { multiply_add_dense(a, {b}, sums); }

void multiply_add(const Panel& a, const Positions& positions, const std::array<Panel, 2>& b, Sums& sums) {
  multiply_add_sparse(a, {positions, b}, sums);
}

}  // namespace kukri::emulator
