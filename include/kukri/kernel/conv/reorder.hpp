// Copies a convolution's factor so that runs of its channels are contiguous and aligned.
#pragma once

#include "kukri/arch/thread.hpp"
#include "kukri/kernel/conv/reorder_launch.hpp"

namespace kukri {

template <class Bits, int run>
KUKRI_DEVICE void reorder(const ReorderLaunch& launch) {
  struct alignas(run * sizeof(Bits)) Run {
    Bits elements[run];
  };
  int index = arch::block_index() * helper_threads + arch::thread_index();
  const bool works = index < launch.runs;
  const auto* from = static_cast<const Bits*>(launch.from);
  auto* to = static_cast<Bits*>(launch.to);
  int channel = 0, line = 0;
  KUKRI_UNROLL
  for (int axis = 0; axis < ReorderLaunch::most_axes; ++axis) {
    if (axis == launch.rank) break;
    const ReorderAxis& along = launch.axes[axis];
    const auto [rest, at] = along.extent.divide(index);
    index = rest;
    from += at * along.from_stride;
    to += at * along.to_stride;
    channel += at * along.channel_step;
    line += at * along.line_step;
  }
  from += channel * launch.channel_stride;
  arch::wait_for_previous_kernel();
  arch::release_next_kernel();
  if (!works) return;
  Run values;
  KUKRI_UNROLL
  for (int i = 0; i < run; ++i)
    values.elements[i] =
        channel + i < launch.channels && line < launch.lines ? from[i * launch.channel_stride] : Bits{};
  *reinterpret_cast<Run*>(to) = values;
}

}  // namespace kukri
