// A packed block in shared memory, as wgmma's register operand.
#pragma once

#include "kukri/arch/packed_math.hpp"
#include "kukri/arch/thread.hpp"
#include "kukri/tile/packed_elements.hpp"

namespace kukri {

namespace detail {

/// Bytes that a thread loads with the fewest instructions.
template <int count>
struct alignas(lesser(count, 16)) LoadedBytes {
  Either<count == 2, uint16_t, uint32_t> words[ceil_div(count, 4)];

  /// The rest of the word that holds byte `first`, which comes lowest.
  KUKRI_DEVICE uint32_t from(int first) const { return uint32_t{words[first / 4]} >> 8 * (first % 4); }
};

/// Pair `step` of a word of e2m1 codes, as two T, exactly. Put in T's lowest exponent bits, a code is worth a
/// fixed power of two too little, its subnormal 0.5 included.
template <class T>
KUKRI_DEVICE uint32_t e2m1_pair(uint32_t word, int step) {
  if constexpr (is_same<T, half>) {
    const uint32_t raised = step % 2 == 0 ? word << 4 : word;
    const uint32_t upper_bytes = arch::mask_and_set(raised, 0x80808080, raised >> 3 & 0x0e0e0e0e);
    return arch::multiply_pairs<T>(arch::choose_bytes(upper_bytes, 0, step < 2 ? 0x2404 : 0x3414),
                                   0x74007400);
  } else {
    // One multiplication makes two copies of each code: at the sign, and at the exponent's end.
    const uint32_t codes = (step < 2 ? word : word >> 8) & 0x000f000fU << 4 * (step % 2);
    return arch::multiply_pairs<T>(codes * (0x1040U >> 4 * (step % 2)) & 0x81c081c0, 0x7e807e80);
  }
}

/// Pair `step` of a word of integer codes, less their zero point, as two T, exactly. As the last bits of a
/// float whose last place is worth 1, a code is added to it. The zero point is byte `which` of `zeros`.
template <class T, bool has_zeros>
KUKRI_DEVICE uint32_t int4_pair(uint32_t word, int step, uint32_t zeros, int which) {
  constexpr uint32_t base = is_same<T, half> ? 0x64006400 : 0x43004300;  // 1024, or 128
  const uint32_t zero =
      has_zeros ? arch::choose_bytes(zeros, base, 0x5050 + 0x0101 * which) : base | 0x00080008;
  if (is_same<T, half> && step % 2 == 1) {
    // A half has room for a second code, which spares a shift: beside 64, its bits are worth 1 to 8.
    const uint32_t codes = arch::mask_and_set(word >> 4 * (step - 1), 0x00f000f0, 0x54005400);
    return arch::subtract_pairs<T>(
        codes, has_zeros ? arch::subtract_pairs<T>(zero, 0x63806380) : 0x54805480);  // 960; 72
  }
  return arch::subtract_pairs<T>(arch::mask_and_set(word >> 4 * step, 0x000f000f, base), zero);
}

/// A quarter of what int4_pair gives, in bfloat16, with a third of the shifts. A byte's upper code makes a
/// subnormal or one of the smallest normals, and those lie on one line.
template <bool has_zeros>
KUKRI_DEVICE uint32_t quarter_of_int4_pair(uint32_t word, int step, uint32_t zeros, int which) {
  constexpr uint32_t base = 0x43004300, quarter = 0x3e803e80, largest_power = 0x7f007f00, signs = 0x80008000;
  const uint32_t zero = has_zeros ? arch::choose_bytes(zeros, base, 0x5050 + 0x0101 * which) : 0;  // 128 more
  const uint32_t bytes = step < 2 ? word : word >> 8;
  if (step % 2 == 0) {
    return arch::fma_pairs<bfloat16>(
        arch::mask_and_set(bytes, 0x000f000f, base), quarter,
        has_zeros ? arch::multiply_pairs<bfloat16>(zero, quarter | signs) : 0xc208c208);  // -34
  }
  return arch::fma_pairs<bfloat16>(
      bytes & 0x00f000f0, largest_power,
      has_zeros ? arch::fma_pairs<bfloat16>(zero, quarter | signs, 0x42004200) : 0xc000c000);  // 32; -2
}

template <class T, PackedFormat format, bool scales>
class FourBitFragments {
  static constexpr bool fp8 = is_same<T, e4m3>;
  static_assert(fp8 || is_narrow_float<T>, "4-bit weights become half, bfloat16 or e4m3");
  static_assert(!fp8 || format.group >= 32, "an FP8 instruction would span two of NVFP4's groups");

 public:
  static constexpr int steps = fp8 ? 4 : 8;
  static constexpr bool in_quarters = !scales && is_same<T, bfloat16> && !format.is_fp4();

  FourBitFragments() = default;
  KUKRI_DEVICE FourBitFragments(const unsigned char* block, int warp_in_warpgroup) {
    const int lane = arch::lane_index();
    const int thread = 32 * warp_in_warpgroup + lane;
    KUKRI_UNROLL
    for (int i = 0; i < 2; ++i) {
      // An FP8 register has four consecutive k, which are two neighbours' pairs.
      codes_[i] =
          read_as<Chunk>(block + (fp8 ? format.codes_offset(lane >> 1 & 1, (thread & ~3) + 2 * (lane & 1) + i)
                                      : format.codes_offset(i, thread)));
    }
    scales_ = read_as<decltype(scales_)>(block + format.scale_offset(0, 0) + (thread >> 2) * sizeof(scales_));
    if constexpr (format.has_zeros())
      zeros_ = read_as<decltype(zeros_)>(block + format.zero_offset(0, 0) + (thread >> 2) * sizeof(zeros_));
  }

