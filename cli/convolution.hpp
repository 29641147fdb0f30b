// The part of a Problem that makes it a convolution.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include <kukri/conv.hpp>

namespace kukri::cli {

struct ConvProblem {
  Pass pass = Pass::forward;
  Geometry geometry;
  std::optional<Axes> x_shape, w_shape;
  std::map<std::string, std::string> files;  ///< By the factor's name: "x", "w" or "dy".
  bool channels_last = true;

  Convolution convolution() const;

  /// The paths of the pass's two factors, or nothing if they are generated. Refuses any other mix of flags.
  std::optional<std::array<std::string, 2>> factor_files() const;
  /// The shapes of generated factors.
  std::array<Axes, 2> factor_shapes() const;

  /// How many products make one element of the result, padding included.
  int64_t terms(const View& a, const View& b) const;

  /// Calls `visit` with the offsets in `a` and `b` of each product that makes the result's element at
  /// `index`.
  void each_term(const View& a, const View& b, const Axes& index,
                 const std::function<void(int64_t, int64_t)>& visit) const;
};

}  // namespace kukri::cli
