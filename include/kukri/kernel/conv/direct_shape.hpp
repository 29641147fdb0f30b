// The compile-time shape of the direct kernels, which serve groups too narrow to fill a tile of an implicit
// product. A warp takes a patch of pixels, and keeps all the input that it needs, its halo, in shared memory.
#pragma once

#include "kukri/kernel/conv/geometry.hpp"

namespace kukri {

/// One of the two fastest spatial axes.
struct PatchAxis {
  int positions = 1;
  int taps = 1;  ///< Those that one halo serves. Along H it may be one, and each further tap has a new halo.
  int step = 1;
  int tap_step = 1;
  int filter_step = 0;  ///< Elements from one tap to the next in the filter's copy.

  KUKRI_HOST_DEVICE constexpr int reach() const { return (positions - 1) * step + (taps - 1) * tap_step + 1; }
};

/// With up to four channels and an even stride along W, two neighbours count as one pixel of eight channels.
struct Pairing {
  bool used = false;
  bool lacks_first = false;  ///< Whether the first pair starts before the filter does,
  bool lacks_last = false;   ///< and whether the last ends after it.
};

struct DirectShape {
  static constexpr int most_columns = 32;
  /// Floats from one pixel's sums to the next, so that a Patch's pairs lie in different banks.
  static constexpr int sums_pitch = most_columns + 8;

  ConvShape conv;
  PatchAxis w;
  PatchAxis h;
  int inputs = 1;   ///< The channels of a halo that a group sums over.
  int outputs = 1;  ///< A group's, in a tile.
  /// Then a tile takes as many halos as the channels need. Otherwise it has the groups of 32 channels.
  bool one_group = false;
  Pairing pairing;
  int element_bytes = 2;
  bool by_mma = false;
  int buffers = 1;  ///< Patches that a warp of the weight gradient holds at once.

  KUKRI_HOST_DEVICE constexpr int pixels() const { return w.positions * h.positions; }
  KUKRI_HOST_DEVICE constexpr int taps() const { return w.taps * h.taps; }
  KUKRI_HOST_DEVICE constexpr int columns() const { return one_group ? round_up(outputs, 16) : most_columns; }
  KUKRI_HOST_DEVICE constexpr int halo_channels() const { return one_group ? inputs : most_columns; }

  /// ldmatrix reads eight pixels, which an odd number of chunks puts in different banks.
  KUKRI_HOST_DEVICE constexpr int pixel_bytes() const {
    return halo_channels() * element_bytes | (by_mma ? 16 : 0);
  }
  KUKRI_HOST_DEVICE constexpr int halo_bytes() const { return w.reach() * h.reach() * pixel_bytes(); }

  /// The same patch of the tile's columns, with no window round it: dy, in the weight gradient.
  KUKRI_HOST_DEVICE constexpr DirectShape bare() const {
    DirectShape shape = *this;
    shape.w = {w.positions};
    shape.h = {h.positions};
    shape.inputs = columns();
    return shape;
  }

  /// The weight gradient's sums, in each thread.
  KUKRI_HOST_DEVICE constexpr int filter_sums() const { return taps() * inputs * columns() / 32; }

  /// A warp's shared memory. Its sums pass through it too, once the halos have been read.
  KUKRI_HOST_DEVICE constexpr int warp_bytes(bool for_weights) const {
    return for_weights ? greater(buffers * (halo_bytes() + bare().halo_bytes()), 32 * 4 * filter_sums())
                       : greater(halo_bytes(), by_mma ? 0 : pixels() * sums_pitch * 4);
  }
};

}  // namespace kukri
