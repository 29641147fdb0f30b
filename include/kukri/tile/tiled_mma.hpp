// A tiled MMA: a grid of atoms, repeated over a tile of D. A is indexed (m, k) and B (n, k).
#pragma once

#include "kukri/tile/matrix_copy.hpp"
#include "kukri/tile/mma_atoms.hpp"
#include "kukri/tile/shared_tile.hpp"
#include "kukri/tile/warpgroup_steps.hpp"

namespace kukri {

struct MmaTiling {
  int rows;  ///< Of the tile of D.
  int columns;
  Layout atoms = make_layout({1, 1});  ///< (row, column) in a grid to the atom's number.
  /// What the atoms take for row i is row `row_permutation(i)`. A short permutation repeats.
  Layout row_permutation = make_layout(1);
  Layout column_permutation = make_layout(1);
};

/// A thread's sums, as a tensor with the modes (value, repeat in M, repeat in N).
template <class Atom, int repeats_m, int repeats_n>
struct MmaSums {
  using Element = float;
  static constexpr int atom_values = size(mode(Atom::d_layout, 1));
  static constexpr Layout layout = make_layout({atom_values, repeats_m, repeats_n});

  typename Atom::Sums blocks[repeats_m * repeats_n];

  template <class... Indices>
  KUKRI_DEVICE float& operator()(Indices... indices) {
    const int i = offset<layout>(indices...);
    return blocks[i / atom_values].values[i % atom_values];
  }
  template <class... Indices>
  KUKRI_DEVICE float operator()(Indices... indices) const {
    return const_cast<MmaSums&>(*this)(indices...);
  }

  friend KUKRI_DEVICE void pin(MmaSums& sums) {
    KUKRI_UNROLL
    for (int i = 0; i < repeats_m * repeats_n; ++i) arch::pin(sums.blocks[i].values);
  }
};

namespace detail {

/// `shares`, over a matrix whose rows and columns are renumbered.
template <Layout shares, int rows, int columns, Layout row_order, Layout column_order>
KUKRI_HOST_DEVICE constexpr Layout permuted() {
  constexpr int row_count = size(row_order), rows_reached = size(right_inverse(row_order));
  constexpr int column_count = size(column_order), columns_reached = size(right_inverse(column_order));
  constexpr auto gap = Misuse::permutation_of_A_indices_reaches_only_B_in_a_row;
  static_assert(require<row_count == rows_reached, gap, row_count, rows_reached>);
  static_assert(require<column_count == columns_reached, gap, column_count, columns_reached>);
  static_assert(require<rows % row_count == 0, Misuse::extent_A_is_no_multiple_of_tile_B, rows, row_count>);
  static_assert(
      require<columns % column_count == 0, Misuse::extent_A_is_no_multiple_of_tile_B, columns, column_count>);
  if constexpr (row_count * column_count == 1) {
    return shares;
  } else {
    return checked<composition(logical_divide(make_layout({rows, columns}), by_mode(row_order, column_order)),
                               shares)>();
  }
}

}  // namespace detail

template <class Atom, MmaTiling tiling>
class TiledMma {
  static constexpr int rows = tiling.rows, columns = tiling.columns;
  static constexpr Cover d_cover{rows, columns, Atom::m, Atom::n, Atom::d_layout, tiling.atoms};
  static constexpr int atom_threads = size(mode(Atom::d_layout, 0));

 public:
  /// (thread, (value, repeat in M, repeat in N)) to m + rows · n.
  static constexpr Layout d_shares = detail::permuted<checked_shares<d_cover>(), rows, columns,
                                                      tiling.row_permutation, tiling.column_permutation>();

  static constexpr int threads = size(mode(d_shares, 0));
  static_assert(threads <= 1024, "a block has at most 1024 threads");
  static constexpr int repeats_m = rows / d_cover.rows_at_once();
  static constexpr int repeats_n = columns / d_cover.columns_at_once();
  using Sums = MmaSums<Atom, repeats_m, repeats_n>;

  /// Whole warps construct it, each thread with its number among the `threads`.
  KUKRI_DEVICE explicit TiledMma(int thread = arch::thread_index()) : thread_(thread) {
    // Descriptors live in uniform registers, and the shuffle shows the compiler that they may.
    if constexpr (Atom::fetch == Fetch::descriptors) atom_ = arch::broadcast(thread / atom_threads, 0);
  }

  /// This thread's elements of a tile of D, in the order of its Sums.
  template <StaticTensor D>
  KUKRI_DEVICE auto share(const D& d) const {
    return share_of(dealt(d), thread_);
  }

  /// Writes the sums to a 16-bit tile in shared memory, with stmatrix.
  template <StaticTensor D>
  KUKRI_DEVICE void store_matrices(const Sums& sums, const D& d) const {
    MatrixCopy<decltype(dealt(d))>::store(sums, dealt(d), thread_);
  }

