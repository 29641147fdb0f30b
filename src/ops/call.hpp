// A call, checked and flattened: its arrays in one list, and its epilogue as a sequence of steps.
#pragma once

#include <string>
#include <vector>

#include "device/spec.hpp"
#include "kukri/gemm.hpp"
#include "ops/conv/sizes.hpp"
#include "plan/problem.hpp"

namespace kukri::ops {

/// Extents stay this far below 2^31, so that a tile's overhang still fits in a coordinate.
inline constexpr int64_t most_extent = (int64_t{1} << 31) - (1 << 12);

struct Argument {
  enum class Role : uint8_t { factor, scale, operand, offsets, output, reduced };

  View view;
  Role role;
  const char* name;
  int number = -1;  ///< Among those of its name, if there may be several.
  bool clears_rest = false;

  bool written() const { return role == Role::output || role == Role::reduced; }
  /// For messages: "c", or "out[1]".
  std::string label() const;
};

/// One product of a list. Its arrays come after the call's own, which only stand for them.
struct Listed {
  int a, b, c, d;  ///< Arguments. Without a c, -1.
  std::optional<int64_t> pointers;
};

struct Call {
  Axes shape;  ///< The product's.
  int b_count = 1;
  std::vector<Argument> arguments;  ///< A, each B, then the epilogue's.
  std::vector<plan::Step> steps;
  std::vector<Number> numbers;
  int alpha_argument = -1;       ///< If alpha is not the first number.
  bool ignores_product = false;  ///< alpha is known to be zero.
  std::optional<Precision> precision;
  plan::Decoding decoding;
  plan::Grouping grouping;
  std::vector<Listed> list;
  DType b_type = DType::f32;  ///< What a packed B unpacks to.
  std::optional<ConvSizes> convolution;

  /// Whether the product is of doubles, and so its numbers are too.
  bool wide() const { return plan::is_wide(arguments[0].view.dtype); }
  bool has_rows() const { return arguments[0].view.rank() > 1; }
  bool has_columns() const { return arguments[1].view.rank() > 1; }
  int64_t rows() const { return has_rows() ? shape[batch_rank()] : 1; }
  int64_t columns() const { return has_columns() ? shape[shape.size() - 1] : 1; }
  int batch_rank() const { return shape.size() - (has_rows() ? 1 : 0) - (has_columns() ? 1 : 0); }
};

/// Throws std::invalid_argument for whatever is wrong with the call's shapes, types and strides.
Call flatten(const Gemm& gemm);

/// Places, plans and launches a call whose overlaps have been checked.
void launch(Call call, const Options& options);

/// Broadcasts every array to the product's axes, and merges the axes that can be. Only a convolution's
/// form depends on the device.
plan::Problem describe(const Call& call, const device::Spec& device = device::h100());

}  // namespace kukri::ops
