// Parts of a tensor: a slice, a block's tile, a thread's share. The algebra runs at compile time, and leaves
// one offset to compute. They serve Tensor, SharedTile, Fragment and GlobalTile alike, and copy no elements.
#pragma once

#include "kukri/layout/slice.hpp"
#include "kukri/tile/global_tensor.hpp"

namespace kukri {

template <class T>
concept StaticTensor = requires { typename Bare<T>::Element; };

template <class T>
inline constexpr int size_of = size(Bare<T>::layout);
template <class T, int which>
inline constexpr int extent_of = size(mode(Bare<T>::layout, which));

KUKRI_ALGEBRA Layout row_major(int64_t rows, int64_t columns) {
  return make_layout({rows, columns}, {columns, 1});
}

/// In `slice`, keeps the whole mode.
enum Whole { whole };

/// `slice(tile, whole, k)` is column k.
template <StaticTensor T, class... Indices>
KUKRI_HOST_DEVICE auto slice(T&& tensor, Indices... indices) {
  constexpr int modes = rank(Bare<T>::layout);
  static_assert(
      require<sizeof...(indices) == modes, Misuse::A_indices_given_for_rank_B, sizeof...(indices), modes>);
  constexpr Layout kept =
      slice(Bare<T>::layout,
            detail::as_tuple(detail::nested(IntTuple(is_same<Indices, Whole> ? whole_mode : 0).nest...)))
          .layout;
  return tensor.template view<kept>(offset<Bare<T>::layout>(indices...));
}

/// Tile (i, j) of a tensor with two modes. The tile must divide it: nothing here could guard an overhang.
template <int rows, int columns, StaticTensor T>
KUKRI_HOST_DEVICE auto local_tile(T&& tensor, int i, int j) {
  static_assert(
      require<extent_of<T, 0> % rows == 0, Misuse::extent_A_is_no_multiple_of_tile_B, extent_of<T, 0>, rows>);
  static_assert(require<extent_of<T, 1> % columns == 0, Misuse::extent_A_is_no_multiple_of_tile_B,
                        extent_of<T, 1>, columns>);
  constexpr Layout tiles = checked<zipped_divide(Bare<T>::layout, by_mode(rows, columns))>();
  return tensor.template view<mode(tiles, 0)>(offset<mode(tiles, 1)>(i, j));
}

/// The tensor whose element `c` is `tensor(indices(c))`.
template <Layout indices, StaticTensor T>
KUKRI_HOST_DEVICE auto composition(T&& tensor) {
  constexpr int64_t last = cosize(checked<indices>()) - 1;
  static_assert(require<(last < size_of<T>), Misuse::shares_reach_index_A_of_B_elements, last, size_of<T>>);
  return tensor.template view<checked<composition(Bare<T>::layout, indices)>()>(0);
}

/// The same elements, with their two modes exchanged.
template <StaticTensor T>
KUKRI_HOST_DEVICE auto transposed(T&& tensor) {
  return composition<row_major(extent_of<T, 1>, extent_of<T, 0>)>(tensor);
}

/// One thread's values of a tensor whose modes are (thread, value).
template <StaticTensor T>
KUKRI_HOST_DEVICE auto share_of(const T& shares, int thread) {
  return shares.template view<mode(T::layout, 1)>(offset<mode(T::layout, 0)>(thread));
}

/// One thread's share, when the grid `threads` is repeated over the tensor. Threads that differ only along
/// modes at which `projection` has 0 get the same elements.
template <Layout threads, IntTuple projection = IntTuple(1), StaticTensor T>
KUKRI_HOST_DEVICE auto local_partition(T&& tensor, int thread) {
  return share_of(tensor.template view<checked<partition(Bare<T>::layout, threads, projection)>()>(0),
                  thread);
}

/// How a grid of atoms, each a copy or an MMA, is repeated over a matrix.
struct Cover {
  int rows, columns;
  int atom_rows, atom_columns;
  Layout atom;   ///< (thread, value) to row + atom_rows · column.
  Layout atoms;  ///< A place in the grid to the atom's number.
  /// The modes of `atoms` that run along the rows and the columns, or -1. Along any other, atoms overlap.
  int row_mode = 0, column_mode = 1;

  KUKRI_ALGEBRA int count_along(int which) const {
    return which < 0 ? 1 : static_cast<int>(size(mode(atoms, which)));
  }
  KUKRI_ALGEBRA int rows_at_once() const { return atom_rows * count_along(row_mode); }
  KUKRI_ALGEBRA int columns_at_once() const { return atom_columns * count_along(column_mode); }

  /// The index at which each atom starts, by its number.
  KUKRI_ALGEBRA Layout starts() const {
    return composition(make_layout({count_along(0), count_along(1)}, {step_along(0), step_along(1)}),
                       right_inverse(atoms));
  }

  /// (thread, (value, repeat along the rows, repeat along the columns)) to row + rows · column.
  KUKRI_ALGEBRA Layout shares() const {
    const Layout placed = composition(make_layout({atom_rows, atom_columns}, {1, rows}), atom);
    return concatenate(concatenate(mode(placed, 0), starts()),
                       concatenate(mode(placed, 1), make_layout(rows / rows_at_once(), rows_at_once()),
                                   make_layout(columns / columns_at_once(), rows * columns_at_once())));
  }

 private:
  KUKRI_ALGEBRA int step_along(int which) const {
    return which == row_mode ? atom_rows : which == column_mode ? rows * atom_columns : 0;
  }
};

/// `cover.shares()`, if the atoms are numbered without a gap and fill the matrix exactly.
template <Cover cover>
KUKRI_HOST_DEVICE constexpr Layout checked_shares() {
  constexpr auto uneven = Misuse::extent_A_is_no_multiple_of_the_B_that_the_threads_cover;
  static_assert(require < rank(cover.atoms) == 2 && size(right_inverse(cover.atoms)) == size(cover.atoms),
                Misuse::threads_of_rank_A_are_not_numbered_from_0_to_B, rank(cover.atoms),
                size(cover.atoms) - 1 >);
  static_assert(require<cover.rows % cover.rows_at_once() == 0, uneven, cover.rows, cover.rows_at_once()>);
  static_assert(
      require<cover.columns % cover.columns_at_once() == 0, uneven, cover.columns, cover.columns_at_once()>);
  return checked<cover.shares()>();
}

}  // namespace kukri
