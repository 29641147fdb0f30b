// Reading a packed block by column and k, on any GPU and on the host. The format may be a run-time value.
#pragma once

#include "kukri/numeric/quantize.hpp"
#include "kukri/tile/packed_format.hpp"

namespace kukri {

/// The aligned T at `address`.
template <class T>
KUKRI_HOST_DEVICE T read_as(const unsigned char* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const T*>(address);
#else
  T value;
  __builtin_memcpy(&value, __builtin_assume_aligned(address, alignof(T)), sizeof(T));
  return value;
#endif
}

/// One, two or four aligned bytes.
KUKRI_HOST_DEVICE uint32_t read_bits(const unsigned char* address, int bytes) {
  return bytes == 4 ? read_as<uint32_t>(address) : bytes == 2 ? read_as<uint16_t>(address) : *address;
}

KUKRI_HOST_DEVICE float widen_bits(uint32_t bits, PackedType type) {
  switch (type) {
    case PackedType::f16:
      return arch::widen(half{static_cast<uint16_t>(bits)});
    case PackedType::bf16:
      return arch::widen(bfloat16{static_cast<uint16_t>(bits)});
    case PackedType::e4m3:
      return arch::widen(e4m3{static_cast<uint8_t>(bits)});
    case PackedType::e5m2:
      return arch::widen(e5m2{static_cast<uint8_t>(bits)});
    case PackedType::i8:
      return static_cast<int8_t>(bits);
    case PackedType::u8:
      return static_cast<uint8_t>(bits);
    case PackedType::e8m0:
      return widen_e8m0(bits);
    case PackedType::f32:
      break;
  }
  return bit_cast<float>(bits);
}

struct PackedElements {
  PackedFormat format;
  const unsigned char* block;

  KUKRI_HOST_DEVICE uint32_t code(int column, int k) const {
    return read_as<uint32_t>(block + format.code_word_offset(column, k)) >> format.code_shift(k) & 15;
  }
  KUKRI_HOST_DEVICE uint32_t scale_bits(int column, int k) const {
    return read_bits(block + format.scale_offset(column, k), format.type_bytes());
  }
  KUKRI_HOST_DEVICE int zero(int column, int k) const {
    return format.has_zeros() ? block[format.zero_offset(column, k)] : 8;
  }

  /// The positions, two bits each, of the two values that are kept of the four around k.
  KUKRI_HOST_DEVICE uint32_t positions(int column, int k) const {
    return read_as<uint16_t>(block + format.positions_offset(column, k)) >> (k & 12) & 15;
  }
  KUKRI_HOST_DEVICE uint32_t kept_bits(int column, int k, int which) const {
    return read_bits(block + format.kept_offset(column, k) + which * format.type_bytes(),
                     format.type_bytes());
  }

  /// The weight at k + i, scaled, where k is a multiple of 8 and i is below 8. Given apart, they let the
  /// compiler share the work among a run's elements.
  KUKRI_HOST_DEVICE float value(int column, int k, int i) const {
    if (format.sparse()) {
      const int four = k + (i & 4);
      const int kept = static_cast<int>(positions(column, four));
      const float first = widen_bits(kept_bits(column, four, 0), format.type);
      const float second = widen_bits(kept_bits(column, four, 1), format.type);
      return kept % 4 == i % 4 ? first : kept / 4 == i % 4 ? second : 0.0F;
    }
    const uint32_t bits = code(column, k | i);
    const float unscaled =
        format.is_fp4() ? widen_e2m1(bits) : static_cast<float>(static_cast<int>(bits) - zero(column, k));
    return unscaled * widen_bits(scale_bits(column, k), format.type);
  }
};

/// Eight consecutive k of one column, dense and scaled. `column` and `k`, a multiple of 8, count from the
/// block's corner.
template <class T, PackedFormat format>
KUKRI_HOST_DEVICE Array<T, 8> unpack_run(const unsigned char* block, int column, int k) {
  const PackedElements elements{format, block};
  Array<T, 8> run;
  KUKRI_UNROLL
  for (int i = 0; i < 8; ++i) run[i] = convert<T>(elements.value(column & 63, k & 120, i));
  return run;
}

}  // namespace kukri
