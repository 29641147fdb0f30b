#include "ops/conv/direct.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "kukri/kernel/conv/partials_launch.hpp"
#include "ops/call.hpp"
#include "plan/direct.hpp"

namespace kukri::ops {
namespace {

/// What registers and unrolled code have room for.
constexpr int most_fma_taps = 56;
constexpr int most_mma_terms = 72;
constexpr int most_mma_sums = 144;
constexpr double largest_filter_bytes = 0x1p24;

/// Three blocks of four warps share a Hopper SM. Turing's block has 64 KiB in all, with its epilogue.
int most_warp_bytes(const device::Spec& device) {
  return std::min(18 << 10,
                  (device.shared_bytes - plan::most_direct_staging_bytes) / WarpShape::block_warps - 512);
}

/// The channels of a group, and the instructions that suit them.
std::optional<DirectShape> shape_for_channels(const ConvSizes& sizes, plan::Atom atom, const Factor& image) {
  const bool backward = sizes.pass == Pass::input_grad;
  const int inputs = backward ? sizes.filters : sizes.channels,
            outputs = backward ? sizes.channels : sizes.filters;
  const bool narrow = image.type == DType::f16 || image.type == DType::bf16;
  const bool has_mma = narrow && (atom == plan::Atom::wgmma || atom == plan::Atom::ampere);
  DirectShape shape{.inputs = inputs,
                    .outputs = outputs,
                    .element_bytes = bytes_of(image.type),
                    .by_mma = has_mma && inputs >= 8};
  if (sizes.groups > 1) {
    const bool fits = (narrow || image.type == DType::f32) && inputs == outputs &&
                      std::has_single_bit<unsigned>(inputs) && inputs <= (has_mma ? 32 : 8);
    return fits ? std::optional(shape) : std::nullopt;
  }
  // With few channels on either side, an implicit product waits for L2 to bring each pixel for every tap.
  const bool overlaps =
      std::ranges::any_of(image.axes, [](const WindowAxis& axis) { return axis.taps[0].value > axis.step; });
  // A direct kernel's time grows with the product of the two sides, and the weight gradient has one halo.
  const bool few = sizes.pass == Pass::weight_grad
                       ? inputs <= 32 && outputs <= (inputs <= 16 ? 128 : 32)
                       : (inputs <= 32 && outputs <= 128) || outputs <= 16 || (inputs <= 64 && outputs <= 32);
  if (!has_mma || !few || !overlaps) return std::nullopt;
  shape.one_group = shape.by_mma = true;
  shape.inputs = std::clamp<int>(std::bit_ceil<unsigned>(inputs), 8, DirectShape::most_columns);
  shape.outputs = std::clamp<int>(std::bit_ceil<unsigned>(outputs), 8, DirectShape::most_columns);
  return shape;
}

/// False if that would take too large a copy.
bool pad_channels(DirectForm& form, int array, int padded) {
  auto copy = form.factors.at(array).reorder(padded);
  if (!copy) return false;
  copy->array = array;
  form.reorderings.push_back(*copy);
  return true;
}

/// Halves a first layer's instructions, where its geometry allows.
void pair_pixels(DirectForm& form) {
  Factor& x = form.factors[0];
  WindowAxis& w = x.axes[0];
  if (x.channels > 4 || w.step % 2 != 0 || w.tap_step != 1 || w.extent % 2 != 0 || w.stride == 0 ||
      !pad_channels(form, 0, 4))
    return;
  const int early = w.origin & 1;
  form.shape.pairing = {
      .used = true, .lacks_first = early != 0, .lacks_last = (early + w.taps[0].value) % 2 != 0};
  x.channels *= 2;
  w.taps[0] = Divisor::of(ceil_div(early + w.taps[0].value, 2));
  w.extent /= 2;
  w.origin = (w.origin - early) / 2;
  w.step /= 2;
  w.stride *= 2;
}

bool has_room(const DirectShape& shape, bool for_weights) {
  if (for_weights) return shape.filter_sums() <= (shape.by_mma ? most_mma_sums : most_fma_taps);
  return shape.by_mma ? shape.taps() * shape.inputs / 8 <= most_mma_terms : shape.taps() <= most_fma_taps;
}

/// Lines of sixteen pixels let the rows of a filter share their fetches, if they waste no more positions.
int patch_width(const DirectShape& shape, const Factor& image, int pixels) {
  const auto covered = [&](int width) {
    return int64_t{round_up(image.axes[0].windows.value, width)} *
           round_up(image.axes[1].windows.value, pixels / width);
  };
  return shape.by_mma && pixels == 64 && covered(16) <= covered(8) ? 16 : 8;
}

/// Gives `shape` the largest patch that fits, if any does.
bool choose_patch(DirectShape& shape, const Factor& image, bool for_weights, int most_bytes) {
  const WindowAxis& w = image.axes[0];
  const WindowAxis& h = image.axes[1];
  if (std::max({w.taps[0].value, h.taps[0].value, w.step, w.tap_step, h.step, h.tap_step}) > 128)
    return false;
  const int outputs = shape.outputs;
  for (const int h_taps : {h.taps[0].value, 1}) {
    shape.w = {1, w.taps[0].value, w.step, w.tap_step};
    shape.h = {1, h_taps, h.step, h_taps > 1 ? h.tap_step : 1};
    shape.outputs = outputs;
    if (for_weights && shape.one_group && !has_room(shape, true)) shape.outputs = 16;
    if (!has_room(shape, for_weights)) continue;
    for (const int pixels : {64, 32, 16}) {
      shape.w.positions = h.windows.value == 1 ? pixels : patch_width(shape, image, pixels);
      shape.h.positions = pixels / shape.w.positions;
      if (pixels > 16 && 2 * (h.windows.value == 1 ? w.windows.value : 8 * h.windows.value) <= pixels)
        continue;
      for (const int buffers : {for_weights ? 2 : 1, 1}) {
        shape.buffers = buffers;
        if (shape.warp_bytes(for_weights) <= most_bytes) return true;
      }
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
  const int chunk = factor.chunk_elements();
  if (factor.aligned_run() != chunk && !pad_channels(form, array, round_up(factor.channels, chunk)))
    return false;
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

/// Into the order that kernel/conv/direct.hpp reads. Its images become the tiles of columns, and its channels
/// the halos of one tap.
void reorder_filter(DirectForm& form) {
  DirectShape& shape = form.shape;
  Factor& filter = form.factors[1];
  const int inputs = shape.pairing.used ? 4 : shape.inputs, run = shape.by_mma ? std::min(inputs, 8) : 1;
  // Lines are the outputs of the one group, or else the groups.
  const int lines = shape.one_group ? filter.images : filter.groups;
  const int tile_lines = shape.columns() / (shape.one_group ? 1 : filter.images);
  const int64_t line_stride = shape.one_group ? filter.image_stride : filter.group_stride;
  ReorderingBuilder builder(run, filter.channels, filter.channel_stride, lines);
  int64_t elements = run;
  const auto lay = [&](int64_t extent, int64_t from_stride, int channel_step = 0, int line_step = 0) {
    builder.add(extent, from_stride, elements, channel_step, line_step);
    return std::exchange(elements, elements * extent);
  };
  lay(shape.columns() / tile_lines, filter.image_stride);
  lay(tile_lines, line_stride, 0, 1);
  lay(inputs / run, 0, run);
  for (WindowAxis& axis : filter.axes) axis.stride = lay(axis.extent, axis.stride);
  filter.channel_stride = lay(ceil_div(filter.channels, inputs), 0, inputs);
  filter.image_stride = lay(ceil_div(lines, tile_lines), tile_lines * line_stride, 0, tile_lines);
  form.reorderings.push_back(builder.finish(elements * bytes_of(filter.type)));
  form.reorderings.back().array = 1;

  WindowAxis* axes = filter.axes;
  if (shape.pairing.used) {
    axes[0].taps[0] = form.factors[0].axes[0].taps[0];
    axes[0].origin = shape.pairing.lacks_first ? -1 : 0;
    axes[0].tap_step = 2;
  }
  if (shape.w.taps > 1) shape.w.filter_step = static_cast<int>(axes[0].stride * axes[0].tap_step);
  if (shape.h.taps > 1) shape.h.filter_step = static_cast<int>(axes[1].stride * axes[1].tap_step);
}

}  // namespace

std::optional<DirectForm> direct_form(const ConvSizes& sizes, const device::Spec& device, plan::Atom atom,
                                      ConvShape conv, const Factor& image, const Factor& other) {
  const Config& config = sizes.config;
  const bool asks_for_blocks =
      config.consumers ? *config.consumers != Consumers::warp
                       : config.tile || config.cluster || config.stages || config.schedule || config.split_k;
  const bool for_weights = sizes.pass == Pass::weight_grad;
  if (asks_for_blocks || config.repack == false || (!for_weights && other.bytes() > largest_filter_bytes))
    return std::nullopt;
  auto shape = shape_for_channels(sizes, atom, image);
  if (!shape) return std::nullopt;
  // A warp takes its patch's channels in turn, where an implicit product would split them among the SMs.
  double windows = image.images;
  for (const WindowAxis& axis : image.axes) windows *= axis.windows.value;
  if (!config.consumers && image.channels > 64 && windows < 256.0 * device.sms) return std::nullopt;
  shape->conv = {.rank = conv.rank, .by_phases = conv.by_phases};
  DirectForm form{*shape, {image, other}};
  if (shape->one_group) pair_pixels(form);
  if (!choose_patch(form.shape, form.factors[0], for_weights, most_warp_bytes(device))) return std::nullopt;
  if (!make_patches(form, 0) || (for_weights && !make_patches(form, 1))) return std::nullopt;
  if (sizes.pass == Pass::input_grad) form.factors[1].transpose();
  if (!for_weights) reorder_filter(form);

  double rows = double(form.shape.pixels()) * image.images;
  for (const WindowAxis& axis : form.factors[0].axes) rows *= axis.windows.value;
  return rows <= most_extent ? std::optional(form) : std::nullopt;
}

int count_pieces(const plan::Convolution& convolution, int sms) {
  const plan::PartialsGrid grid = plan::partials_grid(convolution);
  return std::clamp(sms * grid.blocks_per_sm / grid.column_blocks / grid.halos, 1,
                    ceil_div(convolution.geometry.patches, PartialsLaunch::warps));
}

}  // namespace kukri::ops
