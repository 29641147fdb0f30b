// How mma.sync and wgmma spread their operands over a warp's registers. Four neighbouring lanes share each
// row of A and D, or each column of B, so 32 lanes hold a panel of eight.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "emulator/arithmetic.hpp"

namespace kukri::emulator {

/// `word(lane, half)` is the register of that lane that holds four of the first or second 16 bytes.
template <class Word>
Panel gather_panel(arch::MmaType type, Word word) {
  RawPanel raw;
  for (int i = 0; i < 8; ++i) {
    for (int row = 0; row < 8; ++row) raw[i][row] = word(4 * row + i % 4, i / 4);
  }
  return unpack(type, raw);
}

/// Has `update` work on an 8×8 block of D. `d(lane)` points at that lane's accumulators, of which the block
/// has the two from `first`.
template <class Accumulators, class Update>
void update_block(Accumulators d, ptrdiff_t first, bool accumulate, Update update) {
  const auto pair = [&](int lane) { return static_cast<unsigned char*>(d(lane)) + 4 * first; };
  Sums sums{};
  for (int lane = 0; accumulate && lane < 32; ++lane)
    std::memcpy(&sums[lane / 4][lane % 4 * 2], pair(lane), 8);
  update(sums);
  for (int lane = 0; lane < 32; ++lane) std::memcpy(pair(lane), &sums[lane / 4][lane % 4 * 2], 8);
}

}  // namespace kukri::emulator
