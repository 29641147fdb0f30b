// The algebra by name: the one table behind layout expressions and Python's methods.
#pragma once

#include <span>
#include <string_view>

#include "layout/value.hpp"

namespace kukri::layout {

using Arguments = std::span<const Value>;

struct Function {
  const char* name;
  const char* parameters;
  size_t fewest, most;  ///< Arguments.
  Value (*body)(Arguments);

  /// Throws std::invalid_argument, with the function's name and the reason, where there is no result.
  Value operator()(Arguments arguments) const;
};

std::span<const Function> functions();

/// Throws std::invalid_argument, listing the names that there are.
const Function& function_named(std::string_view name);

}  // namespace kukri::layout
