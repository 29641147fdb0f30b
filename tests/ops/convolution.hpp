// Convolutions for tests: arrays of small integers, and the direct sum to compare with.
#pragma once

#include <fmt/format.h>

#include "ops/array.hpp"

namespace kukri::test {

enum class Format : uint8_t { first, last, gaps };

/// With gaps, no two axes merge and nothing is aligned.
inline TestArray image(DType type, const Axes& shape, Format format) {
  if (format != Format::gaps)
    return {type, shape, format == Format::last ? channels_last_strides(shape) : packed_strides(shape)};
  Axes padded = shape;
  for (int axis = 0; axis < shape.size(); ++axis) ++padded[axis];
  return {type, shape, channels_last_strides(padded), 1};
}

/// Values in the order of a packed array of this shape.
inline Filler listed(const Axes& shape, const std::vector<double>& values) {
  const int64_t columns = shape[shape.size() - 1], rows = shape.size() > 1 ? shape[shape.size() - 2] : 1;
  return [=](int64_t batch, int64_t row, int64_t column) {
    return values[(batch * rows + row) * columns + column];
  };
}

inline int64_t count_of(const Axes& shape) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  return count;
}

inline std::vector<double> values_of(const TestArray& array) {
  const Axes& shape = array.view().shape;
  const int64_t columns = shape[shape.size() - 1], rows = shape[shape.size() - 2];
  std::vector<double> values(count_of(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i)
    values[i] = array.at(i / columns / rows, i / columns % rows, i % columns);
  return values;
}

struct Layer {
  Axes x;
  Axes w;
  Geometry geometry;

  Axes y() const { return result_shape({.geometry = geometry}, {nullptr, {}, x, x}, {nullptr, {}, w, w}); }

  /// The shapes of a pass's two factors and of its result.
  std::array<Axes, 3> shapes(Pass pass) const {
    if (pass == Pass::forward) return {x, w, y()};
    return pass == Pass::input_grad ? std::array{y(), w, x} : std::array{x, y(), w};
  }

  std::string text() const {
    return fmt::format("x {} w {} stride {} padding {} dilation {} groups {}", to_string(x), to_string(w),
                       to_string(geometry.stride), to_string(geometry.padding), to_string(geometry.dilation),
                       geometry.groups);
  }
};

/// Visits every product of the definition once, and adds it to the pass's result.
inline std::vector<double> direct_sum(const Layer& layer, Pass pass, const TestArray& a, const TestArray& b) {
  const std::vector<double> first = values_of(a), second = values_of(b);
  std::vector<double> sums(count_of(layer.shapes(pass)[2]));
  if (sums.empty() || first.empty() || second.empty()) return sums;
  const Axes y = layer.y();
  const int64_t channels = layer.w[1], filters = layer.w[0], in_group = filters / layer.geometry.groups;
  const int64_t inputs = count_of(layer.x) / layer.x[0] / layer.x[1], outputs = count_of(y) / y[0] / y[1];
  const int64_t taps = count_of(layer.w) / filters / channels;
  const auto input_of = [&](int64_t output, int64_t tap) -> int64_t {
    int64_t input = 0, stride = 1;
    for (int axis = y.size() - 1; axis >= 2; stride *= layer.x[axis--]) {
      const auto of = [&](const PerAxis& values) { return values[values.size() > 1 ? axis - 2 : 0]; };
      const int64_t dilation = of(layer.geometry.dilation);
      const int64_t at =
          output % y[axis] * of(layer.geometry.stride) + tap % layer.w[axis] * dilation -
          (layer.geometry.same ? (layer.w[axis] - 1) * dilation / 2 : of(layer.geometry.padding));
      if (at < 0 || at >= layer.x[axis]) return -1;
      input += at * stride;
      output /= y[axis];
      tap /= layer.w[axis];
    }
    return input;
  };
  const double* p = first.data();
  const double* q = second.data();
  double* to = sums.data();
  for (int64_t i = 0; i < outputs * taps; ++i) {
    const int64_t input = input_of(i / taps, i % taps);
    for (int64_t line = 0; input >= 0 && line < y[0] * filters; ++line) {
      const int64_t at_y = line * outputs + i / taps;
      int64_t at_x = (line / filters * layer.x[1] + line % filters / in_group * channels) * inputs + input;
      int64_t at_w = line % filters * channels * taps + i % taps;
      for (int64_t channel = 0; channel < channels; ++channel, at_x += inputs, at_w += taps) {
        if (pass == Pass::forward) to[at_y] += p[at_x] * q[at_w];
        if (pass == Pass::input_grad) to[at_x] += p[at_y] * q[at_w];
        if (pass == Pass::weight_grad) to[at_w] += p[at_x] * q[at_y];
      }
    }
  }
  return sums;
}

inline constexpr std::array all_passes{Pass::forward, Pass::input_grad, Pass::weight_grad};

/// One pass of a layer, ready to run under any options.
struct LayerPass {
  Layer layer;
  Pass pass;
  Format format;
  Axes shape;  ///< The result's.
  TestArray a, b;
  std::vector<double> sums;

  LayerPass(const Layer& layer, Pass pass, Format format = Format::last, DType type = DType::bf16)
      : layer(layer),
        pass(pass),
        format(format),
        shape(layer.shapes(pass)[2]),
        a(image(type, layer.shapes(pass)[0], format).fill(small_integers(1))),
        b(image(type, layer.shapes(pass)[1], format).fill(small_integers(2))),
        sums(direct_sum(layer, pass, a, b)) {}

  ::testing::AssertionResult matches(const Options& options, DType type = DType::f32) const {
    TestArray result = image(type, shape, format);
    gemm(conv_call(pass, a, b, result, layer.geometry, options));
    return result.holds(listed(shape, sums))
           << " in " << name_of(pass) << " of " << layer.text() << ", format " << int(format) << ", "
           << to_string(options.config);
  }
};

}  // namespace kukri::test
