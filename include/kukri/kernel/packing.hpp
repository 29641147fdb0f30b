// Making packed weights and taking them apart. Each job is a function of an item's number, and items are
// independent, so a kernel and a loop on the host run the same code. Formats and types are run-time values: a
// weight is packed once, and one kernel for them all saves more in compiling than it costs in running.
#pragma once

#include "kukri/arch/global.hpp"
#include "kukri/arch/thread.hpp"
#include "kukri/kernel/helper_launches.hpp"
#include "kukri/tile/packed_elements.hpp"

namespace kukri {

/// Each element is the first byte of one.
using ByteMatrix = GlobalMatrix<unsigned char>;

/// Matrices with K down their rows.
struct PackArray {
  Operand operand{};  ///< Its strides count bytes.
  int bytes = 1;
  bool real = false;
  PackedType type = PackedType::u8;  ///< Of a real. A byte is u8 or i8, and wider integers are signed.

  KUKRI_HOST_DEVICE ByteMatrix matrix(const BatchIndex<max_batch_rank>& batch) const {
    return batch.matrix<unsigned char>(operand, 0, 0);
  }
  KUKRI_HOST_DEVICE uint32_t bits(const unsigned char* element) const { return read_bits(element, bytes); }
  KUKRI_HOST_DEVICE float value(const unsigned char* element) const {
    return widen_bits(bits(element), type);
  }

  /// A real that is no small integer comes out as 2^16.
  KUKRI_HOST_DEVICE int64_t integer(const unsigned char* element) const {
    if (bytes == 8) return read_as<int64_t>(element);
    if (real)
      return convert<int16_t>(value(element)) == value(element) ? convert<int16_t>(value(element)) : 1 << 16;
    return bytes == 4               ? read_as<int32_t>(element)
           : bytes == 2             ? read_as<int16_t>(element)
           : type == PackedType::i8 ? static_cast<int8_t>(*element)
                                    : *element;
  }
};

/// Four-bit codes, or their zero points.
struct CodeArray {
  /// Which neighbours share an element, the first in its lowest bits. AWQ puts the even ones of eight first.
  enum class Sharing : uint8_t { none, rows, columns, awq_columns };

  PackArray array;
  Sharing sharing = Sharing::none;
  int offset = 0;  ///< Added to each element.

  /// Above 15 if the element is out of range.
  KUKRI_HOST_DEVICE uint64_t code(const ByteMatrix& matrix, int row, int column) const {
    const int shift = array.bytes == 1 ? 1 : 3;
    int nibble = 0;
    if (sharing == Sharing::rows) {
      nibble = row & ((1 << shift) - 1);
      row >>= shift;
    } else if (sharing != Sharing::none) {
      nibble =
          sharing == Sharing::awq_columns ? column % 2 * 4 + column % 8 / 2 : column & ((1 << shift) - 1);
      column >>= shift;
    }
    const uint64_t element = static_cast<uint64_t>(array.integer(&matrix(row, column))) + offset;
    return sharing == Sharing::none ? element : element >> 4 * nibble & 15;
  }
};

/// A packed weight's memory. Its K is `extents.k`, and its N `extents.n`.
struct PackedBlocks {
  PackedFormat format;
  Extents extents{};
  unsigned char* data = nullptr;
  const int* order = nullptr;
  const float* tensor_scales = nullptr;

  KUKRI_HOST_DEVICE int across() const { return ceil_div(extents.n, format.columns); }
  KUKRI_HOST_DEVICE int deep() const { return ceil_div(extents.k, format.depth()); }
  KUKRI_HOST_DEVICE unsigned char* block(int matrix, int k, int n) const {
    const int64_t index = (int64_t{matrix} * across() + n / format.columns) * deep() + k / format.depth();
    return data + index * format.block_bytes();
  }
};

namespace detail {

/// Items go along a matrix's rows, then down it, then through the batch.
struct ItemPlace {
  int matrix, row, column;

  KUKRI_HOST_DEVICE ItemPlace(int64_t item, int rows, int columns)
      : matrix(static_cast<int>(item / columns / rows)),
        row(static_cast<int>(item / columns % rows)),
        column(static_cast<int>(item % columns)) {}
};

KUKRI_HOST_DEVICE void write_bits(unsigned char* address, int bytes, uint32_t bits) {
  if (bytes == 4) {
    *reinterpret_cast<uint32_t*>(address) = bits;
  } else if (bytes == 2) {
    *reinterpret_cast<uint16_t*>(address) = static_cast<uint16_t>(bits);
  } else {
    *address = static_cast<unsigned char>(bits);
  }
}

/// The reverse of widen_bits. E8M0 rounds up, so that nothing divided by it overflows.
KUKRI_HOST_DEVICE uint32_t narrow_bits(float value, PackedType type) {
  switch (type) {
    case PackedType::f16:
      return convert<half>(value).bits;
    case PackedType::bf16:
      return convert<bfloat16>(value).bits;
    case PackedType::e4m3:
      return convert<e4m3>(value).bits;
    case PackedType::e5m2:
      return convert<e5m2>(value).bits;
    case PackedType::i8:
      return static_cast<uint8_t>(convert<int8_t>(value));
    case PackedType::u8:
      return convert<uint8_t>(value);
    case PackedType::e8m0:
      return (bit_cast<uint32_t>(value) + 0x7fffff) >> 23;
    case PackedType::f32:
      break;
  }
  return bit_cast<uint32_t>(value);
}

}  // namespace detail

/// The largest magnitude in each run of `run` rows, divided by `divisor`, and at least `least`.
struct LargestJob {
  PackArray from;
  Extents extents;
  int run;
  float* to;  ///< One for each item.
  float divisor = 1;
  float least = 0;

