// The parameter of the kernel that copies a convolution's factor into another order.
#pragma once

#include "kukri/kernel/helper_launches.hpp"

namespace kukri {

struct ReorderAxis {
  Divisor extent;
  int channel_step = 0;
  int line_step = 0;        ///< Lines are a second axis that may be padded.
  int64_t from_stride = 0;  ///< In elements, apart from the channels'.
  int64_t to_stride = 0;
};

/// Each thread writes one run of channels, with zeros past the last. Threads count along the axes in order.
struct ReorderLaunch {
  static constexpr int most_axes = 7;

  const void* from = nullptr;
  void* to = nullptr;
  int runs = 0;
  int channels = 0;
  int lines = 1;
  int64_t channel_stride = 0;
  int rank = 0;
  ReorderAxis axes[most_axes];
};

}  // namespace kukri