  /// sums += a · bᵀ, for tiles of any equal depth. wgmma takes SharedTiles, and only starts the work: it goes
  /// between `wgmma_fence(sums)` and arch::wgmma_commit.
  template <StaticTensor A, StaticTensor B>
  KUKRI_DEVICE void run(Sums& sums, const A& a, const B& b) const {
    constexpr int depth = extent_of<A, 1>;
    static_assert(is_operand<A, rows>() && is_operand<B, columns>());
    static_assert(
        require<depth == extent_of<B, 1>, Misuse::a_has_depth_A_but_b_has_B, depth, extent_of<B, 1>>);
    static_assert(require<depth % Atom::k == 0, Misuse::extent_A_is_no_multiple_of_tile_B, depth, Atom::k>);
    KUKRI_UNROLL
    for (int step = 0; step < depth / Atom::k; ++step) {
      const auto a_values = fetch<0>(a, step);
      const auto b_values = fetch<1>(b, step);
      KUKRI_UNROLL
      for (int i = 0; i < repeats_m * repeats_n; ++i) {
        Atom::run(sums.blocks[i], a_values[i % repeats_m], b_values[i / repeats_m]);
      }
    }
  }

 private:
  template <class T, int extent>
  KUKRI_HOST_DEVICE static constexpr bool is_operand() {
    using Element = Bare<typename T::Element>;
    return require<extent_of<T, 0> == extent, Misuse::operand_extent_A_is_not_the_mma_tiles_B,
                   extent_of<T, 0>, extent> &&
           require<is_same<Element, typename Atom::Input>,
                   Misuse::operand_type_of_A_bytes_is_not_the_atoms_type_of_B, sizeof(Element),
                   sizeof(typename Atom::Input)>;
  }

  template <class D>
  KUKRI_DEVICE static auto dealt(const D& d) {
    constexpr auto unequal = Misuse::operand_extent_A_is_not_the_mma_tiles_B;
    static_assert(require<extent_of<D, 0> == rows, unequal, extent_of<D, 0>, rows>);
    static_assert(require<extent_of<D, 1> == columns, unequal, extent_of<D, 1>, columns>);
    return composition<d_shares>(d);
  }

  /// One step along K of A (axis 0) or B (axis 1), for each repeat.
  template <int axis, class T>
  KUKRI_DEVICE auto fetch(const T& tile, int step) const {
    if constexpr (Atom::fetch == Fetch::descriptors) {
      return descriptors<axis>(tile, step);
    } else {
      constexpr int extent = extent_of<T, 0>;
      constexpr Layout atom = axis == 0 ? Atom::a_layout : Atom::b_layout;
      constexpr Layout shares = detail::permuted<
          Cover{extent, Atom::k, axis == 0 ? Atom::m : Atom::n, Atom::k, atom, tiling.atoms, axis, -1}
              .shares(),
          extent, Atom::k, axis == 0 ? tiling.row_permutation : tiling.column_permutation, make_layout(1)>();
      constexpr int values = size(mode(atom, 1)), repeats = axis == 0 ? repeats_m : repeats_n;
      using Fetched = Array<Array<typename Atom::Input, values>, repeats>;
      const auto dealt_out = composition<shares>(local_tile<extent, Atom::k>(tile, 0, step));
      if constexpr (Atom::fetch == Fetch::matrices) {
        return bit_cast<Fetched>(MatrixCopy<Bare<decltype(dealt_out)>>::load(dealt_out, thread_));
      } else {
        Fragment<typename Atom::Input, make_layout(values * repeats)> fragment;
        if constexpr (Atom::fetch == Fetch::vectors) {
          copy<VectorCopy, values>(share_of(dealt_out, thread_), fragment);
        } else {
          copy(share_of(dealt_out, thread_), fragment);
        }
        return bit_cast<Fetched>(fragment.values);
      }
    }
  }

  template <int axis, class T, TileFormat format>
  KUKRI_DEVICE auto descriptors(const SharedTile<T, format>& tile, int step) const {
    constexpr int permuted_rows = size(tiling.row_permutation),
                  permuted_columns = size(tiling.column_permutation);
    static_assert(require<permuted_rows * permuted_columns == 1,
                          Misuse::wgmma_cannot_permute_A_rows_or_B_columns, permuted_rows, permuted_columns>);
    constexpr int at_once = axis == 0 ? d_cover.rows_at_once() : d_cover.columns_at_once();
    const uint32_t start = offset<d_cover.starts()>(atom_);
    const WgmmaOperand<T, OperandFormat{.extent = format.rows, .depth = format.columns}> operand(
        tile.data, axis == 0 ? start % rows : start / rows);
    Array<uint64_t, format.rows / at_once> result;
    KUKRI_UNROLL
    for (int i = 0; i < result.size; ++i) result[i] = operand.at(i * at_once, step * Atom::k);
    return result;
  }

  int thread_;
  int atom_ = 0;
};

}  // namespace kukri