  KUKRI_HOST_DEVICE int runs() const {
    return greater(static_cast<int>(ceil_div(int64_t{extents.k}, run)), 1);
  }

  KUKRI_HOST_DEVICE bool operator()(int64_t item) const {
    const detail::ItemPlace place(item, runs(), extents.n);
    const int first = place.row * run;
    const unsigned char* element = &from.matrix({extents, place.matrix})(first, place.column);
    float largest = 0;
    for (int i = 0; i < lesser(run, extents.k - first); ++i) {
      const float value = from.value(element + i * from.operand.row_stride);
      largest = greater(largest, greater(value, -value));
    }
    to[item] = greater(largest / divisor, least);
    return true;
  }
};

/// Fills the blocks. An item is one word of codes, or 16 k of a sparse column; it is false if its input is
/// bad.
struct PackJob {
  PackedBlocks to;
  int group_size;
  CodeArray values;  ///< Codes, a sparse weight's elements, or the floats to quantise.
  PackArray scales;  ///< When quantising, each group's largest magnitude.
  CodeArray zeros;
  bool quantizes = false;

  KUKRI_HOST_DEVICE int column_items() const { return to.format.sparse() ? to.format.depth() / 16 : 16; }
  KUKRI_HOST_DEVICE int64_t matrix_items() const {
    return int64_t{to.deep()} * column_items() * to.across() * to.format.columns;
  }

  KUKRI_HOST_DEVICE bool operator()(int64_t item) const {
    const PackedFormat format = to.format;
    const detail::ItemPlace place(item, to.deep() * column_items(), to.across() * format.columns);
    const int first = place.row / column_items() * format.depth();
    const BatchIndex<max_batch_rank> batch(to.extents, place.matrix);
    const Column column{values.array.matrix(batch),
                        scales.matrix(batch),
                        zeros.array.matrix(batch),
                        place.matrix,
                        place.column,
                        first,
                        to.block(place.matrix, first, place.column)};
    const int part = place.row % column_items();
    if (format.sparse()) return pack_sparse(column, 16 * part);
    if (part < format.groups()) pack_group(column, part * format.group);
    return pack_word(column, part / 8 * 64 + part % 8 * 2);
  }

  /// Bit i says that row k + i is not zero. Nor is NaN, but -0 is: masks leave it behind.
  KUKRI_HOST_DEVICE uint32_t nonzeros(const ByteMatrix& matrix, int k, int n) const {
    uint32_t found = 0;
    for (int i = 0; i < 4; ++i) {
      if (inside(k + i, n) && values.array.value(&matrix(k + i, n)) != 0) found |= 1U << i;
    }
    return found;
  }
  KUKRI_HOST_DEVICE static int count_of(uint32_t four) {
    return four % 2 + four / 2 % 2 + four / 4 % 2 + four / 8;
  }

 private:
  /// One column of one block. The k that go with it count from `first`.
  struct Column {
    ByteMatrix values, scales, zeros;
    int matrix;
    int n;
    int first;
    unsigned char* block;

    KUKRI_HOST_DEVICE int index() const { return n % PackedFormat::columns; }
  };

  KUKRI_HOST_DEVICE bool inside(int k, int n) const { return k < to.extents.k && n < to.extents.n; }

  KUKRI_HOST_DEVICE float tensor_scale(const Column& column) const {
    return to.tensor_scales != nullptr ? to.tensor_scales[column.matrix] : 1.0F;
  }

  KUKRI_HOST_DEVICE uint32_t scale_bits(const Column& column, int k) const {
    if (!inside(column.first + k, column.n)) return 0;
    const unsigned char* element = &column.scales((column.first + k) / group_size, column.n);
    if (!quantizes) return scales.bits(element);
    const float limit = to.format.is_fp4() ? 6.0F : 7.0F;
    return detail::narrow_bits(scales.value(element) / limit / tensor_scale(column), to.format.type);
  }

  /// The code that stands for zero.
  KUKRI_HOST_DEVICE uint64_t zero(const Column& column, int k) const {
    if (!to.format.has_zeros()) return to.format.is_fp4() ? 0 : 8;
    const int start = column.first + k / to.format.group * to.format.group;
    return inside(start, column.n) ? zeros.code(column.zeros, start / group_size, column.n) : 0;
  }

