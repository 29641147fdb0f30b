// The parameter of the first kernel of a direct weight gradient.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"

namespace kukri {

/// Blocks count tiles of columns first, then the halos of a filter, then the pieces.
struct PartialsLaunch {
  static constexpr int warps = 4;

  const void* x = nullptr;
  const void* dy = nullptr;
  float* partials = nullptr;
  Divisor column_blocks;
  Divisor halos;
  ConvGeometry geometry;
};

}  // namespace kukri
