#include "ops/conv/lowering.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "base/refuse.hpp"
#include "ops/conv/direct.hpp"
#include "ops/conv/tensor_maps.hpp"

namespace kukri::ops {
namespace {

using base::refuse;
using plan::Strided;
using Kind = plan::Action::Kind;
using Role = Argument::Role;

/// An image with fewer pixels would leave too much of its tile empty.
constexpr int fewest_image_rows = 32;
/// Shorter runs of channels cost a loader more than a copy does.
constexpr int shortest_run_bytes = 8;
constexpr double most_padding = 1.6;
/// Fewer are scattered sooner than one more kernel starts.
constexpr double fewest_turned_elements = 1 << 20;
/// A longer K hides the scattering behind its MMAs.
constexpr double hiding_depth = 512;

Divisor divisor(int64_t value) { return Divisor::of(static_cast<int>(std::max<int64_t>(value, 1))); }

PhaseAxis phase_axis(const SpatialAxis& axis) {
  const int common = std::gcd(axis.stride, axis.dilation), period = axis.stride / common;
  PhaseAxis phases{.phases = divisor(std::min(axis.stride, axis.input)),
                   .common = divisor(common),
                   .period = divisor(period),
                   .spacing = axis.dilation / common,
                   .padding = axis.padding,
                   .most_taps = ceil_div(axis.filter, period)};
  while ((phases.inverse * phases.spacing - 1) % period != 0) ++phases.inverse;
  phases.long_phases = axis.filter - (phases.most_taps - 1) * period;
  return phases;
}

class Lowering {
 public:
  Lowering(const Call& call, plan::Problem& problem)
      : call_(call),
        sizes_(*call.convolution),
        problem_(problem),
        for_weights_(sizes_.pass == Pass::weight_grad),
        image_(call.arguments[0].view, sizes_, false),
        other_(call.arguments[1].view, sizes_, !for_weights_) {}

  void run(const device::Spec& device, bool ignores_product) {
    result_.pass = sizes_.pass;
    shape().rank = sizes_.rank;
    problem_.n = sizes_.pass == Pass::input_grad ? sizes_.channels : sizes_.filters;
    problem_.arrays.resize(call_.arguments.size());
    problem_.arrays[0].type = image_.type;
    problem_.arrays[1].type = other_.type;
    problem_.batch_rank = 0;
    identify();
    const bool multiplies = !ignores_product && result_.flops > 0;
    place_windows(multiplies);
    if (multiplies) atom_ = plan::instructions_for(problem_, device, sizes_.config).atom;
    if (const auto form =
            multiplies ? direct_form(sizes_, device, atom_, shape(), image_, other_) : std::nullopt) {
      lower_directly(*form, std::min(device.sms, sizes_.config.max_sms.value_or(device.sms)));
    } else {
      lower_implicitly(multiplies);
    }
    for (int i = 2; i < std::ssize(problem_.arrays); ++i) problem_.arrays[i] = epilogue_array(i);
    problem_.convolution = std::make_shared<plan::Convolution>(std::move(result_));
  }

 private:
  ConvShape& shape() { return result_.shape; }
  Folding& folding() { return result_.geometry.folding; }

  void lower_implicitly(bool multiplies) {
    shape().by_groups = sizes_.groups > 1;
    if (!for_weights_) fold_pixels();
    const int pitch = multiplies ? lower_image() : image_.channels;
    if (multiplies) for_weights_ ? lower_gradient() : lower_filter(pitch);
    if (for_weights_) fold_taps(pitch);
    problem_.k = !multiplies ? 0 : for_weights_ ? pixels() * image_.images : taps() * pitch;
    if (shape().by_groups) problem_.batch[problem_.batch_rank++] = sizes_.groups;
  }

