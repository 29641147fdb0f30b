#include "ops/conv/sizes.hpp"

#include <algorithm>

#include "base/refuse.hpp"
#include "ops/call.hpp"
#include "ops/node.hpp"

namespace kukri {
namespace {

using base::refuse;

/// Sums of a few coordinates, and products of a stride and a dilation, must fit in 32 bits.
constexpr int64_t most_padded_extent = int64_t{1} << 29;
constexpr int64_t most_step = 32767;

class Checker {
 public:
  Checker(const Convolution& convolution, const View& a, const View& b)
      : geometry_(convolution.geometry),
        pass_(convolution.pass),
        x_(pass_ == Pass::input_grad ? convolution.gradient_shape : a.shape),
        w_(pass_ == Pass::weight_grad ? convolution.gradient_shape : b.shape),
        dy_(pass_ == Pass::input_grad ? a.shape : b.shape) {}

  ops::ConvSizes run() {
    sizes_.pass = pass_;
    check_ranks();
    check_channels();
    Axes y = x_;
    y[channel_axis()] = w_[0];
    for (int axis = 0; axis < sizes_.rank; ++axis) y[channel_axis() + 1 + axis] = check_axis(axis);
    if (pass_ != Pass::forward && dy_ != y) {
      refuse("dy has shape {}, but with this stride, padding and dilation it must be {}: {}.", to_string(dy_),
             to_string(y), shapes());
    }
    for (const Axes& shape : {x_, y, w_}) check_count(shape);
    sizes_.result = pass_ == Pass::forward ? y : pass_ == Pass::input_grad ? x_ : w_;
    return sizes_;
  }

 private:
  int channel_axis() const { return sizes_.batched ? 1 : 0; }

  std::string shapes() const {
    return fmt::format("{} {} and {} {}", pass_ == Pass::input_grad ? "input_shape is" : "x has shape",
                       to_string(x_), pass_ == Pass::weight_grad ? "weight_shape is" : "w has shape",
                       to_string(w_));
  }

  void check_ranks() {
    sizes_.rank = w_.size() - 2;
    sizes_.batched = x_.size() == w_.size();
    if (sizes_.rank < 1 || sizes_.rank > max_spatial_rank ||
        (!sizes_.batched && x_.size() + 1 != w_.size())) {
      refuse("{}. They must be (N, C, ...) and (K, C / groups, ...), with 1, 2 or 3 spatial axes each.",
             shapes());
    }
    const auto outside = [](int64_t extent) { return extent < 0 || extent > ops::most_extent; };
    if (std::ranges::any_of(x_, outside) || std::ranges::any_of(w_, outside))
      refuse("{}, but an extent is from 0 to {}.", shapes(), ops::most_extent);
    sizes_.images = sizes_.batched ? static_cast<int>(x_[0]) : 1;
  }

  void check_channels() {
    const int64_t groups = geometry_.groups, channels = x_[channel_axis()];
    if (groups < 1 || groups > ops::most_extent)
      refuse("groups = {} must be at least 1, and fit in 31 bits.", groups);
    if (channels % groups != 0 || w_[0] % groups != 0) {
      refuse("groups = {} must divide both the {} channels and the {} filters: {}.", groups, channels, w_[0],
             shapes());
    }
    if (channels / groups != w_[1]) {
      refuse("{}: with {} channels and groups = {}, each filter needs {} channels, not {}.", shapes(),
             channels, groups, channels / groups, w_[1]);
    }
    sizes_.groups = static_cast<int>(groups);
    sizes_.channels = static_cast<int>(w_[1]);
    sizes_.filters = static_cast<int>(w_[0] / groups);
  }

  int setting(std::string_view name, const PerAxis& values, int axis, int64_t least, int64_t most) const {
    if (values.size() != 1 && values.size() != sizes_.rank) {
      refuse("{} = {} must be one number, or one for each of the {} spatial axes.", name, to_string(values),
             sizes_.rank);
    }
    const int64_t value = values[values.size() == 1 ? 0 : axis];
    if (value < least || value > most) {
      refuse("{} = {} is out of range. Choose from {} to {}.", name,
             values.size() == 1 ? std::to_string(value) : to_string(values), least, most);
    }
    return static_cast<int>(value);
  }

