// What makes a call a convolution. kukri/conv.hpp has the functions.
#pragma once

#include "kukri/view.hpp"

namespace kukri {

/// One number for every spatial axis, or one for each.
struct PerAxis : Axes {
  PerAxis(int64_t value) : Axes{value} {}
  PerAxis(std::initializer_list<int64_t> values) : Axes(values) {}
  PerAxis(const Axes& values) : Axes(values) {}
};

/// As in torch.
struct Geometry {
  PerAxis stride = 1;
  PerAxis padding = 0;  ///< Zeros at both ends.
  PerAxis dilation = 1;
  int64_t groups = 1;
  bool same =
      false;  ///< Instead of `padding`: as much as keeps the input's extents, the odd zero at the end.
};

enum class Pass : uint8_t { forward, input_grad, weight_grad };

/// "conv", "conv_input_grad" or "conv_weight_grad".
std::string_view name_of(Pass pass);

struct Convolution {
  Pass pass = Pass::forward;
  Geometry geometry;
  Axes gradient_shape;  ///< That of the input or of the weight, if the pass gives its gradient.
};

}  // namespace kukri
