// The parameter of the first kernel of a direct weight gradient.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"

namespace kukri {

/// Blocks count 32 columns first, then the halos of a filter, then the pieces.
struct PartialsLaunch {
  static constexpr int warps = 4;

  const void* x = nullptr;
  const void* dy = nullptr;
  float* partials = nullptr;  ///< Indexed by (piece, row, column), with the columns padded to whole blocks.
  Divisor column_blocks;
  Divisor halos;
  ConvGeometry geometry;
};

}  // namespace kukri