  /// Returns the output's extent.
  int check_axis(int axis) {
    ops::SpatialAxis& along = sizes_.axes.at(sizes_.rank - 1 - axis);
    along = {.input = static_cast<int>(x_[channel_axis() + 1 + axis]),
             .filter = static_cast<int>(w_[2 + axis]),
             .stride = setting("stride", geometry_.stride, axis, 1, most_step),
             .padding = setting("padding", geometry_.padding, axis, 0, most_padded_extent),
             .dilation = setting("dilation", geometry_.dilation, axis, 1, most_step)};
    if (along.filter == 0) refuse("{}, but a filter needs a tap along each axis.", shapes());
    const int64_t reach = int64_t{along.filter - 1} * along.dilation + 1;
    if (geometry_.same && along.stride > 1) {
      refuse("padding = 'same' needs stride = 1, not {}. Give the padding as numbers.", along.stride);
    }
    if (geometry_.same && along.padding > 0)
      refuse("padding = {} is given with same = true. Leave out one or the other.", along.padding);
    const int64_t padded = along.input + (geometry_.same ? reach - 1 : int64_t{2} * along.padding);
    if (padded < reach) {
      refuse(
          "{}: along spatial axis {}, a filter of {} with dilation {} spans {}, and the padded input only "
          "{}. "
          "Pad more.",
          shapes(), axis, along.filter, along.dilation, reach, padded);
    }
    if (padded > most_padded_extent) {
      refuse("{}: spatial axis {} is padded to {}, and may be at most {}. Split it into several calls.",
             shapes(), axis, padded, most_padded_extent);
    }
    if (geometry_.same) along.padding = static_cast<int>((reach - 1) / 2);
    along.output = static_cast<int>((padded - reach) / along.stride + 1);
    return along.output;
  }

  /// The product's rows and its K are each an array's axes but one, with some padding.
  void check_count(const Axes& shape) const {
    const bool weight = shape == w_;
    double count = weight ? double(std::max(sizes_.channels, sizes_.filters)) + 128 : sizes_.images;
    for (int axis = shape.size() - sizes_.rank; axis < shape.size(); ++axis) count *= double(shape[axis]);
    if (count > ops::most_extent) {
      refuse("an array of shape {} has more than {} {}. Split it into several calls.", to_string(shape),
             ops::most_extent, weight ? "elements in a filter" : "pixels");
    }
  }

  const Geometry& geometry_;
  Pass pass_;
  Axes x_, w_, dy_;
  ops::ConvSizes sizes_;
};

}  // namespace

std::string_view name_of(Pass pass) {
  constexpr std::array names{"conv", "conv_input_grad", "conv_weight_grad"};
  return names.at(static_cast<size_t>(pass));
}

std::array<const char*, 2> ops::factor_names(Pass pass) {
  return {pass == Pass::input_grad ? "dy" : "x", pass == Pass::weight_grad ? "dy" : "w"};
}

ops::ConvSizes ops::check_convolution(const Convolution& convolution, const View& a, const View& b) {
  return Checker(convolution, a, b).run();
}

Axes channels_last_strides(const Axes& shape) {
  if (shape.size() < 2) refuse("shape {} has no axis 1 for channels.", to_string(shape));
  Axes moved = shape;
  std::rotate(&moved[1], &moved[1] + 1, &moved[0] + shape.size());
  Axes strides = packed_strides(moved);
  std::rotate(&strides[1], &strides[shape.size() - 1], &strides[0] + shape.size());
  return strides;
}

Axes result_shape(const Convolution& convolution, const View& a, const View& b) {
  return ops::check_convolution(convolution, a, b).result;
}

}  // namespace kukri
