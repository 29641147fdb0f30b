// ldmatrix and stmatrix for any MMA's shares of a tile. Whether they must transpose follows from the layouts.
#pragma once

#include "kukri/arch/matrix_copy.hpp"
#include "kukri/tile/copy.hpp"

namespace kukri {

/// `Shares` is a tensor of 16-bit elements in shared memory, with the modes (thread, value). A warp's lanes
/// and each pair of values form an 8×8 matrix, as in every tensor-core fragment. Whole warps call these.
template <StaticTensor Shares>
class MatrixCopy {
  using Element = typename Shares::Element;
  static constexpr int values = extent_of<Shares, 1>;
  static constexpr int matrices = values % 8 == 0 ? 4 : values % 4 == 0 ? 2 : 1;
  static constexpr int row_stride = mode(Shares::layout, 0)(4);
  static constexpr int column_stride = mode(Shares::layout, 1)(1);
  static constexpr bool transposes = column_stride != 1;
  static_assert(
      require<sizeof(Element) == 2, Misuse::matrix_copy_of_A_byte_elements_needs_B, sizeof(Element), 2>);
  static_assert(require<row_stride == 1 || column_stride == 1,
                        Misuse::matrix_copy_rows_have_stride_A_and_columns_B_but_one_must_be_1, row_stride,
                        column_stride>);

  /// (element of a line in memory, the thread that points at the line, instruction) to the index of `Shares`.
  KUKRI_ALGEBRA static Layout lines() {
    const int64_t threads = size(mode(Shares::layout, 0));
    const Layout rows = make_layout(8, 4), columns = make_layout({2, 4}, {threads, 1});
    return concatenate(transposes ? rows : columns,
                       concatenate(transposes ? columns : rows, make_layout(matrices, 2 * threads),
                                   make_layout(4 / matrices, 0), make_layout(threads / 32, 32)),
                       make_layout(values / 2 / matrices, 2 * matrices * threads));
  }

  /// Where this thread points in each instruction.
  KUKRI_DEVICE static auto line_starts(const Shares& shares, int thread) {
    const auto by_line = composition<lines()>(shares);
    static_assert(detail::holds_vectors<Bare<decltype(by_line)>, 8>());
    return slice(by_line, 0, thread, whole);
  }

  using Registers = Array<uint32_t, matrices>;

 public:
  KUKRI_DEVICE static Array<Bare<Element>, values> load(const Shares& shares, int thread) {
    const auto starts = line_starts(shares, thread);
    Array<Registers, values / 2 / matrices> loaded;
    KUKRI_UNROLL
    for (int i = 0; i < loaded.size; ++i) loaded[i] = arch::load_matrices<matrices, transposes>(&starts(i));
    return bit_cast<Array<Bare<Element>, values>>(loaded);
  }

  /// Rounds this thread's float values to the tile's type.
  template <StaticTensor From>
  KUKRI_DEVICE static void store(const From& from, const Shares& shares, int thread) {
    static_assert(
        require<size_of<From> == values, Misuse::copy_from_extent_A_to_extent_B, size_of<From>, values>);
    const auto starts = line_starts(shares, thread);
    KUKRI_UNROLL
    for (int first = 0; first < values; first += 2 * matrices) {
      Registers pairs;
      KUKRI_UNROLL
      for (int i = 0; i < matrices; ++i) {
        pairs[i] = arch::pack_pair<Element>(convert<float>(from(first + 2 * i)),
                                            convert<float>(from(first + 2 * i + 1)));
      }
      arch::store_matrices<transposes>(&starts(first / 2 / matrices), pairs);
    }
  }
};

}  // namespace kukri
