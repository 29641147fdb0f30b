// Tensors in global memory, beside GlobalMatrix: more axes, and tiles whose shape is a constant.
#pragma once

#include "kukri/tile/misuse.hpp"
#include "kukri/tile/tensor.hpp"

namespace kukri {

/// Any number of axes, outermost first, with run-time extents and strides.
template <class T, int Rank>
struct GlobalTensor {
  T* data;
  int extents[Rank];
  int64_t strides[Rank];

  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) const {
    static_assert(
        require<sizeof...(indices) == Rank, Misuse::A_indices_given_for_rank_B, sizeof...(indices), Rank>);
    T* element = data;
    int axis = 0;
    ((element += indices * strides[axis++]), ...);
    return *element;
  }

  template <class... Indices>
  KUKRI_HOST_DEVICE bool contains(Indices... indices) const {
    static_assert(
        require<sizeof...(indices) == Rank, Misuse::A_indices_given_for_rank_B, sizeof...(indices), Rank>);
    int axis = 0;
    return ((indices < extents[axis++]) && ...);
  }

  /// Fixes the first axis. Two remaining axes make a GlobalMatrix.
  KUKRI_HOST_DEVICE auto operator[](int index) const {
    T* first = data + index * strides[0];
    if constexpr (Rank == 3) {
      return GlobalMatrix<T>{first, extents[1], extents[2], strides[1], strides[2]};
    } else {
      GlobalTensor<T, Rank - 1> rest{first};
      KUKRI_UNROLL
      for (int axis = 1; axis < Rank; ++axis) {
        rest.extents[axis - 1] = extents[axis];
        rest.strides[axis - 1] = strides[axis];
      }
      return rest;
    }
  }
};

/// A GlobalTile's layout gives `row + global_tile_limit * column`.
inline constexpr int global_tile_limit = 1 << 15;

/// Part of a GlobalMatrix, with a compile-time shape. Its layout gives coordinates in place of offsets, so
/// however it is sliced or shared out, each element still knows whether it lies inside the matrix.
template <class T, Layout coordinates>
struct GlobalTile {
  using Element = T;
  static constexpr Layout layout = coordinates;

  GlobalMatrix<T> matrix;  ///< From the tile's first element on.

  template <class... Indices>
  KUKRI_HOST_DEVICE T& operator()(Indices... indices) const {
    return *from(offset<coordinates>(indices...)).data;
  }

  template <class... Indices>
  KUKRI_HOST_DEVICE bool contains(Indices... indices) const {
    const int place = offset<coordinates>(indices...);
    return matrix.contains(row_of(place), column_of(place));
  }

  template <Layout part>
  KUKRI_HOST_DEVICE GlobalTile<T, part> view(int start) const {
    return {from(start)};
  }

  KUKRI_HOST_DEVICE GlobalMatrix<T> from(int place) const {
    return matrix.from(row_of(place), column_of(place));
  }

 private:
  KUKRI_HOST_DEVICE static int row_of(uint32_t place) { return place % global_tile_limit; }
  KUKRI_HOST_DEVICE static int column_of(uint32_t place) { return place / global_tile_limit; }
};

template <class T>
inline constexpr bool is_global = false;
template <class T, Layout coordinates>
inline constexpr bool is_global<GlobalTile<T, coordinates>> = true;

/// Tile (i, j) of the matrix. It may overhang, or lie wholly outside.
template <int rows, int columns, class T>
KUKRI_HOST_DEVICE auto local_tile(const GlobalMatrix<T>& matrix, int i, int j) {
  constexpr int longest = greater(rows, columns);
  static_assert(require<(longest < global_tile_limit), Misuse::global_tile_extent_A_exceeds_B, longest,
                        global_tile_limit - 1>);
  return GlobalTile<T, make_layout({rows, columns}, {1, global_tile_limit})>{
      matrix.from(i * rows, j * columns)};
}

}  // namespace kukri
