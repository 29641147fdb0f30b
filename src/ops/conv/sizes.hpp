// A convolution's extents and settings, checked against each other.
#pragma once

#include <array>

#include "kukri/conv.hpp"
#include "kukri/kernel/conv/geometry.hpp"

namespace kukri::ops {

struct SpatialAxis {
  int input = 1;
  int filter = 1;
  int output = 1;
  int stride = 1;
  int padding = 0;  ///< Before the input.
  int dilation = 1;
};

struct ConvSizes {
  Pass pass = Pass::forward;
  int rank = 0;
  bool batched = true;  ///< Whether x and y have an axis for images.
  int images = 1;
  int groups = 1;
  int channels = 0;                                ///< Of x, in a group.
  int filters = 0;                                 ///< In a group.
  std::array<SpatialAxis, max_spatial_rank> axes;  ///< Fastest first.
  Axes result;
  Config config;  ///< It has a say in which copies are made, and in whether the kernel is direct.

  /// The result's axis that the product's columns run along.
  int channel_axis() const { return pass != Pass::weight_grad && batched ? 1 : 0; }
};

/// The names of a pass's two factors.
std::array<const char*, 2> factor_names(Pass pass);

/// Throws std::invalid_argument if they do not fit.
ConvSizes check_convolution(const Convolution& convolution, const View& a, const View& b);

}  // namespace kukri::ops
