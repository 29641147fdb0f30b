// Adds arguments, numbers and steps to a Call. Each function that adds gives the index of what it added.
#pragma once

#include <string_view>

#include "ops/call.hpp"

namespace kukri::ops {

struct CallBuilder {
  Call call;

  /// Refuses a view that no kernel could use.
  int add_argument(const Argument& argument);

  /// A step equal to an earlier one is that one.
  int add_step(plan::Step step);

  /// These two give steps.
  int add_number(Number number, plan::Domain domain);
  int add_operand(const View& view, const char* name, int number = -1,
                  Argument::Role role = Argument::Role::operand);

  /// A conjugated view's values, from its memory's or the other way round.
  int as_stored(const View& view, int step);

  /// As wide as the product's sums.
  Number real_number(double value) const;

  void require_broadcast(std::string_view what, const Axes& shape) const;
};

}  // namespace kukri::ops
