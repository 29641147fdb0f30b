#include "ops/conv/factor.hpp"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "kukri/conv.hpp"

namespace kukri::ops {
namespace {

/// A larger factor is read where it lies.
constexpr double largest_copy_bytes = 0x1p30;
/// A copy cannot keep its channels broadcast, so is made only while it is small.
constexpr double largest_expansion_bytes = 0x1p24;

}  // namespace

Run axis_from_end(const View& view, int nth) {
  const int axis = view.rank() - 1 - nth;
  return axis < 0 || view.shape[axis] == 1 ? Run{} : Run{view.shape[axis], view.strides[axis]};
}

std::optional<int64_t> merged_stride(std::span<const Run> axes) {
  Run merged;
  for (const Run& axis : axes) {
    if (merged.extent == 1) {
      merged.stride = axis.extent == 1 ? 0 : axis.stride;
    } else if (axis.extent > 1 && axis.stride != merged.stride * merged.extent) {
      return std::nullopt;
    }
    merged.extent *= axis.extent;
  }
  return merged.stride;
}

Factor::Factor(const View& view, const ConvSizes& sizes, bool is_filter)
    : type(view.dtype),
      misalignment(static_cast<int>(reinterpret_cast<uintptr_t>(view.data) % sizeof(Chunk))),
      rank(sizes.rank),
      is_filter(is_filter) {
  for (int axis = 0; axis < rank; ++axis) {
    axes[axis].extent = static_cast<int>(axis_from_end(view, axis).extent);
    axes[axis].stride = axis_from_end(view, axis).stride;
  }
  Run inner = axis_from_end(view, rank), outer = axis_from_end(view, rank + 1);
  Run& grouped = is_filter ? outer : inner;
  groups = sizes.groups;
  grouped.extent /= groups;
  group_stride = groups > 1 ? grouped.extent * grouped.stride : 0;
  if (grouped.extent == 1) grouped.stride = 0;
  channels = static_cast<int>(inner.extent);
  channel_stride = inner.stride;
  images = static_cast<int>(outer.extent);
  image_stride = outer.stride;
}

double Factor::bytes() const {
  double count = double(groups) * channels * (image_stride != 0 ? images : 1);
  for (const WindowAxis& axis : axes) count *= axis.stride != 0 ? axis.extent : 1;
  return count * bytes_of(type);
}

int Factor::aligned_run() const {
  if (channel_stride != 1) return 1;
  int64_t run = std::gcd(chunk_elements(), misalignment / bytes_of(type));
  for (const int64_t count :
       {int64_t{channels}, image_stride, group_stride, axes[0].stride, axes[1].stride, axes[2].stride})
    run = std::gcd(run, count);
  return static_cast<int>(run);
}

std::optional<int64_t> Factor::pixel_stride(bool across_images) const {
  return merged_stride(std::array<Run, 4>{{{axes[0].extent, axes[0].stride},
                                           {axes[1].extent, axes[1].stride},
                                           {axes[2].extent, axes[2].stride},
                                           {across_images ? images : 1, image_stride}}});
}

std::optional<int64_t> Factor::tap_stride() const {
  return merged_stride(std::array<Run, 4>{{{channels, channel_stride},
                                           {axes[0].extent, axes[0].stride},
                                           {axes[1].extent, axes[1].stride},
                                           {axes[2].extent, axes[2].stride}}});
}

std::optional<plan::Reordering> Factor::reorder(int padded) {
  const bool expands = (channels > 1 && channel_stride == 0) || (groups > 1 && group_stride == 0);
  if (bytes() / channels * padded > (expands ? largest_expansion_bytes : largest_copy_bytes))
    return std::nullopt;
  Factor copy = *this;
  copy.misalignment = 0;
  copy.channels = padded;
  copy.channel_stride = 1;
  int64_t elements = padded;
  const auto lay = [&](int64_t extent, int64_t& stride, bool kept) {
    stride = kept ? elements : 0;
    elements *= kept ? extent : 1;
  };
  if (!is_filter) lay(groups, copy.group_stride, groups > 1);
  for (WindowAxis& axis : copy.axes) lay(axis.extent, axis.stride, axis.stride != 0);
  if (is_filter) elements = round_up(elements, chunk_elements());  // A filter is a row of a matrix, for TMA.
  lay(images, copy.image_stride, image_stride != 0);
  if (is_filter) lay(groups, copy.group_stride, groups > 1);

  // Neighbouring threads fill a sector, and then follow the source's contiguous axis.
  const int run = std::gcd(padded, chunk_elements()), runs = padded / run;
  const int together = channel_stride == 1 ? runs : std::gcd(runs, 2);
  ReorderingBuilder builder(run, channels, channel_stride);
  builder.add(together, 0, run, run);
  for (int axis = 0; axis < rank; ++axis)
    builder.add(axes[axis].stride != 0 ? axes[axis].extent : 1, axes[axis].stride, copy.axes[axis].stride);
  builder.add(runs / together, 0, int64_t{together} * run, together * run);
  builder.add(groups, group_stride, copy.group_stride);
  builder.add(image_stride != 0 ? images : 1, image_stride, copy.image_stride);
  *this = copy;
  return builder.finish(elements * bytes_of(type));
}

void Factor::transpose() {
  std::swap(channels, images);
  std::swap(channel_stride, image_stride);
}

std::optional<plan::Reordering> turn_channels_last(View& result, const ConvSizes& sizes) {
  const Factor to(result, sizes, false);
  const int64_t channels = int64_t{to.groups} * to.channels,
                channel_stride = axis_from_end(result, to.rank).stride;
  int64_t pixels = 1;
  for (int axis = 0; axis < to.rank; ++axis) pixels *= to.axes[axis].extent;
  int64_t run = std::gcd(to.chunk_elements(), to.misalignment / bytes_of(to.type));
  for (const int64_t count : {pixels, channel_stride, to.image_stride}) run = std::gcd(run, count);
  if (!sizes.batched || to.pixel_stride(false) != 1 || run == 1 || to.channels % to.chunk_elements() != 0 ||
      to.bytes() == 0 || to.bytes() > largest_copy_bytes)
    return std::nullopt;

  // To the copy, pixels are the channels.
  const int64_t runs = pixels / run, together = std::gcd(runs, 2);
  ReorderingBuilder builder(static_cast<int>(run), static_cast<int>(pixels), channels);
  builder.add(together, 0, run, static_cast<int>(run));
  builder.add(channels, 1, channel_stride);
  builder.add(runs / together, 0, together * run, static_cast<int>(together * run));
  builder.add(to.images, pixels * channels, to.image_stride);
  result = View(nullptr, to.type, result.shape, channels_last_strides(result.shape));
  return builder.finish(static_cast<int64_t>(to.bytes()));
}

ReorderingBuilder::ReorderingBuilder(int run, int channels, int64_t channel_stride, int lines)
    : copy_{.run = run,
            .launch = {.runs = 1, .channels = channels, .lines = lines, .channel_stride = channel_stride}} {}

void ReorderingBuilder::add(int64_t extent, int64_t from_stride, int64_t to_stride, int channel_step,
                            int line_step) {
  if (extent == 1) return;
  ReorderLaunch& launch = copy_.launch;
  launch.runs *= static_cast<int>(extent);
  if (launch.rank > 0) {
    ReorderAxis& last = launch.axes[launch.rank - 1];
    const int64_t before = last.extent.value;
    if (from_stride == before * last.from_stride && to_stride == before * last.to_stride &&
        channel_step == before * last.channel_step && line_step == before * last.line_step) {
      last.extent = Divisor::of(static_cast<int>(before * extent));
      return;
    }
  }
  launch.axes[launch.rank++] = {Divisor::of(static_cast<int>(extent)), channel_step, line_step, from_stride,
                                to_stride};
}

plan::Reordering ReorderingBuilder::finish(int64_t bytes) {
  copy_.bytes = bytes;
  return copy_;
}

}  // namespace kukri::ops
