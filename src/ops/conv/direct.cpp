#include "ops/conv/direct.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kukri/kernel/conv/partials_launch.hpp"
#include "ops/call.hpp"
#include "plan/direct.hpp"

namespace kukri::ops {
namespace {

/// Taps of a halo, times a group's channels where they are unrolled too: what registers and code have room
/// for.
constexpr int most_fma_terms = 56;
constexpr int most_mma_terms = 72 * 8;
constexpr int most_mma_sums = 144;
constexpr double largest_filter_bytes = 0x1p28;

/// Three blocks of four warps share a Hopper SM. Turing's block has 64 KiB in all, with its epilogue.
int most_warp_bytes(const device::Spec& device) {
  return std::min(18 << 10,
                  (device.shared_bytes - plan::most_direct_staging_bytes) / WarpShape::block_warps - 512);
}

/// The channels of a group, and the instructions that suit them.
std::optional<DirectShape> shape_for_channels(const ConvSizes& sizes, const device::Spec& device,
                                              const Factor& image) {
  const bool backward = sizes.pass == Pass::input_grad;
  const int inputs = backward ? sizes.filters : sizes.channels,
            outputs = backward ? sizes.channels : sizes.filters;
  const bool narrow = image.type == DType::f16 || image.type == DType::bf16;
  const std::string arch = sizes.config.arch.value_or("");
  const bool has_mma = narrow && device.arch >= 80 && arch != "sm70" && arch != "sm75" &&
                       sizes.config.precision != Precision::fma;
  DirectShape shape{.inputs = inputs,
                    .outputs = outputs,
                    .element_bytes = bytes_of(image.type),
                    .by_mma = has_mma && inputs >= 8};
  if (sizes.groups > 1) {
    const bool fits = (narrow || image.type == DType::f32) && inputs == outputs &&
                      std::has_single_bit<unsigned>(inputs) && inputs <= (has_mma ? 32 : 8);
    return fits ? std::optional(shape) : std::nullopt;
  }
  // With so few outputs, an implicit product would wait for L2 to bring every pixel once for each tap.
  const bool overlaps =
      std::ranges::any_of(image.axes, [](const WindowAxis& axis) { return axis.taps[0].value > axis.step; });
  if (!has_mma || sizes.pass == Pass::weight_grad || outputs > 16 || inputs < 16 || !overlaps)
    return std::nullopt;
  shape.inputs = DirectShape::halo_channels;
  shape.outputs = round_up(outputs, 8);
  return shape;
}

/// Gives `shape` the largest patch that fits, if any does.
bool choose_patch(DirectShape& shape, const Factor& image, bool for_weights, int most_bytes) {
  const WindowAxis& w = image.axes[0];
  const WindowAxis& h = image.axes[1];
  const int most_taps = shape.by_mma ? (for_weights ? most_mma_sums : most_mma_terms) / shape.inputs
                                     : most_fma_terms / (for_weights ? shape.inputs : 1);
  if (w.taps[0].value > most_taps || std::max({w.step, w.tap_step, h.step}) > 64) return false;
  for (const int h_taps : {h.taps[0].value, 1}) {
    if (h_taps > most_taps / w.taps[0].value) continue;
    for (const int pixels : {64, 32, 16}) {
      const int width = h.windows.value == 1 ? pixels : 8;
      shape.w = {width, w.taps[0].value, w.step, w.tap_step};
      shape.h = {pixels / width, h_taps, h.step, h_taps > 1 ? std::min(h.tap_step, 1024) : 1};
      const bool half_empty =
          2 * (width == 8 ? h.windows.value * 8 : w.windows.value) <= pixels && pixels > 16;
      if (!half_empty && shape.warp_bytes(for_weights) <= most_bytes) return true;
    }
  }
  return false;
}

/// False if that would take too large a copy.
bool make_patches(DirectForm& form, int array) {
  Factor& factor = form.factors.at(array);
  if (factor.channels == 1) factor.channel_stride = factor.group_stride;
  factor.channels *= std::exchange(factor.groups, 1);
  factor.group_stride = 0;
  if (factor.aligned_run() != factor.chunk_elements()) {
    auto copy = factor.reorder(round_up(factor.channels, factor.chunk_elements()));
    if (!copy) return false;
    copy->array = array;
    form.reorderings.push_back(*copy);
  }
  for (int nth = 0; nth < factor.rank; ++nth) {
    WindowAxis& axis = factor.axes[nth];
    // A patch's idle positions must not meet an input that no window does: it may be NaN.
    if (!form.shape.conv.by_phases) {
      const int end =
          axis.origin + (axis.windows.value - 1) * axis.step + (axis.taps[0].value - 1) * axis.tap_step + 1;
      axis.extent = std::clamp(end, 0, axis.extent);
    }
    const int positions = nth == 0 ? form.shape.w.positions : nth == 1 ? form.shape.h.positions : 1;
    axis.windows = Divisor::of(ceil_div(axis.windows.value, positions));
    axis.step *= positions;
  }
  return true;
}

/// Into (tap, run of inputs, output, input in the run), so that a warp reads neighbours.
void reorder_filter(DirectForm& form) {
  Factor& filter = form.factors[1];
  const int run = form.shape.by_mma ? 8 : 1;
  const int runs = round_up(filter.channels, form.shape.inputs) / run;
  ReorderingBuilder builder(run, filter.channels, filter.channel_stride);
  int64_t elements = run;
  const auto lay = [&](int64_t extent, int64_t from_stride, int channel_step = 0) {
    builder.add(extent, from_stride, elements, channel_step);
    return std::exchange(elements, elements * extent);
  };
  filter.image_stride = lay(filter.images, filter.image_stride);
  lay(filter.groups, filter.group_stride);
  filter.channel_stride = lay(runs, 0, run);
  for (WindowAxis& axis : filter.axes) axis.stride = lay(axis.extent, axis.stride);
  form.reorderings.push_back(builder.finish(elements * bytes_of(filter.type)));
  form.reorderings.back().array = 1;
}

}  // namespace

std::optional<DirectForm> direct_form(const ConvSizes& sizes, const device::Spec& device, ConvShape conv,
                                      const Factor& image, const Factor& other) {
  const Config& config = sizes.config;
  const bool asks_for_blocks =
      config.consumers ? *config.consumers != Consumers::warp
                       : config.tile || config.cluster || config.stages || config.schedule || config.split_k;
  const bool for_weights = sizes.pass == Pass::weight_grad;
  if (asks_for_blocks || config.repack == false || (!for_weights && other.bytes() > largest_filter_bytes))
    return std::nullopt;
  auto shape = shape_for_channels(sizes, device, image);
  if (!shape || !choose_patch(*shape, image, for_weights, most_warp_bytes(device))) return std::nullopt;
  shape->conv = {.rank = conv.rank, .by_phases = conv.by_phases};
  DirectForm form{*shape, {image, other}};
  if (!make_patches(form, 0) || (for_weights && !make_patches(form, 1))) return std::nullopt;
  if (sizes.pass == Pass::input_grad) form.factors[1].transpose();
  if (!for_weights) reorder_filter(form);

  double rows = double(shape->pixels()) * image.images;
  for (const WindowAxis& axis : form.factors[0].axes) rows *= axis.windows.value;
  return rows <= most_extent ? std::optional(form) : std::nullopt;
}

int count_pieces(const plan::Convolution& convolution, int sms) {
  const plan::PartialsGrid grid = plan::partials_grid(convolution);
  return std::clamp(sms * grid.blocks_per_sm / grid.column_blocks / grid.halos, 1,
                    ceil_div(convolution.geometry.patches, PartialsLaunch::warps));
}

}  // namespace kukri::ops
