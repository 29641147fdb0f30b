// Which thread holds which element of a tensor-core instruction's operands. Each layout maps (thread, value)
// to a column-major index: m + M * k in A, n + N * k in B, and m + M * n in the accumulator. Values are in
// register order.
#pragma once

#include "kukri/layout/layout.hpp"

namespace kukri {
namespace detail {

/// Four adjacent lanes share a row, each holding `run` adjacent columns, and a warp covers eight rows.
KUKRI_HOST_DEVICE constexpr Layout warp_fragment(int64_t rows, int64_t columns, int64_t run) {
  return make_layout({{4, 8}, {run, rows / 8, columns / (4 * run)}},
                     {{rows * run, 1}, {rows, 8, 4 * rows * run}});
}

/// Four warps, each with a fragment of 16 rows.
KUKRI_HOST_DEVICE constexpr Layout warpgroup_fragment(int64_t columns, int64_t run) {
  return make_layout({{4, 8, 4}, {run, 2, columns / (4 * run)}}, {{64 * run, 1, 16}, {64, 8, 256 * run}});
}

KUKRI_HOST_DEVICE constexpr int elements_in_register(int element_bits) {
  return greater(32 / element_bits, 1);
}

}  // namespace detail

/// A of `mma.sync` from Turing on, with `rows` = M, or B, with `rows` = N. TF32 counts as 32 bits.
KUKRI_HOST_DEVICE constexpr Layout mma_operand_layout(int rows, int k, int element_bits) {
  return detail::warp_fragment(rows, k, detail::elements_in_register(element_bits));
}

/// The M x 8 accumulator of `mma.sync` from Turing on, whatever its type.
KUKRI_HOST_DEVICE constexpr Layout mma_accumulator_layout(int m) { return detail::warp_fragment(m, 8, 2); }

/// A of wgmma when it comes from registers: 64 rows of 32 bytes.
KUKRI_HOST_DEVICE constexpr Layout wgmma_a_layout(int element_bits) {
  return detail::warpgroup_fragment(256 / element_bits, detail::elements_in_register(element_bits));
}

/// The 64 x N accumulator of wgmma, whatever its type.
KUKRI_HOST_DEVICE constexpr Layout wgmma_accumulator_layout(int n) {
  return detail::warpgroup_fragment(n, 2);
}

/// Volta's 8x8x4 instruction runs on each of a warp's four quadpairs. This maps (thread, quadpair) to a lane.
KUKRI_HOST_DEVICE constexpr Layout volta_lane_layout() { return make_layout({{4, 2}, 4}, {{1, 16}, 4}); }

/// A or B within one quadpair. K-major means `.row` for A and `.col` for B.
KUKRI_HOST_DEVICE constexpr Layout volta_operand_layout(bool k_major) {
  return k_major ? make_layout({8, 4}) : make_layout({{4, 2}, 4}, {{8, 4}, 1});
}

/// The accumulator within one quadpair, of 16-bit or 32-bit elements.
KUKRI_HOST_DEVICE constexpr Layout volta_accumulator_layout(int element_bits) {
  return element_bits == 16 ? make_layout({8, 8})
                            : make_layout({{2, 2, 2}, {2, 2, 2}}, {{1, 16, 4}, {8, 2, 32}});
}

}  // namespace kukri
