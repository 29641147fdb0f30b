// Laying out a block's shared memory as a struct.
#pragma once

#include "kukri/tile/misuse.hpp"
#include "kukri/tile/tensor.hpp"

namespace kukri {

/// The elements of a Tensor or SharedTile, aligned for any of TMA's swizzles.
template <class Tile>
struct alignas(1024) Storage {
  typename Tile::Element elements[cosize(Tile::layout)];

  KUKRI_HOST_DEVICE Tile tile() { return Tile{elements}; }
};

/// The block's shared memory, as a `Shared`. The launch must ask for `sizeof(Shared)` bytes.
template <class Shared>
KUKRI_DEVICE Shared& shared_memory() {
  constexpr int most = 227 * 1024;
  static_assert(
      require<sizeof(Shared) <= most, Misuse::shared_memory_of_A_bytes_exceeds_B, sizeof(Shared), most>);
  return *reinterpret_cast<Shared*>(arch::dynamic_shared());
}

}  // namespace kukri
