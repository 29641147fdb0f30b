// One of a convolution's two factors, on its way from the caller's view to what a kernel reads.
#pragma once

#include <optional>
#include <span>

#include "ops/conv/sizes.hpp"
#include "plan/convolution.hpp"

namespace kukri::ops {

/// An axis of an array. One of a single element has stride 0.
struct Run {
  int64_t extent = 1;
  int64_t stride = 0;
};

/// The `nth` axis of a view from its last, broadcast.
Run axis_from_end(const View& view, int nth);

/// The one stride that steps through all these axes, fastest first, if there is one.
std::optional<int64_t> merged_stride(std::span<const Run> axes);

struct Factor : Windows {
  DType type;
  int misalignment;
  int rank;
  bool is_filter;

  /// x and dy have their groups along their channels, and w along its filters, which count as its images.
  Factor(const View& view, const ConvSizes& sizes, bool is_filter);

  int chunk_elements() const { return int{sizeof(Chunk)} / bytes_of(type); }
  double bytes() const;

  /// The most neighbouring channels, up to a chunk, that are always contiguous and aligned together.
  int aligned_run() const;

  /// The stride of its pixels in one image or in all, or of its channels and taps, if they have one.
  std::optional<int64_t> pixel_stride(bool across_images) const;
  std::optional<int64_t> tap_stride() const;

  /// Becomes a copy whose channels are contiguous and padded with zeros to `padded`, unless that is too
  /// large.
  std::optional<plan::Reordering> reorder(int padded);

  /// Exchanges channels and images.
  void transpose();
};

/// Makes a result whose pixels are contiguous into a packed one with its channels last, and gives the copy
/// from that back to the original. It does nothing if either would not move in aligned runs, or is too large.
std::optional<plan::Reordering> turn_channels_last(View& result, const ConvSizes& sizes);

/// Collects the axes of a copy, in the order in which threads count along them.
class ReorderingBuilder {
 public:
  ReorderingBuilder(int run, int channels, int64_t channel_stride, int lines = 1);

  void add(int64_t extent, int64_t from_stride, int64_t to_stride, int channel_step = 0, int line_step = 0);
  plan::Reordering finish(int64_t bytes);

 private:
  plan::Reordering copy_;
};

}  // namespace kukri::ops
