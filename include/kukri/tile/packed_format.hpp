// Where each part of a 4-bit or 2:4 sparse weight lies. The weight is cut into blocks of 64 columns by
// `depth()` of K, each contiguous and complete with its scales or positions. Inside a block, everything is in
// the order in which a warpgroup reads it as wgmma's A operand, whose 64 rows are the block's columns.
//
// This layout may change in any version. Saved weights do not depend on it.
#pragma once

#include "kukri/numeric/types.hpp"

namespace kukri {

enum class PackedKind : uint8_t {
  int4,   ///< From -8 to 7, kept as 0 to 15.
  uint4,  ///< From 0 to 15, less a zero point.
  mxfp4,
  nvfp4,
  sparse,
};

enum class PackedType : uint8_t { f16, bf16, f32, e4m3, e5m2, i8, u8, e8m0 };

struct PackedFormat {
  PackedKind kind = PackedKind::int4;
  PackedType type = PackedType::f16;  ///< Of the scales, or of a sparse weight's values.
  /// How much of a block's K shares a scale: 16 (NVFP4), 32, 64 or 128. A longer group repeats its scale in
  /// each block.
  int group = 128;

  static constexpr int columns = 64;
  /// The codes or kept values come first: two planes, each with 16 bytes for each of 128 threads.
  static constexpr int plane_bytes = 2048;
  static constexpr int values_bytes = 2 * plane_bytes;

  bool operator==(const PackedFormat&) const = default;

  KUKRI_HOST_DEVICE constexpr bool sparse() const { return kind == PackedKind::sparse; }
  KUKRI_HOST_DEVICE constexpr bool has_zeros() const { return kind == PackedKind::uint4; }
  KUKRI_HOST_DEVICE constexpr bool is_fp4() const {
    return kind == PackedKind::mxfp4 || kind == PackedKind::nvfp4;
  }
  KUKRI_HOST_DEVICE constexpr int type_bytes() const {
    return type == PackedType::f32 ? 4 : type == PackedType::f16 || type == PackedType::bf16 ? 2 : 1;
  }
  KUKRI_HOST_DEVICE constexpr int depth() const { return sparse() && type_bytes() == 2 ? 64 : 128; }
  /// The scales that one column has in a block.
  KUKRI_HOST_DEVICE constexpr int groups() const { return depth() / group; }
  KUKRI_HOST_DEVICE constexpr int block_bytes() const {
    return values_bytes +
           columns * (sparse() ? depth() / 8 : groups() * (type_bytes() + (has_zeros() ? 1 : 0)));
  }

  // The rest locates things in a block, by byte unless it says otherwise.

  /// Four threads, a quad, share two columns that are eight apart.
  KUKRI_HOST_DEVICE static constexpr int quad_of(int column) { return column / 16 * 8 + column % 8; }
  KUKRI_HOST_DEVICE static constexpr int half_of(int column) { return column / 8 % 2; }

  /// A thread's 16 bytes of codes. Neighbours change places in the second plane: against FP8 activations a
  /// quad reads both planes at once, and would otherwise meet in the same banks.
  KUKRI_HOST_DEVICE static constexpr int codes_offset(int plane, int thread) {
    return plane * plane_bytes + 16 * (thread ^ plane);
  }

  /// The word that holds a code. It has a pair of k from each of four k16 steps.
  KUKRI_HOST_DEVICE static constexpr int code_word_offset(int column, int k) {
    return codes_offset(k / 8 % 2, 4 * quad_of(column) + k / 2 % 4) + 8 * (k / 64) + 4 * half_of(column);
  }
  /// The code's first bit in that word. A pair lies 16 bits apart, so that one mask takes both.
  KUKRI_HOST_DEVICE static constexpr int code_shift(int k) { return 4 * (k / 16 % 4) + 16 * (k % 2); }

  KUKRI_HOST_DEVICE constexpr int scale_offset(int column, int k) const {
    return values_bytes + group_index(column, k) * type_bytes();
  }
  KUKRI_HOST_DEVICE constexpr int zero_offset(int column, int k) const {
    return values_bytes + columns * groups() * type_bytes() + group_index(column, k);
  }

  /// The two values that are kept of the four around k. A plane is one instruction's.
  KUKRI_HOST_DEVICE constexpr int kept_offset(int column, int k) const {
    const int byte = k / 4 * 2 * type_bytes();
    return byte / 32 * plane_bytes + 16 * (4 * quad_of(column) + byte / 4 % 4) + 8 * (byte / 16 % 2) +
           4 * half_of(column) + byte % 4;
  }

  /// The 16 bits that give the kept values' positions among the 16 k around k: two bits each, in order.
  KUKRI_HOST_DEVICE constexpr int positions_offset(int column, int k) const {
    if (type_bytes() == 2)
      return metadata_offset(4 * quad_of(column) + k / 16 % 2) + 4 * (k / 32) + 2 * half_of(column);
    return metadata_offset(4 * quad_of(column) + 2 * (k / 32 % 2) + half_of(column)) + 4 * (k / 64) +
           2 * (k / 16 % 2);
  }

  /// A thread's words of positions, one for each instruction. With 16-bit values only half of a quad's count.
  KUKRI_HOST_DEVICE constexpr int metadata_offset(int thread) const {
    return values_bytes + 8 * (type_bytes() == 2 ? thread / 4 * 2 + thread % 2 : thread);
  }

 private:
  KUKRI_HOST_DEVICE constexpr int group_index(int column, int k) const {
    return (quad_of(column) * groups() + k / group) * 2 + half_of(column);
  }
};

}  // namespace kukri
