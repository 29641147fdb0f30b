// The compile-time shape of the kernel for tiny matrices.
#pragma once

namespace kukri {

/// One warp's tile. M and N are multiples of 16.
struct WarpShape {
  static constexpr int block_warps = 4;

  int m = 16;
  int n = 16;
  int k = 16;
  int b_parts = 1;
  int batch_rank = 0;
  bool a_pairs = false;  ///< Whether neighbours along K can be read as one aligned word.
  bool b_pairs = false;
};

}  // namespace kukri