  void lower_directly(const DirectForm& form, int sms) {
    result_.direct = true;
    result_.direct_shape = form.shape;
    result_.reorderings = form.reorderings;
    result_.factors = {{{.bytes = image_.bytes()}, {.bytes = other_.bytes()}}};
    std::ranges::copy(form.factors, result_.geometry.factors);
    problem_.n *= sizes_.groups;
    problem_.k = for_weights_ ? pixels() * image_.images : taps() * image_.channels;
    image_ = form.factors[0];
    result_.geometry.patches = static_cast<int>(pixels()) * image_.images;
    if (for_weights_) {
      fold_taps(form.shape.inputs);
      if (form.shape.pairing.used) fold_pairs(form.shape.pairing);
      result_.geometry.partials_pitch = static_cast<int>(round_up(problem_.n, form.shape.columns()));
      result_.geometry.pieces = count_pieces(result_, sms);
      return;
    }
    fold_pixels();
    problem_.m *= form.shape.pixels();
  }

  template <class Count>
  int64_t over_axes(Count count) const {
    int64_t product = 1;
    for (int axis = 0; axis < sizes_.rank; ++axis) product *= count(image_.axes[axis]);
    return product;
  }
  int64_t pixels() const {
    return over_axes([](const WindowAxis& axis) { return axis.windows.value; });
  }
  int64_t taps() const {
    return over_axes([](const WindowAxis& axis) { return axis.taps[0].value; });
  }

  void identify() {
    auto& identity = result_.identity;
    identity = {int(sizes_.pass), sizes_.groups};
    result_.flops = 2.0 * sizes_.images * sizes_.groups * sizes_.channels * sizes_.filters;
    result_.result_elements = 1;
    for (const int64_t extent : sizes_.result) result_.result_elements *= double(extent);
    for (const SpatialAxis& axis : sizes_.axes) {
      identity.insert(identity.end(),
                      {axis.input, axis.filter, axis.output, axis.stride, axis.padding, axis.dilation});
      result_.flops *= axis.input > 0 ? double(axis.output) * axis.filter : 0;
    }
    for (const Argument& argument : call_.arguments) {
      const View& view = argument.view;
      identity.insert(identity.end(),
                      {view.rank(), int64_t(reinterpret_cast<uintptr_t>(view.data) % sizeof(Chunk))});
      identity.insert(identity.end(), view.shape.begin(), view.shape.end());
      identity.insert(identity.end(), view.strides.begin(), view.strides.end());
    }
  }

  void place_windows(bool multiplies) {
    for (int axis = 0; axis < sizes_.rank; ++axis) {
      const SpatialAxis& along = sizes_.axes.at(axis);
      WindowAxis& image = image_.axes[axis];
      WindowAxis& other = other_.axes[axis];
      folding().axes[axis].extent = sizes_.pass == Pass::input_grad ? along.input : along.output;
      image.windows = divisor(folding().axes[axis].extent);
      if (sizes_.pass == Pass::input_grad) {
        if (multiplies) place_phases(axis);
        continue;
      }
      image.taps[0] = divisor(along.filter);
      image.origin = -along.padding;
      image.step = along.stride;
      image.tap_step = along.dilation;
      (for_weights_ ? other.windows : other.taps[0]) = divisor(other.extent);
    }
  }

  void place_phases(int axis) {
    const SpatialAxis& along = sizes_.axes.at(axis);
    const PhaseAxis& phases = result_.geometry.phases[axis] = phase_axis(along);
    WindowAxis& image = image_.axes[axis];
    WindowAxis& filter = other_.axes[axis];
    shape().by_phases |= along.stride > 1;
    folding().axes[axis].step = along.stride;
    image.windows = divisor(ceil_div(along.input, along.stride));
    image.taps[0] = filter.taps[0] = divisor(phases.most_taps);
    image.taps[1] = filter.taps[1] = divisor(phases.most_taps - 1);
    image.tap_step = phases.spacing;
    filter.tap_step = -phases.period.value;
    filter.origin = phases.taps_of(0).origins[1];
    // The lowest of all phases, since TMA only adds to it.
    image.origin = phases.taps_of(0).origins[0];
    for (int phase = 1; phase < phases.phases.value; ++phase)
      image.origin = std::min(image.origin, phases.taps_of(phase).origins[0]);
  }

