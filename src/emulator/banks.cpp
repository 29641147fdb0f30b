#include "emulator/banks.hpp"

#include <algorithm>

namespace kukri::emulator {

void BankLog::record(Site site, int lane, int offset, int bytes) {
  Instruction& instruction = instructions_[site];
  if (instruction.requests == 0) unflushed_.push_back(site);
  // A copy of a large object is several instructions, each as wide as its size allows.
  instruction.width = std::min(bytes & -bytes, 16);
  std::vector<int>& offsets = instruction.offsets[lane];
  for (int done = 0; done < bytes; done += instruction.width) offsets.push_back(offset + done);
  instruction.requests = std::max(instruction.requests, offsets.size());
}

void BankLog::flush(BankTrafficBySite& traffic) {
  for (const Site site : unflushed_) {
    Instruction& instruction = instructions_[site];
    BankTraffic& total = traffic[site];
    for (size_t request = 0; request < instruction.requests; ++request) {
      ++total.requests;
      total.conflicts += conflicts(instruction, request);
    }
    instruction.requests = 0;
    for (std::vector<int>& offsets : instruction.offsets) offsets.clear();
  }
  unflushed_.clear();
}

// One pass serves 128 bytes: the whole warp, or half or a quarter of it for accesses of 8 or 16 bytes. Lanes
// of a pass that want different words of one bank need a pass each. Lanes that want the same word share it.
int BankLog::conflicts(const Instruction& instruction, size_t request) {
  const int unit = std::max(instruction.width, 4);
  const int lanes_per_pass = 128 / unit;
  int extra_passes = 0;
  for (int first = 0; first < 32; first += lanes_per_pass) {
    std::array<std::array<int, 32>, 32> wanted;
    std::array<int, 32> counts{};
    int passes = 1;
    for (int lane = first; lane < first + lanes_per_pass; ++lane) {
      if (request >= instruction.offsets[lane].size()) continue;
      const int word = instruction.offsets[lane][request] / unit;
      const int bank = word & (lanes_per_pass - 1);
      int* const end = wanted[bank].data() + counts[bank];
      if (std::find(wanted[bank].data(), end, word) != end) continue;
      *end = word;
      passes = std::max(passes, ++counts[bank]);
    }
    extra_passes += passes - 1;
  }
  return extra_passes;
}

}  // namespace kukri::emulator
