// Moving a warp's patch between its registers and a tile in shared memory.
#pragma once

#include "kukri/arch/matrix_copy.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/tile/accumulator.hpp"
#include "kukri/tile/shared_tile.hpp"

namespace kukri {

/// Two neighbours in a row.
template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;

  /// Masking the upper bfloat16 is one instruction, and extracting it three.
  template <class Value>
  KUKRI_DEVICE Pair<Value> as() const {
    if constexpr (is_same<T, bfloat16> && is_same<Value, float>) {
      const auto bits = bit_cast<uint32_t>(*this);
      return {bit_cast<float>(bits << 16), bit_cast<float>(bits & 0xffff0000U)};
    } else {
      return {convert<Value>(first), convert<Value>(second)};
    }
  }
};

namespace detail {

/// ldmatrix and stmatrix take the address of one row of one 8×8 quarter from each lane.
template <class T, TileFormat format>
KUKRI_DEVICE T* quarter_row(const SharedTile<T, format>& tile, int row, int column, int lane) {
  return &tile(row + lane % 16, column + lane / 16 * 8);
}

template <class T, class Value>
KUKRI_DEVICE Array<uint32_t, 4> pairs_of(const Value* values) {
  Array<uint32_t, 4> pairs;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i)
    pairs[i] = arch::pack_pair<T>(convert<float>(values[2 * i]), convert<float>(values[2 * i + 1]));
  return pairs;
}

}  // namespace detail

/// Converts a thread's eight `values`, and writes the patch at (row, column).
template <class T, TileFormat format, class Value>
KUKRI_DEVICE void store_patch(const SharedTile<T, format>& tile, int row, int column, const Value* values) {
  const int lane = arch::lane_index();
  if constexpr (is_narrow_float<T> && target_arch >= 90) {
    arch::store_matrices(detail::quarter_row(tile, row, column, lane), detail::pairs_of<T>(values));
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < 8; i += 2) {
      T& first = tile(row + Patch<>::row(lane, i), column + Patch<>::column(lane, i));
      if constexpr (is_fp8<T>) {
        reinterpret_cast<Pair<T>&>(first) = bit_cast<Pair<T>>(
            arch::pack_fp8_pair<T>(convert<float>(values[i]), convert<float>(values[i + 1])));
      } else if constexpr (sizeof(T) == sizeof(Chunk)) {
        // The swizzle parts such neighbours.
        first = convert<T>(values[i]);
        tile(row + Patch<>::row(lane, i), column + Patch<>::column(lane, i + 1)) = convert<T>(values[i + 1]);
      } else {
        reinterpret_cast<Pair<T>&>(first) = {convert<T>(values[i]), convert<T>(values[i + 1])};
      }
    }
  }
}

/// The same into a tile of 16 columns, which are the patch's rows. The patch's columns start at `row`.
template <class T, TileFormat format, class Value>
KUKRI_DEVICE void store_patch_transposed(const SharedTile<T, format>& tile, int row, const Value* values) {
  const int lane = arch::lane_index();
  if constexpr (is_narrow_float<T> && target_arch >= 90) {
    arch::store_matrices<true>(&tile(row + lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8),
                               detail::pairs_of<T>(values));
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < 8; ++i)
      tile(row + Patch<>::column(lane, i), Patch<>::row(lane, i)) = convert<T>(values[i]);
  }
}

/// Reads the patch at (row, column), converted, into a thread's eight `values`.
template <class T, TileFormat format, class Value>
KUKRI_DEVICE void load_patch(const SharedTile<T, format>& tile, int row, int column, Value* values) {
  const int lane = arch::lane_index();
  Array<Pair<T>, 4> pairs;
  if constexpr (sizeof(T) == 2) {
    pairs = bit_cast<decltype(pairs)>(arch::load_matrices<4>(detail::quarter_row(tile, row, column, lane)));
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < 8; i += 2) {
      T& first = tile(row + Patch<>::row(lane, i), column + Patch<>::column(lane, i));
      pairs[i / 2] = reinterpret_cast<Pair<T>&>(first);
    }
  }
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    const auto pair = pairs[i].template as<Value>();
    values[2 * i] = pair.first;
    values[2 * i + 1] = pair.second;
  }
}

}  // namespace kukri
