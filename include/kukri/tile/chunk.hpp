// Sixteen bytes at any alignment, from the two aligned chunks that hold them.
#pragma once

#include "kukri/base/portable.hpp"

namespace kukri {

/// How far `pointer` lies past a multiple of 16 bytes.
KUKRI_HOST_DEVICE int misalignment(const void* pointer) {
  return static_cast<int>(reinterpret_cast<uint64_t>(pointer) % sizeof(Chunk));
}

/// Bytes `start` to `start` + 15 of `low` followed by `high`, for a `start` below 16. Registers cannot be
/// indexed at run time, so each bit of `start` is a step of its own.
KUKRI_HOST_DEVICE Chunk shifted(const Chunk& low, const Chunk& high, int start) {
  uint32_t words[8];
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    words[i] = low.words[i];
    words[i + 4] = high.words[i];
  }
  KUKRI_UNROLL
  for (int i = 0; i < 6; ++i) words[i] = (start & 8) != 0 ? words[i + 2] : words[i];
  KUKRI_UNROLL
  for (int i = 0; i < 5; ++i) words[i] = (start & 4) != 0 ? words[i + 1] : words[i];
  Chunk result;
  KUKRI_UNROLL
  for (int i = 0; i < 4; ++i) {
    result.words[i] = static_cast<uint32_t>((uint64_t{words[i + 1]} << 32 | words[i]) >> (start * 8 & 31));
  }
  return result;
}

}  // namespace kukri
