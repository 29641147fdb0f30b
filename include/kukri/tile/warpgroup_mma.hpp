// The wgmma atom: a warpgroup multiplies tiles that lie in shared memory.
#pragma once

#include "kukri/arch/wgmma.hpp"
#include "kukri/tile/accumulator.hpp"
#include "kukri/tile/format.hpp"

namespace kukri {

/// One stage of A or B as wgmma reads it, from row or column `first` on.
template <class T, OperandFormat format>
class WgmmaOperand {
 public:
  KUKRI_DEVICE explicit WgmmaOperand(const void* tile, int first = 0)
      : descriptor_(arch::matrix_descriptor(static_cast<const T*>(tile) + elements_to(first, 0),
                                            format.k_major ? 16 : format.depth * slab_bytes, 8 * slab_bytes,
                                            slab_bytes)) {}

  /// The descriptor `index` rows or columns and `k` deep further on.
  KUKRI_DEVICE uint64_t at(int index, int k) const {
    return arch::moved_descriptor(descriptor_, elements_to(index, k) * int{sizeof(T)} / 16);
  }

  /// The same in a tile that lies so many chunks of 16 bytes further on, for one addition.
  KUKRI_DEVICE WgmmaOperand moved(int chunks) const {
    WgmmaOperand other = *this;
    other.descriptor_ = arch::moved_descriptor(descriptor_, chunks);
    return other;
  }

 private:
  static constexpr int slab_bytes = format.whole().slab_bytes();
  static_assert(slab_bytes >= 32, "wgmma operands here are swizzled, so at least 32 bytes wide");

  KUKRI_DEVICE static int elements_to(int index, int k) {
    return format.k_major ? offset<format.whole().layout()>(index, k)
                          : offset<format.whole().layout()>(k, index);
  }

  uint64_t descriptor_;
};

/// Starts `sums` += (64 rows of `a` from `row`) · `b`, over the stage's whole depth. It goes between
/// arch::wgmma_fence and arch::wgmma_commit.
template <class A, class B, OperandFormat a_format, OperandFormat b_format, class Sum, int N>
KUKRI_DEVICE void warpgroup_mma(Accumulator<Sum, N>& sums, const WgmmaOperand<A, a_format>& a,
                                const WgmmaOperand<B, b_format>& b, int row = 0) {
  constexpr int columns = b_format.extent * b_format.parts;
  static_assert(N == columns / 2, "a thread holds half as many sums as B has columns");
  static_assert(a_format.depth == b_format.depth, "A and B must have the same depth");
  KUKRI_UNROLL
  for (int k = 0; k < a_format.depth; k += 32 / sizeof(A)) {
    arch::wgmma<arch::Mixed<A, B>, columns, !a_format.k_major, !b_format.k_major>(
        sums.values, a.at(row, k), b.at(0, k), sums.begin_mma());
  }
}

}  // namespace kukri
