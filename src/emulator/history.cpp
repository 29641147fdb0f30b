#include "emulator/history.hpp"

namespace kukri::emulator {

void Clock::join_epochs(const std::vector<uint32_t>& others) {
  // A checked launch spends much of its time here. Whole blocks let -O2 vectorise the loop.
  constexpr size_t block = 16;
  const size_t whole = others.size() / block * block;
  if (epochs_.size() < others.size()) epochs_.resize(others.size());
  for (size_t start = 0; start < whole; start += block) {
    uint32_t later[block];
    for (size_t i = 0; i < block; ++i) later[i] = std::max(epochs_[start + i], others[start + i]);
    std::copy_n(later, block, &epochs_[start]);
  }
  for (size_t i = whole; i < others.size(); ++i) epochs_[i] = std::max(epochs_[i], others[i]);
}

}  // namespace kukri::emulator
