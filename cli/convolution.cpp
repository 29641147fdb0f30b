#include "convolution.hpp"

#include "arrays.hpp"
#include "base/refuse.hpp"
#include "ops/conv/sizes.hpp"

namespace kukri::cli {
namespace {

using base::refuse;

/// The same array, with an axis for images if it had none.
View batched(const View& array, int rank) {
  if (array.rank() == rank) return array;
  View result(array.data, array.dtype, {1}, {0});
  for (int axis = 0; axis < array.rank(); ++axis) {
    result.shape.push_back(array.shape[axis]);
    result.strides.push_back(array.strides[axis]);
  }
  return result;
}

}  // namespace

Convolution ConvProblem::convolution() const {
  return {pass, geometry, (pass == Pass::input_grad ? x_shape : w_shape).value_or(Axes{})};
}

std::optional<std::array<std::string, 2>> ConvProblem::factor_files() const {
  const auto [a, b] = ops::factor_names(pass);
  const bool needs_x = files.empty() || pass == Pass::input_grad,
             needs_w = files.empty() || pass == Pass::weight_grad;
  const bool has_factors = files.size() == 2 && files.contains(a) && files.contains(b);
  if (x_shape.has_value() != needs_x || w_shape.has_value() != needs_w || !(files.empty() || has_factors)) {
    refuse("give --x-shape and --w-shape for generated inputs, or --{} and --{} for .npy files{}.", a, b,
           pass == Pass::forward      ? ""
           : pass == Pass::input_grad ? ", with --x-shape"
                                      : ", with --w-shape");
  }
  return files.empty() ? std::nullopt : std::optional(std::array{files.at(a), files.at(b)});
}

std::array<Axes, 2> ConvProblem::factor_shapes() const {
  const Axes x = x_shape.value_or(Axes{}), w = w_shape.value_or(Axes{});
  if (x.size() != w.size())
    refuse("--x-shape has {} axes and --w-shape has {}. Give both as many.", x.size(), w.size());
  const Axes y = result_shape({.geometry = geometry}, {nullptr, {}, x, x}, {nullptr, {}, w, w});
  return {pass == Pass::input_grad ? y : x, pass == Pass::weight_grad ? y : w};
}

int64_t ConvProblem::terms(const View& a, const View& b) const {
  const Axes result = result_shape(convolution(), a, b);
  const int64_t per_line = pass == Pass::forward      ? b.shape[0]
                           : pass == Pass::input_grad ? b.shape[1] * geometry.groups
                                                      : result[0];
  return element_count(b.shape) / std::max<int64_t>(per_line, 1);
}

void ConvProblem::each_term(const View& first, const View& second, const Axes& index,
                            const std::function<void(int64_t, int64_t)>& visit) const {
  const int rank = pass == Pass::weight_grad ? index.size() : second.rank();
  const View a = batched(first, rank), b = batched(second, rank);
  const Axes w = pass == Pass::weight_grad ? convolution().gradient_shape : b.shape;
  const int64_t line = index.size() == rank ? index[0] : 0, channel = index[index.size() - rank + 1];
  const int64_t filters = w[0] / geometry.groups;

  // The sum runs over the spatial axes of b, and over channels, filters or images.
  const std::function<void(int, int64_t, int64_t)> along = [&](int axis, int64_t in_a, int64_t in_b) {
    if (axis == rank) return visit(in_a, in_b);
    const auto of = [&](const PerAxis& values) { return values[values.size() > 1 ? axis - 2 : 0]; };
    const int64_t stride = of(geometry.stride), dilation = of(geometry.dilation);
    const int64_t padding = geometry.same ? (w[axis] - 1) * dilation / 2 : of(geometry.padding);
    const int64_t own = index[index.size() - rank + axis];
    for (int64_t i = 0; i < b.shape[axis]; ++i) {
      int64_t at =
          (pass == Pass::forward ? own * stride + i * dilation : i * stride + own * dilation) - padding;
      if (pass == Pass::input_grad) {
        const int64_t reached = own + padding - i * dilation;
        at = reached % stride == 0 ? reached / stride : -1;
      }
      if (at >= 0 && at < a.shape[axis])
        along(axis + 1, in_a + at * a.strides[axis], in_b + i * b.strides[axis]);
    }
  };
  const auto from = [&](int64_t a0, int64_t a1, int64_t b0, int64_t b1) {
    along(2, a0 * a.strides[0] + a1 * a.strides[1], b0 * b.strides[0] + b1 * b.strides[1]);
  };
  if (pass == Pass::forward) {
    for (int64_t c = 0; c < w[1]; ++c) from(line, channel / filters * w[1] + c, channel, c);
  } else if (pass == Pass::input_grad) {
    const int64_t first_filter = channel / w[1] * filters;
    for (int64_t k = first_filter; k < first_filter + filters; ++k) from(line, k, k, channel % w[1]);
  } else {
    for (int64_t n = 0; n < a.shape[0]; ++n) from(n, line / filters * w[1] + channel, n, line);
  }
}

}  // namespace kukri::cli
