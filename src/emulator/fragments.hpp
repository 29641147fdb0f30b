// How mma.sync and wgmma spread their operands over a warp's registers. Four neighbouring lanes share each
// row of A and D, or each column of B, so 32 lanes hold a panel of eight.
#pragma once

#include <cstdint>
#include <cstring>

#include "emulator/arithmetic.hpp"

namespace kukri::emulator {

/// `word(lane, half)` is the register of that lane that holds two k of the first or second eight.
template <class Word>
Panel gather_panel(arch::MmaType type, Word word) {
  RawPanel raw;
  for (int k = 0; k < mma_depth; ++k) {
    for (int row = 0; row < 8; ++row)
      raw[k][row] = uint16_t(word(4 * row + k % 8 / 2, k / 8) >> 16 * (k % 2));
  }
  return unpack(type, raw);
}

/// Updates an 8×8 block of D. `pair(lane)` points at that lane's two accumulators in it.
template <class Pair>
void update_block(const Panel& a, const Panel& b, bool accumulate, Pair pair) {
  Sums sums{};
  for (int lane = 0; accumulate && lane < 32; ++lane)
    std::memcpy(&sums[lane / 4][lane % 4 * 2], pair(lane), 8);
  multiply_add(a, b, sums);
  for (int lane = 0; lane < 32; ++lane) std::memcpy(pair(lane), &sums[lane / 4][lane % 4 * 2], 8);
}

}  // namespace kukri::emulator
