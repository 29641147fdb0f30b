#pragma once

#include <string_view>

#include "layout/value.hpp"

namespace kukri::layout {

/// The value of a layout expression:
///
///     expression = term [("o" | "+") expression]
///     term       = primary [":" primary]
///     primary    = integer | "_" | "X" | "(" items ")" | "[" items "]" | "Sw<" items ">" | name "(" items
///     ")"
///
/// Throws std::invalid_argument with the reason, the expression, and a caret under the fault.
Value evaluate(std::string_view expression);

}  // namespace kukri::layout
