// How a convolution is a product. Each factor is a matrix that is never stored: one of its axes counts
// windows, and the other counts the taps and channels within a window. Spatial axes are listed fastest first.
#pragma once

#include "kukri/kernel/arguments.hpp"

namespace kukri {

inline constexpr int max_spatial_rank = 3;

/// What is compiled in. The product's batch has an axis for images or phases, then one for groups.
struct ConvShape {
  int rank = 2;
  bool by_images = false;  ///< Each image is a matrix of its own, as in a result whose channels come first.
  bool by_phases = false;  ///< See PhaseAxis.
  bool by_groups = false;

  KUKRI_HOST_DEVICE constexpr int batch_rank() const {
    return (by_images || by_phases ? 1 : 0) + (by_groups ? 1 : 0);
  }
};

/// Tap t of window i lies at origin + i · step + t · tap_step, and is zero outside the extent.
struct WindowAxis {
  Divisor windows;
  Divisor taps[2];  ///< The second is for the phases that have one fewer.
  int extent = 1;
  int origin = 0;
  int step = 1;
  int tap_step = 1;
  int64_t stride = 0;
};

/// One factor. A filter counts as an image with a single window.
struct Windows {
  WindowAxis axes[max_spatial_rank];
  int images = 1;
  int channels = 1;  ///< In a group.
  Divisor pitch;     ///< The places that a tap takes in the matrix. Those past `channels` are zero.
  int groups = 1;
  int64_t image_stride = 0;
  int64_t channel_stride = 0;
  int64_t group_stride = 0;
};

/// The taps that reach one phase.
struct PhaseTaps {
  int count;
  int origins[2];  ///< Where the first lies in dy, for the phase's first position, and in the filter.
};

/// The positions of an input gradient that are equal modulo the stride form a phase. They meet the same taps,
/// so each phase is a convolution of dy with stride 1 and a smaller, reversed filter, and no zero is
/// multiplied.
struct PhaseAxis {
  Divisor phases;
  Divisor common;   ///< The greatest divisor of stride and dilation.
  Divisor period;   ///< stride / common: how far apart a phase's taps are in the filter.
  int spacing = 1;  ///< dilation / common: how far apart they are in dy.
  int inverse = 0;  ///< Of `spacing`, modulo `period`.
  int padding = 0;
  int most_taps = 1;
  int long_phases = 1;  ///< A phase has `most_taps` if its lowest tap is below this, and else one fewer.

  KUKRI_HOST_DEVICE constexpr PhaseTaps taps_of(int phase) const {
    const auto [reach, missed] = common.divide(phase + padding);
    const int lowest = period.divide(period.divide(reach).remainder * inverse).remainder;
    const int count = missed != 0 ? 0 : lowest < long_phases ? most_taps : most_taps - 1;
    // The added periods keep the dividend positive.
    const int met = period.divide(reach + (period.value - lowest) * spacing).quotient - spacing;
    return {count, {met - (count - 1) * spacing, lowest + (count - 1) * period.value}};
  }
};

/// Position i lies at origin + i · step + the phase, and belongs to the result if that is within the extent.
struct FoldAxis {
  Divisor patches;
  int origin = 0;
  int step = 1;
  int extent = 1;
};

/// The result's axes that share one axis of the product: pixels and images, or channels and taps. An index
/// counts the positions within a patch first, and then the patches.
struct Folding {
  static constexpr int most_axes = 4;
  /// An array's strides along them follow those of the batch.
  static constexpr int first_stride = max_batch_rank - most_axes;

  FoldAxis axes[most_axes];
};

struct ConvGeometry {
  Windows factors[2];
  PhaseAxis phases[max_spatial_rank];
  Folding folding;
  int patches = 0;  ///< Of a direct kernel, in all images.
  int pieces = 0;   ///< The partial sums of a direct weight gradient.
  int partials_pitch = 0;

