// Moving a warp's patch between its registers and a tile in shared memory.
#pragma once

#include "kukri/arch/matrix_copy.hpp"
#include "kukri/numeric/convert.hpp"
#include "kukri/tile/accumulator.hpp"
#include "kukri/tile/shared_tile.hpp"

namespace kukri {
namespace detail {

template <class T>
struct alignas(2 * sizeof(T)) Pair {
  T first, second;
};

/// ldmatrix and stmatrix take the address of one row of one 8×8 quarter from each lane.
template <class T, TileFormat format>
KUKRI_DEVICE T* quarter_row(const SharedTile<T, format>& tile, int row, int column, int lane) {
  return &tile(row + lane % 16, column + lane / 16 * 8);
}

}  // namespace detail

/// Converts a thread's eight `values`, and writes the patch at (row, column).
template <class T, TileFormat format, class Value>
KUKRI_DEVICE void store_patch(const SharedTile<T, format>& tile, int row, int column, const Value* values) {
  const int lane = arch::lane_index();
  if constexpr (is_narrow_float<T>) {
    Array<uint32_t, 4> pairs;
    KUKRI_UNROLL
    for (int i = 0; i < 4; ++i) {
      pairs[i] = arch::pack_pair<T>(convert<float>(values[2 * i]), convert<float>(values[2 * i + 1]));
    }
    arch::store_matrices(detail::quarter_row(tile, row, column, lane), pairs);
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < 8; i += 2) {
      T& first = tile(row + Patch<>::row(lane, i), column + Patch<>::column(lane, i));
      reinterpret_cast<detail::Pair<T>&>(first) = {convert<T>(values[i]), convert<T>(values[i + 1])};
    }
  }
}

/// Reads the patch at (row, column), converted, into a thread's eight `values`.
template <class T, TileFormat format, class Value>
KUKRI_DEVICE void load_patch(const SharedTile<T, format>& tile, int row, int column, Value* values) {
  const int lane = arch::lane_index();
  Array<detail::Pair<T>, 4> pairs;
  if constexpr (sizeof(T) == 2) {
    pairs = bit_cast<decltype(pairs)>(arch::load_matrices<4>(detail::quarter_row(tile, row, column, lane)));
  } else {
    KUKRI_UNROLL
    for (int i = 0; i < 8; i += 2) {
      T& first = tile(row + Patch<>::row(lane, i), column + Patch<>::column(lane, i));
      pairs[i / 2] = reinterpret_cast<detail::Pair<T>&>(first);
    }
  }
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    values[2 * i] = convert<Value>(pairs[i].first);
    values[2 * i + 1] = convert<Value>(pairs[i].second);
  }
}

}  // namespace kukri