  KUKRI_HOST_DEVICE uint64_t code(const Column& column, int k) const {
    const int row = column.first + k;
    if (!inside(row, column.n)) return zero(column, k);
    return values.code(column.values, to.order != nullptr ? to.order[row] : row, column.n);
  }

  /// Above 15 if the float is not finite.
  KUKRI_HOST_DEVICE uint64_t rounded_code(const Column& column, int k, float scale) const {
    const int row = column.first + k;
    if (!inside(row, column.n)) return zero(column, k);
    const float value = values.array.value(&column.values(row, column.n));
    if (value * 0 != 0) return 16;
    const float ratio = scale != 0 ? value / scale : 0;
    return to.format.is_fp4() ? round_to_e2m1(ratio)
                              : static_cast<int>(round_to_even(lesser(greater(ratio, -8.0F), 7.0F))) + 8;
  }

  KUKRI_HOST_DEVICE void pack_group(const Column& column, int k) const {
    const PackedFormat format = to.format;
    detail::write_bits(column.block + format.scale_offset(column.index(), k), format.type_bytes(),
                       scale_bits(column, k));
    if (format.has_zeros())
      column.block[format.zero_offset(column.index(), k)] = static_cast<unsigned char>(zero(column, k));
  }

  KUKRI_HOST_DEVICE bool pack_word(const Column& column, int first) const {
    uint32_t word = 0;
    uint64_t all = zero(column, first) | zero(column, first + 32);
    float scale = 0;
    for (int i = 0; i < 8; ++i) {
      const int k = first + i / 2 * 16 + i % 2;
      if (quantizes && i % 2 == 0)
        scale = widen_bits(scale_bits(column, k), to.format.type) * tensor_scale(column);
      const uint64_t its = quantizes ? rounded_code(column, k, scale) : code(column, k);
      all |= its;
      word |= static_cast<uint32_t>(its) << PackedFormat::code_shift(k);
    }
    detail::write_bits(column.block + PackedFormat::code_word_offset(column.index(), first), 4, word);
    return all < 16;
  }

  KUKRI_HOST_DEVICE bool pack_sparse(const Column& column, int first) const {
    const PackedFormat format = to.format;
    const int bytes = format.type_bytes();
    uint32_t positions = 0;
    for (int k = first; k < first + 16; k += 4) {
      const uint32_t found = nonzeros(column.values, column.first + k, column.n);
      if (count_of(found) > 2) return false;
      // The instruction wants two different positions, so zeros make up the number.
      uint32_t kept = found;
      while (count_of(kept) < 2) kept |= kept + 1;
      uint32_t pair = 0;
      for (int i = 0, which = 0; i < 4; ++i) {
        if ((kept >> i & 1) == 0) continue;
        if ((found >> i & 1) != 0)
          pair |= values.array.bits(&column.values(column.first + k + i, column.n)) << 8 * bytes * which;
        positions |= i << (k % 16 + 2 * which);
        ++which;
      }
      detail::write_bits(column.block + format.kept_offset(column.index(), k), 2 * bytes, pair);
    }
    detail::write_bits(column.block + format.positions_offset(column.index(), first), 2, positions);
    return true;
  }
};

/// Writes the dense weight. An item is eight k of one column.
struct UnpackJob {
  PackedBlocks from;
  PackArray to;

  KUKRI_HOST_DEVICE int64_t matrix_items() const {
    return int64_t{ceil_div(from.extents.k, 8)} * from.extents.n;
  }

  KUKRI_HOST_DEVICE bool operator()(int64_t item) const {
    const auto [matrix, run, n] = detail::ItemPlace(item, ceil_div(from.extents.k, 8), from.extents.n);
    const int k = 8 * run;
    const ByteMatrix dense = to.matrix({from.extents, matrix});
    const PackedElements elements{from.format, from.block(matrix, k, n)};
    const float scale = from.tensor_scales != nullptr ? from.tensor_scales[matrix] : 1.0F;
    for (int i = 0; i < lesser(8, from.extents.k - k); ++i) {
      const float value = elements.value(n % PackedFormat::columns, k % from.format.depth(), i) * scale;
      detail::write_bits(&dense(from.order != nullptr ? from.order[k + i] : k + i, n), to.bytes,
                         detail::narrow_bits(value, to.type));
    }
    return true;
  }
};

template <class Job>
struct JobLaunch {
  Job job;
  int64_t items;
  uint32_t* failed;  ///< Set if any item is false.
};

template <class Job>
KUKRI_DEVICE void run_job(const JobLaunch<Job>& launch) {
  const int64_t item = int64_t{arch::block_index()} * helper_threads + arch::thread_index();
  if (item < launch.items && !launch.job(item)) arch::store_relaxed(launch.failed, 1);
}

}  // namespace kukri
