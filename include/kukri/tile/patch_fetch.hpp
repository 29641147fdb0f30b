// Fetching what a patch atom takes: sixteen lines of A or B, by the atom's depth.
#pragma once

#include "kukri/arch/matrix_copy.hpp"
#include "kukri/tile/shared_tile.hpp"

namespace kukri {

/// For A, or if `of_b` for B. Whole warps call its functions.
template <class Atom, bool of_b>
class PatchFetch {
  using T = Either<of_b, typename Atom::InputB, typename Atom::Input>;
  static constexpr Layout places = of_b ? Atom::b_places : Atom::a_places;
  static constexpr int values = size(mode(places, 1));
  static constexpr int chunk_values = sizeof(Chunk) / sizeof(T);

 public:
  using Fragment = Array<T, values * Atom::planes>;

  /// From a matrix whose columns are K, at (first + line, first_k + k). `by_pairs` promises that 16-bit
  /// neighbours along K form an aligned word. From the lane's own corner, every value lies at an offset that
  /// all lanes and tiles share.
  template <bool by_pairs>
  KUKRI_DEVICE static Fragment from(GlobalMatrix<T> matrix, int first, int first_k, int line, int k) {
    using Unit = Either<by_pairs && sizeof(T) == 2, uint32_t, T>;
    constexpr int step = sizeof(Unit) / sizeof(T);
    static_assert(contiguous_values(16) >= step, "the atom must take its values in K-major order");
    if (by_pairs) matrix.column_stride = 1;
    const uint32_t corner = offset<places>(arch::lane_index(), 0);
    const GlobalMatrix<T> own = matrix.from(first + corner % 16, first_k + corner / 16);
    Array<Unit, values / step> units;
    KUKRI_UNROLL
    for (int i = 0; i < units.size; ++i) {
      const int place = offset<places>(0, i * step);
      const int down = line + place % 16, along = k + place / 16;
      units[i] = own.contains(down, along) ? reinterpret_cast<const Unit&>(own(down, along)) : Unit{};
    }
    return bit_cast<Fragment>(units);
  }

  /// From a stage, at the line `first + line`. `line` should be a constant once the loops are unrolled.
  template <OperandFormat format>
  KUKRI_DEVICE static Fragment from_stage(void* stage, int first, int line, int k) {
    Array<Plane, Atom::planes> planes;
    KUKRI_UNROLL
    for (int i = 0; i < planes.size; ++i) planes[i] = plane<format>(stage, first, line, k + i * Atom::depth);
    return bit_cast<Fragment>(planes);
  }

 private:
  using Plane = Array<T, values>;

  template <OperandFormat format>
  KUKRI_DEVICE static Plane plane(void* stage, int first, int line, int k) {
    const uint32_t lane = arch::lane_index();
    // ldmatrix transposes 16-bit elements only.
    if constexpr (Atom::matrix_element_bytes == sizeof(T) && (format.k_major || sizeof(T) == 2)) {
      const uint32_t row = offset<places>(0, lane / 8 * (values / 4)) + lane % 8 * (format.k_major ? 1 : 16);
      return bit_cast<Plane>(arch::load_matrices<4, !format.k_major>(
          address<format>(stage, first + row % 16, row / 16, line, k)));
    } else {
      constexpr int run = contiguous_values(format.k_major ? 16 : 1);
      struct alignas(run * sizeof(T)) Vector {
        T elements[run];
      };
      const uint32_t own = offset<places>(lane, 0);
      Array<Vector, values / run> vectors;
      KUKRI_UNROLL
      for (int i = 0; i < vectors.size; ++i) {
        const int place = offset<places>(0, i * run);
        vectors[i] = *reinterpret_cast<const Vector*>(
            address<format>(stage, first + own % 16, own / 16, line + place % 16, k + place / 16));
      }
      return bit_cast<Plane>(vectors);
    }
  }
  KUKRI_HOST_DEVICE static constexpr int contiguous_values(int stride) {
    int run = 1;
    while (run < lesser(int{values}, int{chunk_values}) && offset<places>(0, run) == run * stride) run *= 2;
    return run;
  }

  /// The swizzle repeats every eight rows and every slab. Whole repeats of the constant coordinates go round
  /// it, and so become an instruction's immediate offset.
  template <OperandFormat format>
  KUKRI_DEVICE static const T* address(void* stage, int own_line, int own_k, int line, int k) {
    constexpr int slab = format.whole().slab_columns();
    const int row = format.k_major ? line : k, own_row = format.k_major ? own_line : own_k;
    const int column = format.k_major ? k : line, own_column = format.k_major ? own_k : own_line;
    return &SharedTile<T, format.whole()>(stage)(own_row + row % 8, own_column + column % slab) +
           offset<format.whole().layout()>(row - row % 8, column - column % slab);
  }
};

}  // namespace kukri