  /// A matrix's phase along each axis.
  template <ConvShape shape>
  KUKRI_HOST_DEVICE Array<int, shape.rank> phase_of(const BatchIndex<shape.batch_rank()>& batch) const {
    Array<int, shape.rank> phase{};
    if constexpr (shape.by_phases) {
      int rest = batch[0];
      KUKRI_UNROLL
      for (int axis = 0; axis < phase.size; ++axis) {
        const Division split = phases[axis].phases.divide(rest);
        phase[axis] = split.remainder;
        rest = split.quotient;
      }
    }
    return phase;
  }
};

/// Half of an element's coordinates: its window's, or its tap's.
template <int rank>
struct WindowPlace {
  /// Outside every array, even when added to any other coordinate or to itself.
  static constexpr int nowhere = -(1 << 30);

  Array<int, rank> at;
  int line;  ///< The window's image, or the tap's channel.
  bool exists;
};

/// Decodes the indices of one factor, for one matrix of the batch.
template <ConvShape shape, int factor>
class WindowIndex {
 public:
  static constexpr int rank = shape.rank;
  using Place = WindowPlace<rank>;

  KUKRI_HOST_DEVICE explicit WindowIndex(const ConvGeometry& geometry) : geometry_(geometry) {}

  KUKRI_HOST_DEVICE const Windows& windows() const { return geometry_.factors[factor]; }
  KUKRI_HOST_DEVICE int group() const { return shape.by_groups ? batch_[shape.batch_rank() - 1] : 0; }

  KUKRI_HOST_DEVICE void seek(const BatchIndex<shape.batch_rank()>& batch) {
    batch_ = batch;
    if constexpr (shape.by_phases) {
      const auto phase = geometry_.phase_of<shape>(batch);
      fewer_ = 0;
      KUKRI_UNROLL
      for (int axis = 0; axis < rank; ++axis) {
        const PhaseTaps taps = geometry_.phases[axis].taps_of(phase[axis]);
        shifts_[axis] = taps.origins[factor] - windows().axes[axis].origin;
        fewer_ |= taps.count == 0 ? no_taps : taps.count < geometry_.phases[axis].most_taps ? 1 << axis : 0;
      }
    }
  }

  KUKRI_HOST_DEVICE bool has_taps() const { return !shape.by_phases || fewer_ < no_taps; }
  /// Whether this phase lacks the last tap of the longest ones.
  KUKRI_HOST_DEVICE bool is_short(int axis) const { return shape.by_phases && (fewer_ >> axis & 1) != 0; }
  KUKRI_HOST_DEVICE Divisor taps(int axis) const {
    // An index would take this, and all that follows from it, out of the uniform registers.
    const Divisor all = windows().axes[axis].taps[0], fewer = windows().axes[axis].taps[1];
    return is_short(axis) ? fewer : all;
  }
  /// Where a window's tap lies, from the window's own place.
  KUKRI_HOST_DEVICE int tap_at(int axis, int tap) const {
    return tap * windows().axes[axis].tap_step + (shape.by_phases ? shifts_[axis] : 0);
  }

  KUKRI_HOST_DEVICE Place window(int index) const {
    Place place;
    KUKRI_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      const WindowAxis& along = windows().axes[axis];
      const Division split = along.windows.divide(index);
      place.at[axis] = along.origin + split.remainder * along.step;
      index = split.quotient;
    }
    place.line = index + (shape.by_images && factor == 0 ? batch_[0] : 0);
    place.exists = place.line < windows().images;
    return place;
  }

  KUKRI_HOST_DEVICE Place tap(int index) const {
    Place place;
    Division split = windows().pitch.divide(index);
    place.line = split.remainder;
    KUKRI_UNROLL
    for (int axis = 0; axis < rank; ++axis) {
      split = axis + 1 < rank ? taps(axis).divide(split.quotient) : Division{0, split.quotient};
      place.at[axis] = tap_at(axis, lesser(split.remainder, taps(axis).value));
    }
    place.exists = has_taps() && split.remainder < taps(rank - 1).value && place.line < windows().channels;
    return place;
  }

 private:
  static constexpr int no_taps = 1 << max_spatial_rank;

  const ConvGeometry& geometry_;
  BatchIndex<shape.batch_rank()> batch_;
  Array<int, rank> shifts_{};
  int fewer_ = 0;  ///< A bit for each short axis, and `no_taps`.
};

}  // namespace kukri
