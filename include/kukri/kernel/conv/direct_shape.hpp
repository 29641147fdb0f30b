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

  KUKRI_HOST_DEVICE constexpr int reach() const { return (positions - 1) * step + (taps - 1) * tap_step + 1; }
};

struct DirectShape {
  static constexpr int halo_channels = 32;
  /// Floats from one pixel's sums to the next, so that a Patch's pairs lie in different banks.
  static constexpr int sums_pitch = halo_channels + 8;

  ConvShape conv;
  PatchAxis w;
  PatchAxis h;
  int inputs = 1;   ///< The channels of a halo that a group sums over.
  int outputs = 1;  ///< A group's. If not `inputs`, there is one group, and it takes halos in turn.
  int element_bytes = 2;
  bool by_mma = false;

  KUKRI_HOST_DEVICE constexpr int pixels() const { return w.positions * h.positions; }
  KUKRI_HOST_DEVICE constexpr int taps() const { return w.taps * h.taps; }
  KUKRI_HOST_DEVICE constexpr bool one_group() const { return inputs != outputs; }
  KUKRI_HOST_DEVICE constexpr int columns() const { return one_group() ? 16 : halo_channels; }

  /// ldmatrix reads eight pixels, which the padding puts in different banks.
  KUKRI_HOST_DEVICE constexpr int pixel_bytes() const {
    return halo_channels * element_bytes + (by_mma ? 16 : 0);
  }
  KUKRI_HOST_DEVICE constexpr int halo_bytes() const { return w.reach() * h.reach() * pixel_bytes(); }

  /// The same patch with no window round it: dy, in the weight gradient.
  KUKRI_HOST_DEVICE constexpr DirectShape bare() const {
    DirectShape shape = *this;
    shape.w = {w.positions};
    shape.h = {h.positions};
    return shape;
  }

  /// A warp's shared memory. Its sums pass through it too, once the halos have been read.
  KUKRI_HOST_DEVICE constexpr int warp_bytes(bool for_weights) const {
    return for_weights ? greater(halo_bytes() + bare().halo_bytes(), taps() * inputs * halo_channels * 4)
                       : greater(halo_bytes(), by_mma ? 0 : pixels() * sums_pitch * 4);
  }
};

}  // namespace kukri