  /// With `scales`, the weights are scaled and rounded once. Otherwise they are exact, or exact quarters.
  KUKRI_DEVICE Array<uint32_t, 4> fragment(int step) const {
    Array<uint32_t, 4> registers;
    KUKRI_UNROLL
    for (int r = 0; r < 4; ++r) {
      if constexpr (fp8) {
        const int k16 = 2 * step + r / 2;
        registers[r] = arch::e4m3_of_halves(unscaled<half>(0, r % 2, k16), unscaled<half>(1, r % 2, k16));
      } else {
        registers[r] = unscaled<T>(r / 2, r % 2, step);
        if constexpr (scales) registers[r] = scaled(registers[r], r % 2, step);
      }
    }
    return registers;
  }

  /// The scale, at this step, of the thread's first row or of the one eight further.
  KUKRI_DEVICE float scale(int row, int step) const {
    const int group = step * (128 / steps) / format.group;
    const uint32_t bits = scales_.from((2 * group + row) * format.type_bytes());
    return widen_bits(format.type_bytes() == 1 ? bits & 0xff : bits, format.type);
  }

 private:
  template <class U>
  KUKRI_DEVICE uint32_t unscaled(int chunk, int row, int k16) const {
    const uint32_t word = codes_[chunk].words[k16 / 4 * 2 + row];
    if constexpr (format.is_fp4()) {
      return e2m1_pair<U>(word, k16 % 4);
    } else {
      const int zero = 2 * (16 * k16 / format.group) + row;
      if constexpr (in_quarters)
        return quarter_of_int4_pair<format.has_zeros()>(word, k16 % 4, zeros_.words[zero / 4], zero % 4);
      return int4_pair<U, format.has_zeros()>(word, k16 % 4, zeros_.words[zero / 4], zero % 4);
    }
  }

  KUKRI_DEVICE uint32_t scaled(uint32_t pair, int row, int step) const {
    constexpr bool as_half = is_same<T, half>;
    const int group = 16 * step / format.group;
    const auto times = [&](uint32_t rows) {
      return arch::multiply_pairs<T>(pair, arch::repeat_half(rows, row));
    };
    if constexpr (format.type == (as_half ? PackedType::f16 : PackedType::bf16)) {
      return times(scales_.words[group]);
    } else if constexpr (format.type == PackedType::e4m3) {
      const uint32_t halves = arch::halves_of_e4m3(static_cast<uint16_t>(scales_.from(2 * group)));
      return times(
          as_half ? halves
                  : arch::pack_pair<T>(arch::widen_half<half>(halves, 0), arch::widen_half<half>(halves, 1)));
    } else if constexpr (format.type == PackedType::e8m0 && !as_half) {
      // The byte is a bfloat16's exponent, but 0 is the subnormal 2^-127, and 255 is NaN, not infinity.
      const uint32_t exponents =
          arch::choose_bytes(scales_.words[group / 2], 0, 0x4140 + 0x0202 * (group % 2)) << 7;
      return times(arch::fma_pairs<T>(exponents, 0, arch::greater_of_pairs<T>(exponents, 0x00400040)));
    } else if constexpr (format.type == PackedType::f16) {
      // A half is the sum of two bfloat16. The smaller has three bits, so its product with a code is exact.
      const float first = scale(0, step), second = scale(1, step);
      const uint32_t large = arch::pack_pair<T>(first, second);
      const uint32_t small =
          arch::pack_pair<T>(first - arch::widen_half<T>(large, 0), second - arch::widen_half<T>(large, 1));
      return arch::fma_pairs<T>(pair, arch::repeat_half(large, row), times(small));
    } else {
      const float factor = scale(row, step);
      return arch::pack_pair<T>(arch::widen_half<T>(pair, 0) * factor, arch::widen_half<T>(pair, 1) * factor);
    }
  }

  Chunk codes_[2];
  LoadedBytes<2 * format.groups() * format.type_bytes()> scales_;
  LoadedBytes<2 * format.groups()> zeros_{};
};

template <class T, PackedFormat format>
class SparseFragments {
  static_assert(sizeof(T) == format.type_bytes(), "a sparse weight goes to the tensor cores as it is");

 public:
  static constexpr int steps = 2;

  SparseFragments() = default;
  KUKRI_DEVICE SparseFragments(const unsigned char* block, int warp_in_warpgroup) {
    const int thread = (32 * warp_in_warpgroup + arch::lane_index()) & 127;
    KUKRI_UNROLL
    for (int step = 0; step < steps; ++step)
      values_[step] = read_as<Chunk>(block + step * format.plane_bytes + 16 * thread);
    metadata_ = read_as<LoadedBytes<8>>(block + format.metadata_offset(thread));
  }

  KUKRI_DEVICE Array<uint32_t, 4> fragment(int step) const {
    return bit_cast<Array<uint32_t, 4>>(values_[step]);
  }

  /// For selector 0.
  KUKRI_DEVICE uint32_t metadata(int step) const { return metadata_.words[step]; }

 private:
  Chunk values_[steps];
  LoadedBytes<8> metadata_;
};

}  // namespace detail

/// One thread's share of a block, loaded into registers on construction. The block is `steps` instructions,
/// and `fragment(step)` is A for one of them, of type T. Every `step` must be a constant after unrolling.
template <class T, PackedFormat format, bool scales = sizeof(T) == 2>
using PackedFragments =
    Either<format.sparse(), detail::SparseFragments<T, format>, detail::FourBitFragments<T, format, scales>>;

}  // namespace kukri