  /// One of the epilogue's arrays along the folded axes, as far as the `count` fastest.
  std::array<Run, Folding::most_axes> folded_axes(const View& view, int count) const {
    std::array<Run, Folding::most_axes> axes;
    for (int axis = 0; axis < count; ++axis) {
      const int nth =
          for_weights_ ? (axis + sizes_.rank) % (sizes_.rank + 1) : axis + (axis == sizes_.rank ? 1 : 0);
      axes.at(axis) = {result_.geometry.folding.axes[axis].extent, axis_from_end(view, nth).stride};
    }
    return axes;
  }

  bool all_merge(int count) const {
    return std::all_of(call_.arguments.begin() + 2, call_.arguments.end(), [&](const Argument& argument) {
      return argument.role == Role::reduced || merged_stride(folded_axes(argument.view, count));
    });
  }

  void fold_pixels() {
    int64_t phases = 1;
    for (int axis = 0; axis < sizes_.rank; ++axis) {
      folding().axes[axis].patches = image_.axes[axis].windows;
      phases *= result_.geometry.phases[axis].phases.value;
    }
    folding().axes[sizes_.rank].extent = sizes_.images;
    result_.has_gaps = shape().by_phases || result_.direct;
    shape().by_images = !result_.has_gaps && sizes_.images > 1 && pixels() >= fewest_image_rows &&
                        !all_merge(sizes_.rank + 1) && all_merge(sizes_.rank);
    const bool empty =
        std::ranges::any_of(folding().axes, [](const FoldAxis& axis) { return axis.extent == 0; });
    problem_.m = empty ? 0 : pixels() * (shape().by_images ? 1 : sizes_.images);
    if (shape().by_images || shape().by_phases)
      problem_.batch[problem_.batch_rank++] = shape().by_images ? sizes_.images : phases;
  }

  void fold_taps(int pitch) {
    folding().axes[0] = {.patches = divisor(pitch), .extent = sizes_.channels};
    for (int axis = 0; axis < sizes_.rank; ++axis)
      folding().axes[axis + 1] = {.patches = image_.axes[axis].taps[0],
                                  .extent = sizes_.axes.at(axis).filter};
    result_.has_gaps = pitch != sizes_.channels;
    problem_.m = taps() * pitch;
  }

  void fold_pairs(const Pairing& pairing) {
    FoldAxis* axes = folding().axes;
    axes[0].patches = divisor(axes[0].patches.value / 2);
    axes[1].patches = divisor(int64_t{2} * axes[1].patches.value);
    axes[1].origin = pairing.lacks_first ? -1 : 0;
  }

  void reorder(int array, Factor& factor, int padded) {
    if (auto copy = sizes_.config.repack != false ? factor.reorder(padded) : std::nullopt) {
      copy->array = array;
      result_.reorderings.push_back(*copy);
    }
  }

  static bool has_long_runs(const Factor& factor) {
    return factor.aligned_run() * bytes_of(factor.type) >= shortest_run_bytes;
  }

  /// Records a factor as a plain matrix, if it has strides from one window and from one tap to the next.
  void record(int array, Factor& factor, int pitch, std::optional<int64_t> window_stride,
              std::optional<int64_t> tap_stride, bool along_images = false) {
    plan::ConvFactor& reading = result_.factors.at(array);
    reading = {
        .windowed = !window_stride || !tap_stride, .along_images = along_images, .bytes = factor.bytes()};
    reading.run = along_images ? factor.aligned_run() : std::gcd(factor.aligned_run(), pitch);
    if (along_images) factor.transpose();
    factor.pitch = divisor(pitch);
    result_.geometry.factors[array] = factor;
    reading.suits_tma = reading.windowed && reading.run == factor.chunk_elements() &&
                        suits_tensor_map(result_, array, bytes_of(factor.type));

    // For windows, the strides only tell the planner how far apart their rows lie.
    Strided matrix{
        .type = factor.type,
        .misalignment = factor.misalignment,
        .row_stride = reading.windowed ? (along_images ? factor.channel_stride : pitch) : *window_stride,
        .column_stride = reading.windowed ? 1 : *tap_stride};
    if (for_weights_ || (along_images && reading.windowed)) matrix = matrix.transposed();
    if (shape().by_images && array == 0) matrix.batch_strides[0] = factor.image_stride;
    if (shape().by_groups) matrix.batch_strides.at(shape().batch_rank() - 1) = factor.group_stride;
    problem_.arrays[array] = matrix;
  }

