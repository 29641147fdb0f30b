// Accumulators, and the 16×16 patches in which a warp hands their values on.
#pragma once

#include "kukri/layout/mma_layouts.hpp"
#include "kukri/layout/offset.hpp"

namespace kukri {

/// A thread's N sums. It starts fresh, and only the first MMA to meet it overwrites it: there is no flag to
/// leave on, and nothing to clear.
template <class T, int N>
class Accumulator {
 public:
#if __CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ < 9
  Array<T, N> values{};  // This ptxas serialises the wgmmas of registers that start undefined.
#else
  Array<T, N> values;
#endif

  /// For an MMA atom: whether its instruction adds to `values`. False once, at most.
  KUKRI_HOST_DEVICE bool begin_mma() {
    const bool adds = started_ != 0;
    started_ = 1;
    return adds;
  }

  /// For an instruction that can only add: the values, which are zero if the accumulator was fresh.
  KUKRI_HOST_DEVICE Array<T, N>& sums() {
    if (!begin_mma()) values = {};
    return values;
  }

 private:
  int started_ = 0;
};

/// Sixteen rows by `columns` columns across a warp, with 8 values in each thread for each 16 columns. It is
/// how wgmma leaves a warp's rows, and how mma.sync leaves instructions that lie side by side.
template <int columns = 16>
struct Patch {
  static constexpr int values = columns / 2;
  /// (lane, value) to row + 16 · column.
  static constexpr Layout layout = mma_operand_layout(16, columns, 16);

  KUKRI_HOST_DEVICE static constexpr int row(int lane, int value) {
    return lane_index(lane) % 16 + value_index(value) % 16;
  }
  KUKRI_HOST_DEVICE static constexpr int column(int lane, int value) {
    return lane_index(lane) / 16 + value_index(value) / 16;
  }

  /// A thread has values in two rows. Which of them holds `value`, and the value that is `nth` in a row.
  KUKRI_HOST_DEVICE static constexpr int half_of(int value) { return row(0, value) / 8; }
  KUKRI_HOST_DEVICE static constexpr int value_at(int half, int nth) {
    return offset<make_layout({2, {2, columns / 8}}, {2, {1, 4}})>(half, nth);
  }

  /// Lanes that differ only in their bits below this one share their rows.
  static constexpr int lanes_in_row = 4;

 private:
  KUKRI_HOST_DEVICE static constexpr uint32_t lane_index(int lane) { return offset<layout>(lane, 0); }
  KUKRI_HOST_DEVICE static constexpr uint32_t value_index(int value) { return offset<layout>(0, value); }
};

}  // namespace kukri
