// What an Expr points to.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "kukri/expr.hpp"
#include "plan/problem.hpp"

namespace kukri::plan {

struct Node : Action {
  Axes shape;
  std::vector<std::shared_ptr<const Node>> inputs;
  int depth = 0;
  bool wide = false;               ///< It comes from a product of doubles, real or complex.
  bool per_group = false;          ///< An operand whose first axis is the group, and not in `shape`.
  View view;                       ///< Of an operand.
  Number number{};                 ///< Of a number.
  unsigned dropped = 0;            ///< A bit for each of its input's axes that a reduction drops.
  std::optional<DType> stored_as;  ///< Of a reduction that `astype` was called on.
};

}  // namespace kukri::plan

namespace kukri::ops {

/// NumPy's broadcast of two shapes, if they have one.
std::optional<Axes> broadcast(const Axes& x, const Axes& y);

}  // namespace kukri::ops
