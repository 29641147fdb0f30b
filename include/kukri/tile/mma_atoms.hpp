// MMA atoms: one instruction each, with which thread holds which element. Layouts are as in
// layout/mma_layouts.hpp.
#pragma once

#include "kukri/arch/math.hpp"
#include "kukri/arch/mma.hpp"
#include "kukri/tile/warpgroup_mma.hpp"

namespace kukri {

/// How an atom gets its operands out of shared memory.
enum class Fetch { elements, vectors, matrices, descriptors };

/// For instructions that can only add.
template <int N>
struct ZeroedSums {
  Array<float, N> values{};
};

/// One thread adds `depth` products. A depth of 2 or 4 fetches each operand as one vector.
template <int depth = 1>
struct FmaAtom {
  using Input = float;
  using Sums = ZeroedSums<1>;
  static constexpr int m = 1, n = 1, k = depth;
  static constexpr Fetch fetch = depth > 1 ? Fetch::vectors : Fetch::elements;
  static constexpr Layout a_layout = make_layout({1, depth}, {0, 1});
  static constexpr Layout b_layout = a_layout;
  static constexpr Layout d_layout = make_layout({1, 1}, {0, 0});

  KUKRI_DEVICE static void run(Sums& sums, const Array<float, depth>& a, const Array<float, depth>& b) {
    KUKRI_UNROLL
    for (int i = 0; i < depth; ++i) sums.values[0] = arch::fma(a[i], b[i], sums.values[0]);
  }
};

/// A warp's mma.sync, on half or bfloat16.
template <class T>
struct MmaSyncAtom {
  using Input = T;
  using Sums = ZeroedSums<4>;
  static constexpr int m = 16, n = 8, k = 16;
  static constexpr Fetch fetch = Fetch::matrices;
  static constexpr Layout a_layout = mma_operand_layout(m, k, 16);
  static constexpr Layout b_layout = mma_operand_layout(n, k, 16);
  static constexpr Layout d_layout = mma_accumulator_layout(m);

  KUKRI_DEVICE static void run(Sums& sums, const Array<T, 8>& a, const Array<T, 4>& b) {
    arch::mma_16x8x16<T>(sums.values, bit_cast<Array<uint32_t, 4>>(a), bit_cast<Array<uint32_t, 2>>(b));
  }
};

/// A warpgroup's wgmma, on half or bfloat16. It reads shared memory itself, and finishes later.
template <class T, int columns>
struct WgmmaAtom {
  using Input = T;
  using Sums = Accumulator<float, columns / 2>;
  static constexpr int m = 64, n = columns, k = 16;
  static constexpr Fetch fetch = Fetch::descriptors;
  static constexpr Layout d_layout = wgmma_accumulator_layout(columns);

  KUKRI_DEVICE static void run(Sums& sums, uint64_t a, uint64_t b) {
    arch::wgmma<T, columns, false, false>(sums.values, a, b, sums.begin_mma());
  }
};

}  // namespace kukri