  /// Returns the places that a tap takes.
  int lower_image() {
    const bool pointwise = !shape().by_phases && std::ranges::all_of(image_.axes, [](const WindowAxis& axis) {
      return axis.taps[0].value == 1 && axis.step == 1 && axis.origin == 0 &&
             axis.windows.value == axis.extent;
    });
    const auto pixel_stride = [&] {
      return pointwise ? image_.pixel_stride(!shape().by_images) : std::nullopt;
    };
    if (!pixel_stride() && !has_long_runs(image_)) {
      // cp.async moves at least 4 bytes.
      const int few = std::max<int>(std::bit_ceil<unsigned>(image_.channels), 4 / bytes_of(image_.type));
      reorder(0, image_, round_up(image_.channels, std::min(few, image_.chunk_elements())));
    }
    const int pitch = pixel_stride() ? image_.channels : window_pitch();
    record(0, image_, pitch, pixel_stride(), image_.channel_stride);
    return pitch;
  }

  /// TMA takes whole boxes of one tap, and is enough faster than threads to be worth some zeros.
  int window_pitch() const {
    const int channels = image_.channels, box = 8 * image_.chunk_elements(), padded = round_up(channels, box);
    // In the weight gradient a box is as wide as the tile allows.
    const bool pads = atom_ == plan::Atom::wgmma && sizes_.groups == 1 &&
                      image_.aligned_run() == image_.chunk_elements() && padded <= most_padding * channels &&
                      (!for_weights_ || channels % (box / 2) != 0);
    return pads ? padded : channels;
  }

  /// dy, in the weight gradient.
  void lower_gradient() {
    if (!other_.pixel_stride(true) && !has_long_runs(other_))
      reorder(1, other_, round_up(other_.channels, other_.chunk_elements()));
    record(1, other_, other_.channels, other_.pixel_stride(true), other_.channel_stride);
  }

  void lower_filter(int pitch) {
    if (sizes_.pass == Pass::forward) {
      const auto tap_stride = [&] { return other_.channels == pitch ? other_.tap_stride() : std::nullopt; };
      if (!tap_stride()) reorder(1, other_, pitch);
      return record(1, other_, pitch, other_.image_stride, tap_stride());
    }
    const bool plain = !shape().by_phases && taps() == 1 && other_.images == pitch;
    if (!plain && !has_long_runs(other_))
      reorder(1, other_, round_up(other_.channels, other_.chunk_elements()));
    record(1, other_, pitch, other_.channel_stride, plain ? std::optional(other_.image_stride) : std::nullopt,
           true);
  }

  /// Channels first, each phase would write every other element of a row, one at a time. So the kernel
  /// writes channels last, in the workspace.
  View written_view(int index) {
    const Argument& argument = call_.arguments[index];
    double phase_depth = sizes_.filters;
    for (const SpatialAxis& axis : sizes_.axes) phase_depth *= double(axis.filter) / axis.stride;
    const bool pays = result_.result_elements >= fewest_turned_elements && phase_depth < hiding_depth;
    const bool scatters = argument.role == Role::output && !result_.direct && shape().by_phases &&
                          sizes_.axes[0].stride > 1 && sizes_.config.repack.value_or(pays);
    View view = argument.view;
    if (auto copy = scatters ? turn_channels_last(view, sizes_) : std::nullopt) {
      copy->array = index;
      result_.reorderings.push_back(*copy);
    }
    return view;
  }

