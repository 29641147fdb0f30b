// What a layout expression, or a call from Python, works on.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <variant>

#include "kukri/layout/slice.hpp"
#include "kukri/layout/swizzle.hpp"
#include "kukri/layout/text.hpp"

namespace kukri::layout {

/// A layout as it lies in memory: element `i` is at `swizzle(offset + layout(i))`.
struct Placed {
  Layout layout;
  int64_t offset = 0;
  Swizzle swizzle;

  [[nodiscard]] bool plain() const { return offset == 0 && swizzle.bits == 0; }
  int64_t operator()(int64_t index) const { return swizzle(offset + layout(index)); }
};

/// No value holds a fault. An integer is an IntTuple.
using Value = std::variant<IntTuple, Placed, Tiler, Swizzle>;

/// Arguments of the wrong kind or number, which Python reports as a TypeError.
struct WrongKind : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// Each throws WrongKind for a value that is something else.
int64_t as_integer(const Value& value);
IntTuple as_coordinate(const Value& value);  ///< May hold `whole_mode`.
IntTuple as_integers(const Value& value);
Placed as_placed(const Value& value);
Layout as_plain(const Value& value);
Tiler as_tiler(const Value& value);  ///< Also from a layout, an integer or a shape.

/// `(a,b)`: a tuple if all items are, and otherwise a tiler.
Value tuple_of(std::span<const Value> items);
/// `[a,b]`.
Tiler tiler_of(std::span<const Value> items);
Swizzle checked_swizzle(int64_t bits, int64_t base, int64_t shift);
/// `placed` moved by `distance`, before its swizzle.
Placed shifted(Placed placed, int64_t distance);

bool keeps_a_mode(const IntTuple& coordinate);
IntTuple shape_of(const Layout& layout);
IntTuple stride_of(const Layout& layout);

/// Text that evaluates to `value`.
std::string to_text(const Value& value);

}  // namespace kukri::layout
