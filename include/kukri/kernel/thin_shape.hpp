// The compile-time shape of the kernel for thin products. The planner asks here too.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

/// A block's threads form a grid: some lanes along the tile's rows, and the others along K.
struct ThinShape {
  static constexpr int threads = 256;
  static constexpr int most_columns = 8;

  int rows = 16;  ///< 16 or 64.
  int columns = 1;
  bool k_major = true;   ///< The long operand is contiguous along K. If not, neighbouring threads take rows.
  bool swapped = false;  ///< The long operand is B.
  int element_bytes = 4;
  int sum_bytes = 4;
  int batch_rank = 0;

  bool operator==(const ThinShape&) const = default;

  /// Each element of the short operand serves this many, as far as their sums fit in registers.
  KUKRI_HOST_DEVICE constexpr int thread_rows() const {
    return lesser(columns * sum_bytes > 64 ? 2 : 4, k_major ? rows : rows / 16);
  }
  KUKRI_HOST_DEVICE constexpr int row_lanes() const { return rows / thread_rows(); }
  KUKRI_HOST_DEVICE constexpr int k_lanes() const { return threads / row_lanes(); }
  KUKRI_HOST_DEVICE constexpr int warp_k_lanes() const {
    return k_major ? lesser(k_lanes(), 32) : 32 / row_lanes();
  }
  /// How many warps each have a part of one sum.
  KUKRI_HOST_DEVICE constexpr int k_warps() const { return k_lanes() / warp_k_lanes(); }

  /// A thread keeps up to 128 bytes of the long operand in flight, or half that beside many sums.
  KUKRI_HOST_DEVICE constexpr int passes() const {
    const int bytes = thread_rows() * columns * sum_bytes > 128 ? 64 : 128;
    return lesser(bytes / element_bytes / thread_rows(), 8);
  }
  KUKRI_HOST_DEVICE constexpr int depth() const { return passes() * k_lanes(); }

  KUKRI_HOST_DEVICE constexpr int shared_bytes() const { return k_warps() * rows * columns * sum_bytes; }
  KUKRI_HOST_DEVICE constexpr int blocks_per_sm() const { return columns == 1 ? 3 : 2; }
};

}  // namespace kukri