  Strided epilogue_array(int index) {
    const Argument& argument = call_.arguments[index];
    const View view = written_view(index);
    const bool reduced = argument.role == Role::reduced;
    const int64_t channel_stride =
        axis_from_end(view, reduced ? 0 : sizes_.rank + (for_weights_ ? 1 : 0)).stride;
    Strided array{.type = view.dtype,
                  .misalignment = static_cast<int>(reinterpret_cast<uintptr_t>(view.data) % sizeof(Chunk)),
                  .column_stride = problem_.n > 1 ? channel_stride : 0};
    if (shape().by_groups) array.batch_strides.at(shape().batch_rank() - 1) = problem_.n * channel_stride;
    if (reduced) return array;

    auto axes = folded_axes(view, sizes_.rank + 1);
    if (shape().by_images) array.batch_strides[0] = std::exchange(axes.at(sizes_.rank), {}).stride;
    const std::optional<int64_t> stride = merged_stride(axes);
    if (stride && (!result_.has_gaps || (*stride == 0 && !argument.written()))) {
      array.row_stride = *stride;
      return array;
    }
    result_.folded_arrays |= 1U << index;
    array.row_stride = round_up(problem_.n, sizeof(Chunk));  // For the planner only.
    for (int axis = 0; axis < Folding::most_axes; ++axis)
      array.batch_strides.at(Folding::first_stride + axis) = axes.at(axis).stride;
    return array;
  }

  const Call& call_;
  const ConvSizes& sizes_;
  plan::Problem& problem_;
  bool for_weights_;
  plan::Atom atom_ = plan::Atom::fma;
  Factor image_;  ///< x, or dy in the input gradient.
  Factor other_;
  plan::Convolution result_;
};

}  // namespace

ConvSizes sizes_of(const Gemm& gemm) {
  if (gemm.b.size() != 1) refuse("a convolution takes one second factor, and b holds {}.", gemm.b.size());
  ConvSizes sizes = check_convolution(*gemm.convolution, gemm.a, gemm.b[0]);
  sizes.config = gemm.options.config;
  const auto [a, b] = factor_names(sizes.pass);
  const DType type = gemm.a.dtype;
  const bool narrow = bytes_of(type) == 1 && type != DType::boolean;
  if (narrow ? sizes.pass != Pass::forward : !is_floating(type)) {
    refuse("{} has type {}, and {} takes fp16, bf16, fp32{}. Convert {} and {} to one of them.", a,
           name_of(type), name_of(sizes.pass),
           sizes.pass == Pass::forward ? ", fp64, e4m3, e5m2, int8 or uint8" : " or fp64", a, b);
  }
  // Which 8-bit types mix is as for products.
  if (narrow ? bytes_of(gemm.b[0].dtype) != 1 : gemm.b[0].dtype != type) {
    refuse("{} has type {} and {} has type {}. Convert one to the other's.", a, name_of(type), b,
           name_of(gemm.b[0].dtype));
  }
  return sizes;
}

void orient_reduction(const ConvSizes& sizes, unsigned dropped, plan::Step& step) {
  const unsigned all = (1U << sizes.result.size()) - 1;
  if ((dropped | 1U << sizes.channel_axis()) != all || step.reduction->gives_index) {
    refuse(
        "{} cannot be fused along those axes of {}. A convolution's epilogue takes sum, max, min or "
        "logsumexp, "
        "along all axes or all but axis {}.",
        step.reduction->name, to_string(sizes.result), sizes.channel_axis());
  }
  step.along_rows = true;
  step.along_columns = step.along_batch = dropped == all;
}

void check_convolution_steps(const Call& call) {
  for (const plan::Step& step : call.steps) {
    if (step.kind == Kind::row_index || step.kind == Kind::column_index || step.kind == Kind::reduce_groups) {
      refuse(
          "row_index, column_index and reduce_groups are for matrices, and this epilogue is a convolution's. "
          "For a coordinate, pass an array of them.");
    }
  }
}

void lower_convolution(const Call& call, const device::Spec& device, bool ignores_product,
                       plan::Problem& problem) {
  Lowering(call, problem).run(device, ignores_product);
}

}  // namespace kukri::ops
