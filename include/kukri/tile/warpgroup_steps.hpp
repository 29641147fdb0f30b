// What goes around wgmmas, and the form that takes A from registers.
#pragma once

#include "kukri/arch/convert.hpp"
#include "kukri/tile/misuse.hpp"
#include "kukri/tile/warpgroup_mma.hpp"

namespace kukri {

template <int N>
KUKRI_DEVICE void pin(Accumulator<float, N>& sums) {
  arch::pin(sums.values);
}

/// arch::wgmma_fence, after every earlier use of `sums`. The compiler would be free to move one past it.
template <class... Sums>
KUKRI_DEVICE void wgmma_fence(Sums&... sums) {
  (pin(sums), ...);
  arch::wgmma_fence();
}

/// arch::wgmma_wait, before every later use of `sums`.
template <int N, class... Sums>
KUKRI_DEVICE void wgmma_wait(Sums&... sums) {
  arch::wgmma_wait<N>();
  (pin(sums), ...);
}

/// 64 rows of A, `depth` deep, in a warpgroup's registers.
template <class T, int depth>
struct RegisterOperand {
  Array<Array<uint32_t, 4>, depth / 16> steps;

  /// Rounds one product's result, to be the next one's A. Every value stays in its thread.
  KUKRI_DEVICE void assign(const Array<float, depth / 2>& values) {
    KUKRI_UNROLL
    for (int i = 0; i < depth / 4; ++i)
      steps[i / 4][i % 4] = arch::pack_pair<T>(values[2 * i], values[2 * i + 1]);
  }
};

/// Starts `sums` += `a` · `b`. `a` must stay unchanged until the wait.
template <class T, int depth, OperandFormat b_format, int N>
KUKRI_DEVICE void warpgroup_mma(Accumulator<float, N>& sums, const RegisterOperand<T, depth>& a,
                                const WgmmaOperand<T, b_format>& b) {
  constexpr int columns = b_format.extent * b_format.parts;
  static_assert(require<columns == 2 * N, Misuse::operand_extent_A_is_not_the_mma_tiles_B, columns, 2 * N>);
  static_assert(require<depth == b_format.depth, Misuse::a_has_depth_A_but_b_has_B, depth, b_format.depth>);
  KUKRI_UNROLL
  for (int k = 0; k < depth; k += 16) {
    arch::wgmma<T, columns, false, !b_format.k_major>(sums.values, a.steps[k / 16], b.at(0, k),
                                                      sums.begin_mma());
  }
}

}  // namespace kukri
